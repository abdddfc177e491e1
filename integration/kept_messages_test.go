package integration

import (
	"log/slog"
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
)

// A ballast is something large that only a reader's options refer to.
type ballast [1 << 20]byte

// keepOne reads the first message with a reader of its own, and closes that reader.
func keepOne(t testing.TB, client pulsar.Client, opts reader.Options) (reader.Message, weak.Pointer[reader.Reader]) {
	t.Helper()
	r, err := reader.Open(testbroker.Context(t), client, opts)
	require.NoError(t, err)
	m := scenario.Next(t, r)
	require.NoError(t, r.Close())
	return m, weak.Make(r)
}

func TestAKeptMessageDoesNotKeepItsClosedReader(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		ids := s.Send(t, topic, testbroker.Messages{Count: 20})
		for _, trackDone := range []bool{false, true} {
			inHook, inLogger := new(ballast), new(ballast)
			hook, logger := weak.Make(inHook), weak.Make(inLogger)
			m, r := keepOne(t, s.Client, reader.Options{
				Topics: []string{topic}, TrackDone: trackDone,
				Hooks:  reader.Hooks{Delivered: func(string, int) { runtime.KeepAlive(inHook) }},
				Logger: scenario.Logger(func(slog.Record) { runtime.KeepAlive(inLogger) }),
			})

			require.EventuallyWithT(t, func(t *assert.CollectT) {
				runtime.GC()
				assert.True(t, r.Value() == nil, "the reader is still in memory")
				assert.True(t, hook.Value() == nil, "its hook is still in memory")
				if s.Path == reader.PathDirect { // a stock client's message refers to the consumer that brought it
					assert.True(t, logger.Value() == nil, "its logger is still in memory")
				}
			}, testbroker.Patience, 100*time.Millisecond, "with TrackDone %t", trackDone)
			assert.Equal(t, 0, testbroker.Number(m))
			assert.Equal(t, topic, m.Topic())
			assert.Zero(t, m.Position().Compare(position.Of(ids[0])))
			assert.Zero(t, position.Of(m.ID()).Compare(position.Of(ids[0])))
		}
	})
}

func TestDoneStillMovesTheWatermarkOfAClosedReader(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		ids := s.Send(t, topic, testbroker.Messages{Count: 2})
		opts := reader.Options{Topics: []string{topic}, TrackDone: true}
		r, other := s.Open(t, opts), s.Open(t, opts)
		first, second := scenario.Next(t, r), scenario.Next(t, r)
		scenario.Take(t, other, 2)
		require.NoError(t, r.Close())
		runtime.GC()

		other.Done(first)
		r.Done(second)
		assert.False(t, r.Watermark().Covers(setThrough(t, topic, ids[0])))
		assert.False(t, other.Watermark().Covers(setThrough(t, topic, ids[0])), "the message is another reader's")
		r.Done(first)
		requireSameSet(t, setThrough(t, topic, ids[1]), r.Watermark())
	})
}

// BenchmarkKeptMessage reports the heap that stays in use for one message of 1,000
// bytes, from a reader that was closed with a backlog in hand.
func BenchmarkKeptMessage(b *testing.B) {
	const readers, backlog = 10, 100
	broker := scenario.InMemory(pulsartest.New(b, pulsartest.Options{}))
	topic := broker.Topic(b)
	broker.Send(b, topic, testbroker.Messages{Count: backlog, Size: 1000})
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // a pool keeps its contents through one collection
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for path, newClient := range map[reader.Path]func(pulsar.ClientOptions) (pulsar.Client, error){
		reader.PathStock: pulsar.NewClient, reader.PathDirect: direct.NewClient,
	} {
		b.Run(string(path), func(b *testing.B) {
			client, err := newClient(broker.ClientOptions())
			require.NoError(b, err)
			defer client.Close()
			var retained int64
			for b.Loop() {
				kept := make([]reader.Message, readers)
				for i := range kept {
					r, err := reader.Open(b.Context(), client, reader.Options{Topics: []string{topic}, TrackDone: true})
					require.NoError(b, err)
					kept[i] = scenario.Next(b, r)
					viewtest.Await(b, "the backlog is in hand", func() bool {
						_, known := r.Status().Partitions[0].Lag.Messages()
						return known
					})
					require.NoError(b, r.Close())
				}
				time.Sleep(scenario.Moment) // the readers' goroutines end after Close has returned
				with := heap()
				runtime.KeepAlive(kept)
				retained += with - heap()
			}
			b.ReportMetric(float64(retained)/float64(b.N*readers), "retained-B/message")
			b.ReportMetric(0, "ns/op")
		})
	}
}
