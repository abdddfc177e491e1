package integration

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

const (
	backlog = 20_000
	// smallPrefetch keeps most of a backlog on the broker, so that a fault matters.
	smallPrefetch = 128 << 10
)

var backlogBatches = []int{1, 100, 1000}

func newBacklog(t *testing.T, b *testbroker.Broker, batch int) string {
	t.Helper()
	topic := b.Topic(t)
	b.Send(t, topic, testbroker.Messages{Count: backlog, Batch: batch, Size: 100})
	return topic
}

// requireRun reads the messages numbered from first up to end.
func requireRun(t *testing.T, r *reader.Reader, first, end int) {
	t.Helper()
	for i, n := range scenario.Take(t, r, end-first) {
		if n != first+i {
			require.Failf(t, "lost, repeated or out of order", "want message %d, got %d", first+i, n)
		}
	}
}

func TestBacklogArrivesOnceAndInOrderThroughDropsAndUnloads(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		for _, batch := range backlogBatches {
			topic := newBacklog(t, s.Broker, batch)
			for name, fault := range map[string]func(*testing.T){
				"drops":   func(*testing.T) { s.Proxy.Drop() },
				"unloads": func(t *testing.T) { s.Unload(t, topic) },
			} {
				t.Run(fmt.Sprintf("%s, batches of %d", name, batch), func(t *testing.T) {
					var reconnects atomic.Int32
					r := s.Open(t, reader.Options{
						Topics: []string{topic}, PrefetchBytes: smallPrefetch,
						Hooks: reader.Hooks{Reconnecting: func(string, error) { reconnects.Add(1) }},
					})
					// Ten faults meet a fast reader, and ten a slow one, in turn.
					const faults, step = 20, 877 // never the end of a big batch
					for i := range faults {
						pause := time.Duration(i%2) * 25 * time.Millisecond
						requireRun(t, r, i*step, (i+1)*step)
						time.Sleep(pause) // Prefetch fills up.
						fault(t)
						time.Sleep(pause) // The reader hears of the fault with messages in hand.
					}
					requireRun(t, r, faults*step, backlog)
					require.False(t, scenario.HasNext(t, r))
					require.Positive(t, reconnects.Load(), "no fault reached the reader")
				})
			}
		}
	})
}

func TestConnectionCutInMidStreamLosesNothing(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := s.Topic(t)
		s.Send(t, topic, testbroker.Messages{Count: 2000, Batch: batch})
		var entries, cuts atomic.Int32
		s.Proxy.Filter(func(f testbroker.Frame) bool {
			if f.Command == testbroker.CommandMessage && entries.Add(1)%45 == 0 && cuts.Add(1) <= 10 {
				s.Proxy.Drop()
			}
			return true
		})
		require.Equal(t, testbroker.Numbers(0, 2000), scenario.Drain(t, s.Read(t, topic, seek.Earliest())))
		require.GreaterOrEqual(t, cuts.Load(), int32(10))
	}))
}

func TestStartMessageIsNotRepeatedAfterAnUnload(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		r := s.Read(t, topic.name, scenario.At(topic.ids[9]))
		require.Equal(t, []int{9}, scenario.Take(t, r, 1))
		time.Sleep(time.Second) // Long enough for a stock client to acknowledge it.
		s.Unload(t, topic.name)
		s.Send(t, topic.name, testbroker.Messages{First: 10, Count: 1, Batch: batch})
		require.Equal(t, []int{10}, scenario.Drain(t, r))
	}))
}

func TestLatestIsNotResolvedAgainOnAReconnect(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topics := []string{s.Topic(t), newTimedTopic(t, s.Broker, batch).name}
		readers := []*reader.Reader{s.Read(t, topics[0], seek.Latest()), s.Read(t, topics[1], seek.Latest())}
		s.Proxy.Down()
		for _, topic := range topics {
			s.Send(t, topic, testbroker.Messages{First: 10, Count: 10, Batch: batch})
		}
		s.Proxy.Up()
		for _, r := range readers {
			require.Equal(t, testbroker.Numbers(10, 20), scenario.Drain(t, r))
		}
	}))
}

func TestHasNextIsAnErrorWhileTheBrokerIsGoneOrSilent(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		r := s.Read(t, topic, seek.Earliest())
		for n, fault := range []struct{ begin, end func() }{{s.Proxy.Down, s.Proxy.Up}, {s.Proxy.Stall, s.Proxy.Resume}} {
			require.False(t, scenario.HasNext(t, r))
			fault.begin()
			for range 2 {
				_, err := r.HasNext(scenario.Briefly(t))
				require.ErrorIs(t, err, context.DeadlineExceeded)
			}
			_, err := r.Head(scenario.Briefly(t))
			require.ErrorIs(t, err, context.DeadlineExceeded)

			s.Send(t, topic, testbroker.Messages{First: n, Count: 1})
			fault.end()
			require.Equal(t, []int{n}, scenario.Drain(t, r))
		}
	})
}

func TestReaderOutlastsAnOutageLongerThanTheOperationTimeout(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		opts := s.Proxy.ClientOptions()
		opts.OperationTimeout = 3 * time.Second
		s.Client = s.NewClient(t, opts)
		r := s.Read(t, topic, seek.Earliest())
		began := time.Now()
		before := s.Proxy.Connections()
		s.Proxy.Down()
		waiting := inBackground(func() error {
			_, err := r.Next(testbroker.Context(t))
			return err
		})
		require.Eventually(t, func() bool { return r.Status().Partitions[0].Err != nil }, testbroker.Patience, 10*time.Millisecond)
		time.Sleep(opts.OperationTimeout + time.Second)
		requireStillWaiting(t, waiting)
		dials := s.Proxy.Connections() - before
		require.Less(t, float64(dials), 15*time.Since(began).Seconds(), "it does not back off")

		s.Proxy.Up()
		s.Send(t, topic, testbroker.Messages{Count: 1})
		require.NoError(t, awaitResult(t, waiting))
		viewtest.Await(t, "a head has come too", func() bool { return r.Status().Partitions[0].Err == nil })
	})
}

func TestBrokerRestartLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	scenario.RunMemory(t, pulsartest.Options{}, func(t *testing.T, s *scenario.Stage) {
		readThroughRestarts(t, []*scenario.Stage{s}, s.Memory.Restart, s.Memory.Crash)
	})
	t.Run("real", func(t *testing.T) {
		t.Parallel()
		b := testbroker.Private(t, testbroker.Config{})
		readThroughRestarts(t, scenario.Stages(t, b),
			func() { require.NoError(t, b.Restart(testbroker.Context(t))) },
			func() { require.NoError(t, b.Stop()) },
			func() { require.NoError(t, b.Kill()) })
	})
}

// readThroughRestarts takes the stages' one broker down in each given way, and up
// again, under readers on every stage.
func readThroughRestarts(t *testing.T, stages []*scenario.Stage, up func(), downs ...func()) {
	var busy, idle []*reader.Reader
	var topic string
	for _, batch := range backlogBatches {
		topic = newBacklog(t, stages[0].Broker, batch)
		for _, s := range stages {
			busy = append(busy, s.Open(t, reader.Options{Topics: []string{topic}, PrefetchBytes: smallPrefetch}))
		}
	}
	for _, s := range stages {
		idle = append(idle, s.Read(t, topic, seek.Latest()))
	}
	const step = 5555
	for i, down := range downs {
		for _, r := range busy {
			requireRun(t, r, i*step, (i+1)*step)
		}
		down()
		for _, r := range idle {
			_, err := r.HasNext(scenario.Briefly(t))
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
		up()
		for _, s := range stages {
			// The open ledger is new and empty.
			r := s.Read(t, topic, seek.Earliest())
			require.True(t, scenario.HasNext(t, r))
			require.NoError(t, r.Close())
		}
	}
	for _, r := range busy {
		requireRun(t, r, len(downs)*step, backlog)
	}
	for _, r := range append(busy, idle...) {
		require.False(t, scenario.HasNext(t, r))
	}
}

func TestHasNextIsTrueWhenOnlyClosedLedgersHoldMessages(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		s.RollLedger(t, topic.name)
		s.RollLedger(t, topic.name)
		require.Equal(t, testbroker.Numbers(0, 10), scenario.Drain(t, s.Read(t, topic.name, seek.Earliest())))
		require.Equal(t, []int{9}, scenario.Drain(t, s.Read(t, topic.name, scenario.At(topic.ids[9]))))
		require.Empty(t, scenario.Drain(t, s.Read(t, topic.name, seek.Latest())))
	}))
}
