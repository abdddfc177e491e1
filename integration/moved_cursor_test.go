package integration

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/wire"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
)

// commitMarker is an entry that the broker stores, acknowledges by itself, and sends to nobody.
func commitMarker(published time.Time) wire.Entry {
	e := scribeEntry(published, -1)
	e.Marker = wire.Some[int32](21)
	return e
}

// amongMarkers is the messages from one number up to another, with a marker before each that marked picks.
func amongMarkers(from, to int, marked func(n int) bool) (entries []wire.Entry) {
	published := time.Now().Add(-time.Hour)
	for n := from; n < to; n++ {
		if marked(n) {
			entries = append(entries, commitMarker(published))
		}
		entries = append(entries, scribeEntry(published, n))
	}
	return entries
}

func allButTheFirst(n int) bool { return n > 0 }

func TestAMovedCursorSkipsNothingAmongMarkers(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		const count = 3000
		for name, marked := range map[string]func(int) bool{"one": func(n int) bool { return n == 3 }, "many": allButTheFirst} {
			topic := s.Topic(t)
			ids := scribe(t, s, topic, amongMarkers(0, count, marked)...)
			r := openReplay(t, s, topic, reader.Options{PrefetchBytes: 256 << 10})
			var got []int
			for _, through := range []int{len(ids) / 3, len(ids) / 2, len(ids) - 10} {
				got = append(got, r.take(10)...)
				require.NoError(t, s.Controls.Expire(t.Context(), topic, ids[through].LedgerID(), ids[through].EntryID()))
			}
			got = append(got, r.drain()...)
			require.Len(t, got, count, name)
			require.Equal(t, testbroker.Numbers(0, count), got, name)
			require.Empty(t, r.gaps(), name)
		}
	})
}

// The stream's cursor is moved, and so is each of the next four before it has asked for anything.
func TestACursorThatIsMovedDuringTheCheckSkipsNothing(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		const count = 500
		topic := s.Topic(t)
		ids := scribe(t, s, topic, amongMarkers(0, count, allButTheFirst)...)
		r := openReplay(t, s, topic, reader.Options{PrefetchBytes: 32 << 10})
		got := r.take(10)
		expire := func(ctx context.Context) {
			through := ids[len(ids)-10]
			assert.NoError(t, s.Controls.Expire(ctx, topic, through.LedgerID(), through.EntryID()))
		}
		var subscribed atomic.Bool
		var moves atomic.Int32
		s.Proxy.Filter(func(f testbroker.Frame) bool {
			if f.Command == testbroker.CommandSubscribe {
				subscribed.Store(true)
			} else if f.Command == testbroker.CommandFlow && subscribed.Swap(false) && moves.Add(1) <= 4 {
				expire(t.Context())
			}
			return true
		})
		expire(t.Context())
		got = append(got, r.drain()...)
		require.Len(t, got, count)
		require.Equal(t, testbroker.Numbers(0, count), got)
		require.Empty(t, r.gaps())
	})
}

func TestThousandsOfMarkersCostNoSubscriptionEach(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		const stored, live = 3000, 30
		topic := s.Topic(t)
		scribe(t, s, topic, amongMarkers(0, stored, allButTheFirst)...)
		var subscriptions atomic.Int32
		s.Proxy.Filter(func(f testbroker.Frame) bool {
			if f.Command == testbroker.CommandSubscribe {
				subscriptions.Add(1)
			}
			return true
		})
		r := openReplay(t, s, topic, reader.Options{})
		require.Equal(t, testbroker.Numbers(0, stored), r.drain())
		t.Logf("%d subscriptions for the stored markers", subscriptions.Load())
		require.LessOrEqual(t, int(subscriptions.Swap(0)), 6)

		for n := stored; n < stored+live; n++ {
			time.Sleep(60 * time.Millisecond) // the pace of a slow producer, at which the stream is idle between messages
			scribe(t, s, topic, amongMarkers(n, n+1, allButTheFirst)...)
			require.Equal(t, []int{n}, r.take(1))
		}
		t.Logf("%d subscriptions at the live end", subscriptions.Load())
		require.LessOrEqual(t, int(subscriptions.Load()), 6, "one for each time that the stream doubles its wait, at most")
		require.Empty(t, r.gaps())
	})
}

func TestATerminatedTopicWithMarkersEnds(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		scribe(t, s, topic, append(amongMarkers(0, 10, allButTheFirst), commitMarker(time.Now()))...)
		s.Terminate(t, topic)
		require.Equal(t, testbroker.Numbers(0, 10), openReplay(t, s, topic, reader.Options{}).toEnd())
	})
}

// Retention moves a cursor too. What the reader already holds is then all that is left.
func TestWhatIsPrefetchedAmongMarkersOutlivesItsLedger(t *testing.T) {
	t.Parallel()
	scenario.RunMemoryDirect(t, pulsartest.Options{}, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		s.Send(t, topic, testbroker.Messages{Count: 1})
		src, err := s.Client.(source.Provider).ReadSource(source.Config{SubscriptionPrefix: "test"})
		require.NoError(t, err)
		partition := src.Partition(layout.Of(topic))
		defer partition.Close()
		stream, err := partition.Open(t.Context(), source.StreamOptions{Ahead: 10, Budget: source.NewBudget(1<<20, false)})
		require.NoError(t, err)
		defer stream.Close()
		ids := scribe(t, s, topic, amongMarkers(1, 5, allButTheFirst)...)
		_, err = partition.Last(t.Context()) // the answer comes after the entries
		require.NoError(t, err)
		s.RollLedger(t, topic)
		s.Trim(t, topic, ids[0])

		var entries []source.Entry
		for len(entries) < 5 {
			run, err := stream.Read(testbroker.Context(t))
			require.NoError(t, err)
			entries = append(entries, run.Entries...)
		}
		for n, e := range entries {
			require.Equal(t, n, testbroker.Number(e.Messages[0]))
			require.Equal(t, n == 0, e.HoleChecked, "nothing can show what these holes held")
		}
	})
}
