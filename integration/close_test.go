package integration

import (
	"context"
	"crypto/rand"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// blockingCalls are the calls that wait on an idle topic whose broker is silent.
func blockingCalls(ctx context.Context, r *reader.Reader, ahead position.Set) map[string]func() error {
	return map[string]func() error{
		"Next":    func() error { _, err := r.Next(ctx); return err },
		"HasNext": func() error { _, err := r.HasNext(ctx); return err },
		"Head":    func() error { _, err := r.Head(ctx); return err },
		"Seek":    func() error { return r.Seek(ctx, seek.Latest()) },
		"WaitFor": func() error { return r.WaitFor(ctx, ahead) },
		"All": func() error {
			for _, err := range r.All(ctx) {
				return err
			}
			return nil
		},
	}
}

// startBlockedCalls opens a reader, stages a fault, and starts every blocking call.
func startBlockedCalls(ctx context.Context, t *testing.T, s *scenario.Stage, fault func()) (*reader.Reader, map[string]<-chan error) {
	topic := s.Topic(t)
	ids := s.Send(t, topic, testbroker.Messages{Count: 1})
	r := s.Open(t, reader.Options{Topics: []string{topic}, TrackDone: true})
	scenario.Take(t, r, 1)
	fault()
	results := map[string]<-chan error{}
	for name, call := range blockingCalls(ctx, r, setThrough(t, topic, ids...)) {
		results[name] = inBackground(call)
	}
	requireStillWaiting(t, results["Next"])
	return r, results
}

func TestCloseEndsEveryCallWithoutTheBroker(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		// With these timeouts a Close that waits for the broker fails the test, so
		// that promptness needs no stopwatch.
		opts := s.Proxy.ClientOptions()
		opts.OperationTimeout, opts.KeepAliveInterval, opts.ConnectionTimeout = time.Hour, time.Hour, time.Hour
		cleaningUp := watchStockCalls(t)
		s.Client = s.NewClient(t, opts)
		defer s.Proxy.Up()
		defer s.Proxy.Resume()
		for _, fault := range []struct{ begin, end func() }{{s.Proxy.Stall, s.Proxy.Resume}, {s.Proxy.Down, s.Proxy.Up}} {
			r, results := startBlockedCalls(t.Context(), t, s, fault.begin)
			require.NoError(t, awaitResult(t, inBackground(r.Close)))
			for name, result := range results {
				assert.ErrorIs(t, awaitResult(t, result), reader.ErrClosed, name)
			}
			fault.end()
		}
		// Within the hour, background clean-up ends only by reaching the broker.
		require.Eventually(t, func() bool { return !cleaningUp() }, testbroker.Patience, 100*time.Millisecond)
	})
}

// watchStockCalls returns a check for whether any goroutine that the test starts
// from now on is still in the stock path's code.
func watchStockCalls(t *testing.T) func() bool {
	label := rand.Text()
	pprof.SetGoroutineLabels(pprof.WithLabels(t.Context(), pprof.Labels("test", label)))
	return func() bool {
		var stacks strings.Builder
		assert.NoError(t, pprof.Lookup("goroutine").WriteTo(&stacks, 1))
		return slices.ContainsFunc(strings.Split(stacks.String(), "\n\n"), func(stack string) bool {
			return strings.Contains(stack, label) && strings.Contains(stack, "pulsarseek/internal/stock.")
		})
	}
}

func TestCancellingEndsEveryCallAndSparesTheReader(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		r, results := startBlockedCalls(ctx, t, s, s.Proxy.Stall)
		cancel()
		for name, result := range results {
			assert.ErrorIs(t, awaitResult(t, result), context.Canceled, name)
		}
		s.Proxy.Resume()
		s.Send(t, r.Status().Partitions[0].Partition, testbroker.Messages{First: 1, Count: 1})
		require.Equal(t, []int{1}, scenario.Drain(t, r))
	})
}

func TestCallsAfterCloseAreErrClosedEvenWithMessagesInHand(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := newTimedTopic(t, s.Broker, 4)
		r := s.Open(t, reader.Options{Topics: []string{topic.name}, TrackDone: true})
		r.Done(scenario.Next(t, r))
		late := scenario.Next(t, r)
		require.True(t, scenario.HasNext(t, r))
		require.NoError(t, r.Close())

		for name, call := range blockingCalls(testbroker.Context(t), r, setThrough(t, topic.name, topic.ids[9])) {
			assert.ErrorIs(t, call(), reader.ErrClosed, name)
		}
		require.NoError(t, r.Close())
		// A last checkpoint can still be taken.
		requireSameSet(t, setThrough(t, topic.name, topic.ids[0]), r.Watermark())
		requireSameSet(t, setThrough(t, topic.name, topic.ids[1]), r.Position())
		require.NotPanics(t, func() { r.Done(late) })
	})
}

func TestClosedClientIsAnErrorAndNotAnOutage(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		r, results := startBlockedCalls(testbroker.Context(t), t, s, func() {})
		require.NoError(t, awaitResult(t, results["Head"]))
		require.NoError(t, awaitResult(t, results["Seek"]))
		s.Client.Close()

		assert.ErrorIs(t, awaitResult(t, results["Next"]), reader.ErrClosed)
		_, err := r.HasNext(testbroker.Context(t))
		assert.ErrorIs(t, err, reader.ErrClosed)
		assert.ErrorIs(t, r.Seek(testbroker.Context(t), seek.Earliest()), reader.ErrClosed)
	})
}

// A stock client cannot do this: once closed, it dials again when asked to.
func TestDirectClientClosedDuringAnOutageEndsTheWaitAndOpensNothing(t *testing.T) {
	t.Parallel()
	s := scenario.On(t, testbroker.Shared(t), reader.PathDirect)
	r, results := startBlockedCalls(testbroker.Context(t), t, s, s.Proxy.Down)
	require.Eventually(t, func() bool { return r.Status().Partitions[0].Err != nil }, testbroker.Patience, 10*time.Millisecond)
	s.Client.Close()
	assert.ErrorIs(t, awaitResult(t, results["Next"]), reader.ErrClosed)

	s.Proxy.Up()
	_, err := reader.Open(testbroker.Context(t), s.Client, reader.Options{Topics: []string{s.Topic(t)}})
	assert.ErrorIs(t, err, reader.ErrClosed)
}

func TestOpenFailsWhenItCannotReachTheBroker(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		opts := reader.Options{Topics: []string{s.Topic(t)}}
		s.Proxy.Stall()
		_, err := reader.Open(scenario.Briefly(t), s.Client, opts)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		s.Proxy.Resume()
		s.Open(t, opts)

		// It gives up by itself, with no deadline to make it.
		gone := s.Broker.Proxy(t)
		gone.Down()
		impatient := gone.ClientOptions()
		impatient.OperationTimeout = time.Second
		client := s.NewClient(t, impatient)
		require.Error(t, awaitResult(t, inBackground(func() error {
			_, err := reader.Open(t.Context(), client, opts)
			return err
		})))
	})
}

func TestReaderOutlivesTheContextsOfOpenAndSeek(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		ctx, cancel := context.WithCancel(testbroker.Context(t))
		defer cancel()
		r, err := reader.Open(ctx, s.Client, reader.Options{Topics: []string{topic}})
		require.NoError(t, err)
		defer r.Close()
		require.NoError(t, r.Seek(ctx, seek.Latest()))
		cancel()
		s.Proxy.Drop()
		s.Send(t, topic, testbroker.Messages{Count: 3})
		require.Equal(t, []int{0, 1, 2}, scenario.Drain(t, r))
	})
}

func TestSeeksAndCloseLeaveNoSubscriptionBehind(t *testing.T) {
	scenario.RunReal(t, testbroker.Shared, func(t *testing.T, s *scenario.Stage) {
		topic := newTimedTopic(t, s.Broker, 4)
		r := s.Read(t, topic.name, seek.Earliest())
		for _, target := range []seek.Target{seek.Time(topic.at2), seek.Latest(), seek.Last(2), scenario.At(topic.ids[3])} {
			scenario.Seek(t, r, target)
			scenario.Drain(t, r)
			s.Proxy.Stall()
			require.Error(t, r.Seek(scenario.Briefly(t), target))
			s.Proxy.Resume()
		}
		require.NoError(t, r.Close())
		awaitSubscriptions(t, s.Real, topic.name, func(c *assert.CollectT, all map[string]utils.SubscriptionStats) {
			assert.Empty(c, all)
		})
	})
}
