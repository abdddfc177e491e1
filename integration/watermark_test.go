package integration

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// tracking opens a reader whose watermark waits for Done, and takes n messages.
func tracking(t *testing.T, s *scenario.Stage, topic string, n int) (*reader.Reader, []reader.Message) {
	t.Helper()
	r := s.Open(t, reader.Options{Topics: []string{topic}, TrackDone: true})
	messages := make([]reader.Message, n)
	for i := range messages {
		messages[i] = scenario.Next(t, r)
	}
	return r, messages
}

func TestWatermarkNeverPassesUnfinishedWork(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		s.RollLedger(t, topic.name)
		ids := append(topic.ids, s.Send(t, topic.name, testbroker.Messages{First: 10, Count: 2, Batch: batch})...)
		r, messages := tracking(t, s, topic.name, 12)
		requireSameSet(t, setThrough(t, topic.name, ids[11]), r.Position())

		done := make([]bool, 13)
		for _, n := range []int{3, 1, 11, 0, 2, 5, 4, 9, 7, 6, 8, 10} {
			r.Done(messages[n])
			done[n] = true
			oldest := slices.Index(done, false)
			for i, id := range ids {
				require.Equal(t, i < oldest, r.Watermark().Covers(setThrough(t, topic.name, id)), "message %d, after Done(%d)", i, n)
			}
			resumed := s.Read(t, topic.name, seek.Resume(r.Watermark()))
			require.Equal(t, testbroker.Numbers(oldest, 12), scenario.Drain(t, resumed))
			require.NoError(t, resumed.Close())
		}
	}))
}

func TestUnfinishedWorkSurvivesAReconnect(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		r, messages := tracking(t, s, topic.name, 10)
		s.Proxy.Drop()
		s.Unload(t, topic.name)
		ids := s.Send(t, topic.name, testbroker.Messages{First: 10, Count: 1, Batch: batch})
		r.Done(scenario.Next(t, r))
		require.False(t, r.Watermark().Covers(setThrough(t, topic.name, topic.ids[0])))
		for _, m := range messages {
			r.Done(m)
		}
		requireSameSet(t, setThrough(t, topic.name, ids...), r.Watermark())
	}))
}

func TestWaitForReturnsOnceEveryPartitionIsDone(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := s.PartitionedTopic(t, 3)
		s.Send(t, topic, testbroker.Messages{Count: 2, Batch: batch}) // The third stays empty.
		r, messages := tracking(t, s, topic, 2)
		ctx := testbroker.Context(t)
		head, err := r.Head(ctx)
		require.NoError(t, err)
		require.NoError(t, r.WaitFor(ctx, position.Set{}))

		waiting := inBackground(func() error { return r.WaitFor(ctx, head) })
		r.Done(messages[0])
		requireStillWaiting(t, waiting)
		s.Send(t, topic, testbroker.Messages{Count: 3, Batch: batch}) // Later messages do not move the goal.
		r.Done(messages[1])
		require.NoError(t, awaitResult(t, waiting))
		require.True(t, r.Watermark().Covers(head))
	}))
}

func TestWaitForTakesTheIDThatAProducerGot(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := s.Topic(t)
		r, _ := tracking(t, s, topic, 0)
		written := setThrough(t, topic, s.Send(t, topic, testbroker.Messages{Count: 4, Batch: batch})[1])
		waiting := inBackground(func() error { return r.WaitFor(t.Context(), written) })
		r.Done(scenario.Next(t, r))
		requireStillWaiting(t, waiting)
		r.Done(scenario.Next(t, r))
		require.NoError(t, awaitResult(t, waiting))
	}))
}

func TestSeekResetsTheWatermarkAndVoidsOutstandingWork(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		r, old := tracking(t, s, topic.name, 10)
		waiting := inBackground(func() error { return r.WaitFor(t.Context(), r.Position()) })
		requireStillWaiting(t, waiting)

		scenario.Seek(t, r, scenario.After(topic.ids[2]))
		require.ErrorIs(t, awaitResult(t, waiting), reader.ErrSeeked)
		target := setThrough(t, topic.name, topic.ids[2])
		requireSameSet(t, target, r.Position())
		requireSameSet(t, target, r.Watermark())

		again := scenario.Next(t, r)
		for _, m := range old {
			r.Done(m)
		}
		requireSameSet(t, target, r.Watermark())
		r.Done(again)
		requireSameSet(t, setThrough(t, topic.name, topic.ids[3]), r.Watermark())
	}))
}

func TestFailedSeekKeepsOutstandingWork(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := newTimedTopic(t, s.Broker, 4)
		r, messages := tracking(t, s, topic.name, 1)
		waiting := inBackground(func() error { return r.WaitFor(t.Context(), r.Position()) })
		s.Proxy.Stall()
		require.Error(t, r.Seek(scenario.Briefly(t), seek.Latest()))
		s.Proxy.Resume()
		r.Done(messages[0])
		require.NoError(t, awaitResult(t, waiting))
	})
}

func TestDoneIgnoresRepeatedForeignAndZeroMessages(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := newTimedTopic(t, s.Broker, 4)
		r, ours := tracking(t, s, topic.name, 3)
		_, theirs := tracking(t, s, topic.name, 3)
		untracked := scenario.Next(t, s.Read(t, topic.name, scenario.At(topic.ids[1])))
		for _, m := range []reader.Message{ours[0], ours[0], ours[2], ours[2], theirs[1], untracked, {}} {
			r.Done(m)
		}
		requireSameSet(t, setThrough(t, topic.name, topic.ids[0]), r.Watermark())
		require.Equal(t, 1, r.Status().Partitions[0].Unfinished)
	})
}

func TestWithoutTrackDoneTheWatermarkFollowsDelivery(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := newTimedTopic(t, s.Broker, 4)
		r := s.Read(t, topic.name, seek.Earliest())
		for _, id := range topic.ids {
			scenario.Next(t, r)
			scenario.HasNext(t, r) // It never moves the position.
			requireSameSet(t, setThrough(t, topic.name, id), r.Position())
			requireSameSet(t, r.Position(), r.Watermark())
		}
		require.Zero(t, r.Status().Partitions[0].Unfinished)
		require.ErrorContains(t, r.WaitFor(testbroker.Context(t), r.Position()), "TrackDone")
	})
}

func TestWaitForAPlaceThatWillNeverBeReachedIsAnError(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := newTimedTopic(t, s.Broker, 0)
		r := s.Open(t, reader.Options{Topics: []string{topic.name}, Until: scenario.At(topic.ids[5]), TrackDone: true})
		for name, set := range map[string]position.Set{
			"past Until":    setThrough(t, topic.name, topic.ids[7]),
			"another topic": setThrough(t, testbroker.TopicName(), topic.ids[0]),
		} {
			assert.ErrorIs(t, r.WaitFor(testbroker.Context(t), set), reader.ErrBadTarget, name)
		}
	})
}

func TestAllMethodsMayBeCalledAtOnce(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		const count = 3000
		topic := s.PartitionedTopic(t, 3)
		s.Send(t, topic, testbroker.Messages{Count: count, Batch: 10})
		r := s.Open(t, reader.Options{Topics: []string{topic}, TrackDone: true, PrefetchBytes: 32 << 10})
		ctx, cancel := context.WithCancel(testbroker.Context(t))
		var running sync.WaitGroup
		defer running.Wait()
		defer cancel()
		head, err := r.Head(ctx)
		require.NoError(t, err)

		var deliveries [count]atomic.Int32
		for range 4 {
			running.Go(func() {
				for m, err := range r.All(ctx) {
					if err != nil {
						assert.ErrorIs(t, err, context.Canceled)
						return
					}
					deliveries[testbroker.Number(m)].Add(1)
					r.Done(m)
				}
			})
		}
		running.Go(func() {
			for ctx.Err() == nil {
				watermark := r.Watermark()
				r.Status()
				_, hasNextErr := r.HasNext(ctx)
				_, headErr := r.Head(ctx)
				assert.True(t, head.Covers(watermark))
				if err := errors.Join(hasNextErr, headErr); err != nil {
					assert.ErrorIs(t, err, context.Canceled)
				}
			}
		})
		s.Proxy.Drop()
		require.NoError(t, r.WaitFor(ctx, head))
		for n := range deliveries {
			require.EqualValues(t, 1, deliveries[n].Load(), "message %d", n)
		}

		var seeking errgroup.Group
		for range 4 {
			seeking.Go(func() error { return r.Seek(ctx, seek.Earliest()) })
		}
		require.NoError(t, seeking.Wait())
		require.NoError(t, r.WaitFor(ctx, head))
		for n := range deliveries {
			require.Greater(t, deliveries[n].Load(), int32(1), "message %d", n)
		}
	})
}
