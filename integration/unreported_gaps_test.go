package integration

import (
	"context"
	"errors"
	"io"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// readToEndOrLoss counts messages until io.EOF or a *LostError.
func readToEndOrLoss(t *testing.T, r *reader.Reader) (count int, lost *reader.LostError) {
	t.Helper()
	for ctx := testbroker.Context(t); ; count++ {
		_, err := r.Next(ctx)
		if errors.Is(err, io.EOF) || errors.As(err, &lost) {
			return count, lost
		}
		require.NoError(t, err)
	}
}

// requireGapAndThenOnly checks that r is stopped by a gap, behind which lies just one message.
func requireGapAndThenOnly(t *testing.T, r *reader.Reader, number int) {
	t.Helper()
	_, err := r.Next(testbroker.Context(t))
	require.ErrorAs(t, err, new(*reader.LostError))
	require.NoError(t, r.Skip(err))
	require.Equal(t, []int{number}, scenario.Drain(t, r))
}

func TestARangeThatRetentionHasWhollyRemovedIsReported(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic, start := s.Topic(t), testbroker.Instant()
		ids := s.Send(t, topic, testbroker.Messages{Count: 10})
		first := s.Read(t, topic, seek.Earliest())
		scenario.Take(t, first, 3)
		saved := first.Position()
		require.NoError(t, first.Close())
		end := testbroker.Instant()
		s.RollLedger(t, topic)
		s.Send(t, topic, testbroker.Messages{First: 10, Count: 2})
		s.Trim(t, topic, ids[9])

		for name, from := range map[string]seek.Target{"time": seek.Time(start), "at": scenario.At(ids[3]), "resume": seek.Resume(saved)} {
			t.Run(name, func(t *testing.T) {
				r := s.Open(t, reader.Options{Topics: []string{topic}, From: from, Until: seek.Time(end), StrictGaps: true})
				count, lost := readToEndOrLoss(t, r)
				require.NotNil(t, lost, "the range ended after %d messages, with no gap", count)
			})
		}
	})
}

func TestMessagesTrimmedBeforeTheEndOfATerminatedTopicAreReported(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		ids := s.Send(t, topic, testbroker.Messages{Count: 200, Size: 1000})
		r := s.Open(t, reader.Options{Topics: []string{topic}, PrefetchBytes: 10_000, StrictGaps: true})
		scenario.Take(t, r, 1)
		s.RollLedger(t, topic)
		s.Trim(t, topic, ids[199])
		s.Terminate(t, topic)

		if count, lost := readToEndOrLoss(t, r); lost == nil {
			require.Equal(t, 199, count, "io.EOF came with no gap")
		}
	})
}

func TestAPatternReportsATopicThatWasDeletedUnreadWhileItWasAway(t *testing.T) {
	t.Parallel()
	scenario.RunMemoryDirect(t, pulsartest.Options{NoAutoCreate: true}, func(t *testing.T, s *scenario.Stage) {
		require.NoError(t, s.Memory.CreateTopic("orders-a", 0))
		require.NoError(t, s.Memory.CreateTopic("orders-b", 0))
		s.Send(t, "orders-b", testbroker.Messages{Count: 10})
		first := s.Open(t, reader.Options{Pattern: "orders-.*"})
		scenario.Take(t, first, 3)
		saved := first.Position()
		require.NoError(t, first.Close())
		s.Delete(t, "orders-b")

		var gaps atomic.Int32
		r := s.Open(t, reader.Options{Pattern: "orders-.*", From: seek.Resume(saved), OnGap: func(reader.Gap) { gaps.Add(1) }})
		_, _ = r.HasNext(testbroker.Context(t)) // a *LostError is right too
		require.NotZero(t, gaps.Load())
	})
}

func TestWaitingForTheHeadEndsWhenAMatchingTopicIsDeletedUnread(t *testing.T) {
	t.Parallel()
	scenario.RunMemoryDirect(t, pulsartest.Options{NoAutoCreate: true}, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		require.NoError(t, s.Memory.CreateTopic("orders-b", 0))
		s.Send(t, "orders-b", testbroker.Messages{Count: 200, Size: 1000})
		r := s.Open(t, reader.Options{Topics: []string{topic}, Pattern: regexp.QuoteMeta("orders-b"), TrackDone: true, PrefetchBytes: 10_000})
		r.Done(scenario.Next(t, r))
		s.Delete(t, "orders-b")

		ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
		defer cancel()
		for more := true; more; {
			var err error
			if more, err = r.HasNext(ctx); err != nil {
				require.NoError(t, r.Skip(err))
				more = true
			} else if more {
				r.Done(scenario.Next(t, r))
			}
		}
		head, err := r.Head(ctx)
		require.NoError(t, err)
		require.NoError(t, r.WaitFor(ctx, head), "head %s, watermark %s", head, r.Watermark())
	})
}

func TestASeekBackIntoAnEmptiedTopicReportsTheGap(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		ids := s.Send(t, topic, testbroker.Messages{Count: 1})
		r := s.Open(t, reader.Options{Topics: []string{topic}, StrictGaps: true, PollInterval: time.Hour})
		later := s.Send(t, topic, testbroker.Messages{First: 1, Count: 5})
		scenario.Take(t, r, 6)
		s.RollLedger(t, topic)
		s.Trim(t, topic, later[4])

		scenario.Seek(t, r, scenario.After(ids[0]))
		_, err := r.HasNext(testbroker.Context(t))
		var lost *reader.LostError
		require.ErrorAs(t, err, &lost)
	})
}

func TestATimeBeforeAHiddenFirstEntryIsReported(t *testing.T) {
	t.Parallel()
	scenario.RunMemory(t, pulsartest.Options{}, func(t *testing.T, s *scenario.Stage) {
		topic, start := s.Topic(t), time.Now().Add(-time.Second) // a time just before Open would mean now
		s.Trim(t, topic, s.Send(t, topic, testbroker.Messages{Count: 3})[2])
		_, err := s.Memory.AppendUndeliverable(topic, pulsartest.Marker)
		require.NoError(t, err)
		s.Send(t, topic, testbroker.Messages{First: 3, Count: 2})

		r := s.Open(t, reader.Options{Topics: []string{topic}, From: seek.Time(start), Until: seek.Latest(), StrictGaps: true})
		count, lost := readToEndOrLoss(t, r)
		require.NotNil(t, lost, "the range ended after %d messages, with no gap", count)
	})
}

func TestASeekBackIntoARangeThatWasGoneAtOpenIsReported(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		ids := s.Send(t, topic, testbroker.Messages{Count: 3})
		s.Trim(t, topic, ids[2])
		r := s.Open(t, reader.Options{Topics: []string{topic}, Until: seek.Latest(), StrictGaps: true})
		s.Send(t, topic, testbroker.Messages{First: 3, Count: 1})

		require.NoError(t, r.Seek(testbroker.Context(t), seek.After(position.Of(ids[0]))))
		count, lost := readToEndOrLoss(t, r)
		require.NotNil(t, lost, "the range ended after %d messages, with no gap", count)
	})
}

func TestWhatIsTrimmedBetweenATimeSeekAndItsFirstMessageIsReported(t *testing.T) {
	t.Parallel()
	scenario.RunMemory(t, pulsartest.Options{EntryIndex: true}, func(t *testing.T, s *scenario.Stage) {
		topic, before := s.Topic(t), testbroker.Instant()
		ids := s.Send(t, topic, testbroker.Messages{Count: 1})
		s.RollLedger(t, topic)
		s.Send(t, topic, testbroker.Messages{First: 1, Count: 1})
		// The last subscription of an Open is the stream's. Learn which that is, and trim just before it.
		var subscriptions, last atomic.Int32
		s.Proxy.Filter(func(f testbroker.Frame) bool {
			if f.Command == testbroker.CommandSubscribe && subscriptions.Add(1) == last.Load() {
				assert.NoError(t, s.Memory.Trim(topic))
			}
			return true
		})
		opts := reader.Options{Topics: []string{topic}, From: seek.Time(before), StrictGaps: true}
		first := s.Open(t, opts)
		last.Store(2 * subscriptions.Load())
		require.NoError(t, first.Close())

		_, err := s.Open(t, opts).Next(testbroker.Context(t))
		var lost *reader.LostError
		require.ErrorAs(t, err, &lost)
		require.Positive(t, lost.Before.Compare(position.Of(ids[0])))
	})
}

func TestAFirstMessageThatWasNotDoneAndIsTrimmedIsReportedOnResume(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		ids := s.Send(t, topic, testbroker.Messages{Count: 3, Batch: 3})
		s.RollLedger(t, topic)
		s.Send(t, topic, testbroker.Messages{First: 3, Count: 1})
		first := s.Open(t, reader.Options{Topics: []string{topic}, TrackDone: true})
		scenario.Take(t, first, 4)
		saved := first.Watermark()
		require.NoError(t, first.Close())
		s.Trim(t, topic, ids[0])

		requireGapAndThenOnly(t, s.Read(t, topic, seek.Resume(saved)), 3)
	})
}

func TestAResumeFromEmptyIntoARangeThatWasGoneAtOpenIsReported(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		first := s.Read(t, topic, seek.Earliest())
		saved := first.Position()
		require.NoError(t, first.Close())
		ids := s.Send(t, topic, testbroker.Messages{Count: 1})
		s.RollLedger(t, topic)
		s.Trim(t, topic, ids[0])
		r := s.Open(t, reader.Options{Topics: []string{topic}, Until: seek.Latest(), StrictGaps: true})
		s.Send(t, topic, testbroker.Messages{First: 1, Count: 1})

		scenario.Seek(t, r, seek.Resume(saved))
		_, lost := readToEndOrLoss(t, r)
		require.NotNil(t, lost)
	})
}

// seeHeadInASecondLedger writes messages 0 and 1, each in its own ledger, has r
// ask for the head, and returns what trims the first.
func seeHeadInASecondLedger(t *testing.T, s *scenario.Stage, topic string, r *reader.Reader) (trim func()) {
	t.Helper()
	ids := s.Send(t, topic, testbroker.Messages{Count: 1})
	s.RollLedger(t, topic)
	s.Send(t, topic, testbroker.Messages{First: 1, Count: 1})
	_, err := r.Head(testbroker.Context(t))
	require.NoError(t, err)
	return func() { s.Trim(t, topic, ids[0]) }
}

func TestAPositionOnAnEmptyTopicStillShowsAGapOnceALaterHeadIsKnown(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		bounded := s.Open(t, reader.Options{Topics: []string{topic}, Until: seek.Latest()})
		before := bounded.Position()
		trim := seeHeadInASecondLedger(t, s, topic, bounded)
		after := bounded.Position()
		scenario.Seek(t, bounded, seek.Resume(after))
		resumed := bounded.Position()
		require.NoError(t, bounded.Close())
		trim()

		for _, saved := range []position.Set{after, resumed, before.Merge(after), after.Merge(before)} {
			from := seek.Resume(throughJSON(t, saved))
			requireGapAndThenOnly(t, s.Open(t, reader.Options{Topics: []string{topic}, From: from, StrictGaps: true}), 1)
		}
	})
}

func TestAReaderOfAnEmptyTopicThatSawOnlyALaterHeadReportsAGapOnReconnect(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		r := s.Open(t, reader.Options{Topics: []string{topic}, StrictGaps: true, PollInterval: time.Hour})
		s.Proxy.Filter(func(f testbroker.Frame) bool { return f.Command != testbroker.CommandMessage })
		trim := seeHeadInASecondLedger(t, s, topic, r)
		s.Proxy.Down()
		s.Proxy.Filter(nil)
		trim()
		s.Proxy.Up()
		requireGapAndThenOnly(t, r, 1)
	})
}

func TestASeekAfterTheLastMessageIsNoLossOnceThatIsTrimmed(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		s.Send(t, topic, testbroker.Messages{Count: 1})
		r := s.Open(t, reader.Options{Topics: []string{topic}, PollInterval: time.Hour})
		last := s.Send(t, topic, testbroker.Messages{First: 1, Count: 1})[0]
		scenario.Take(t, r, 2)
		s.RollLedger(t, topic)
		s.Trim(t, topic, last)

		after, err := seek.Parse("after "+position.Of(last).String(), time.Now()) // as text, it does not show that it ends its entry
		require.NoError(t, err)
		scenario.Seek(t, r, after)
		if _, err := r.HasNext(testbroker.Context(t)); s.Path == reader.PathStock { // which cannot learn where an empty log ended
			var gap *reader.LostError
			require.ErrorAs(t, err, &gap)
			require.False(t, gap.Lost)
			require.NoError(t, r.Skip(err))
		}
		s.Send(t, topic, testbroker.Messages{First: 2, Count: 1})
		require.Equal(t, []int{2}, scenario.Drain(t, r))
	})
}
