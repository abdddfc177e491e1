package integration

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/reader"
)

// A delivery is a message's number, or the error that came in its place.
type delivery struct {
	number int
	err    error
}

// nextReadable gives the reader's next message or gap, in the background. It skips what a stock client hides.
func nextReadable(t *testing.T, r *reader.Reader) <-chan delivery {
	ctx, result := testbroker.Context(t), make(chan delivery, 1)
	go func() {
		m, err := r.Next(ctx)
		for errors.As(err, new(*reader.UnreadableError)) && r.Skip(err) == nil {
			m, err = r.Next(ctx)
		}
		if err != nil {
			result <- delivery{err: err}
			return
		}
		result <- delivery{number: testbroker.Number(m)}
	}()
	return result
}

func (d delivery) requireNumberOrGap(t *testing.T, number int) {
	t.Helper()
	if d.err != nil {
		require.ErrorAs(t, d.err, new(*reader.LostError))
		return
	}
	require.Equal(t, number, d.number)
}

// To explain a hole near its start, a stock stream gives up the message in its hand and reads again from further back.
func TestAMessageThatIsTrimmedWhileAStockStreamGoesBackIsAGap(t *testing.T) {
	for nth := int32(1); nth <= 2; nth++ {
		t.Run(fmt.Sprint("at subscription ", nth), func(t *testing.T) {
			scenario.RunStock(t, func(t *testing.T, s *scenario.Stage) {
				topic, now := s.Topic(t), time.Now()
				scribe(t, s, topic, scribeEntry(now, 0), scribeEntry(now, 1))
				r := s.Open(t, reader.Options{Topics: []string{topic}, PollInterval: time.Hour})
				require.Equal(t, []int{0, 1}, scenario.Drain(t, r))
				s.Proxy.Drop() // the next stream starts within the ledger
				scribe(t, s, topic, scribeEntry(now, 2))
				require.Equal(t, 2, testbroker.Number(scenario.Next(t, r)))

				var seen atomic.Int32
				held, release := make(chan struct{}), make(chan struct{})
				s.Proxy.Filter(func(f testbroker.Frame) bool {
					if f.Command == testbroker.CommandSubscribe && seen.Add(1) == nth {
						close(held)
						select {
						case <-release:
						case <-t.Context().Done():
						}
					}
					return true
				})
				ids := scribe(t, s, topic, scribeChunks(now, 99)[1], scribeEntry(now, 3))
				next := nextReadable(t, r)
				select {
				case got := <-next: // it took fewer subscriptions
					s.Proxy.Filter(nil)
					require.Equal(t, delivery{number: 3}, got)
					return
				case <-held:
				}
				s.RollLedger(t, topic)
				scribe(t, s, topic, scribeEntry(now, 4))
				s.Trim(t, topic, ids[1])
				close(release)
				(<-next).requireNumberOrGap(t, 3)
			})
		})
	}
}

// A change of ledger is judged with a second cursor. If an unload fails that, the stream is given up with its entries.
func TestAMessageThatIsDroppedAtAnUnloadAndThenTrimmedIsAGap(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic, now := s.Topic(t), time.Now()
		scribe(t, s, topic, scribeEntry(now, 0))
		s.RollLedger(t, topic)
		r := s.Open(t, reader.Options{Topics: []string{topic}, PollInterval: time.Hour})
		require.Equal(t, []int{0}, scenario.Drain(t, r))

		var subscribed, lost atomic.Bool
		judging := make(chan struct{})
		s.Proxy.Filter(func(f testbroker.Frame) bool {
			if f.Command == testbroker.CommandSubscribe {
				subscribed.Store(true)
			}
			isFirstEntryOfProbe := f.Command == testbroker.CommandMessage && subscribed.Load() && !lost.Swap(true)
			if isFirstEntryOfProbe {
				close(judging)
			}
			return !lost.Load() || f.Command != testbroker.CommandMessage
		})
		chunks := scribeChunks(now, 1)
		scribe(t, s, topic, chunks[0])
		<-judging
		ids := scribe(t, s, topic, chunks[1:]...)

		// The reader stays away until the message has gone.
		back := make(chan struct{})
		s.Proxy.Filter(func(f testbroker.Frame) bool {
			if f.Command == testbroker.CommandSubscribe {
				select {
				case <-back:
				case <-t.Context().Done():
				}
			}
			return f.Command != testbroker.CommandMessage
		})
		s.Unload(t, topic)
		s.RollLedger(t, topic)
		scribe(t, s, topic, scribeEntry(now, 2))
		s.Trim(t, topic, ids[len(ids)-1])
		s.Proxy.Filter(nil)
		close(back)
		(<-nextReadable(t, r)).requireNumberOrGap(t, 1)
	})
}
