package projection_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// withVanishedPartitions runs a scenario on a topic of 4 partitions that has been
// created again with fewer, and given messages 100 to 103. The view's checkpoint is
// from before: it has unread messages in the partitions that are gone, and in no other.
func withVanishedPartitions(t *testing.T, run func(t *testing.T, s *scenario.Stage, opts projection.Options, gone []string)) {
	t.Parallel()
	for name, c := range map[string]struct {
		partitions int
		shared     bool
	}{
		"fewer partitions": {2, false}, "no longer partitioned": {0, false},
		"shared, fewer partitions": {2, true}, "shared, no longer partitioned": {0, true},
	} {
		t.Run(name, func(t *testing.T) {
			scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
				ctx := testbroker.Context(t)
				topic := s.PartitionedTopic(t, 4)
				s.Send(t, topic, testbroker.Messages{Count: 4})
				r := s.Read(t, topic, seek.Earliest())
				scenario.Take(t, r, 4)
				var gone []string
				for i := max(c.partitions, 1); i < 4; i++ {
					gone = append(gone, testbroker.Partition(topic, i))
					s.Send(t, testbroker.Partition(topic, i), testbroker.Messages{First: i + 4, Count: 1})
				}
				_, err := r.Head(ctx)
				require.NoError(t, err)
				require.NoError(t, r.Close())
				opts := viewtest.Options(topic, new(viewtest.Tally).Handle)
				opts.Shared = c.shared
				require.NoError(t, opts.Store.Rewind(ctx, checkpoint.View{Name: opts.Name, Topics: opts.Topics}, r.Position()))

				s.Proxy.Down()
				s.Delete(t, topic)
				s.CreateTopic(t, topic, c.partitions)
				s.Send(t, topic, testbroker.Messages{First: 100, Count: 4})
				s.Proxy.Up()
				run(t, s, opts, gone)
			})
		})
	}
}

func TestAViewStopsAtUnreadPartitionsThatAreGone(t *testing.T) {
	withVanishedPartitions(t, func(t *testing.T, s *scenario.Stage, opts projection.Options, gone []string) {
		for range 2 { // the first run must not move the checkpoint past the loss
			v := viewtest.Start(t, s.Client, opts)
			require.ErrorIs(t, v.WaitCaughtUp(testbroker.Context(t)), projection.ErrStopped, "the view must not be called caught up")
			var lost *reader.LostError
			require.ErrorAs(t, v.Result(t), &lost)
			assert.Contains(t, gone, lost.Partition)
		}
	})
}

func TestAViewMaySkipUnreadPartitionsThatAreGone(t *testing.T) {
	withVanishedPartitions(t, func(t *testing.T, s *scenario.Stage, opts projection.Options, gone []string) {
		var tally viewtest.Tally
		var mu sync.Mutex
		skipped := map[string]bool{}
		opts.Handle = tally.Handle
		opts.SkipLost = func(lost *reader.LostError) bool {
			mu.Lock()
			defer mu.Unlock()
			if lost.Lost { // those that are back have an unknown gap
				skipped[lost.Partition] = true
			}
			return true
		}
		viewtest.CatchUp(t, s.Client, opts).Stop(t)
		require.ElementsMatch(t, gone, slices.Collect(maps.Keys(skipped)), "the losses that SkipLost was asked about")
		assert.Equal(t, testbroker.Numbers(100, 104), tally.Sorted())

		opts.SkipLost = nil // what was skipped is behind the checkpoint
		viewtest.CatchUp(t, s.Client, opts).Stop(t)
		assert.Len(t, tally.Numbers(), 4)
	})
}

func TestAViewThatStartsAgainStopsAtUnreadPartitionsThatAreGone(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.PartitionedTopic(t, 3)
		s.Send(t, testbroker.Partition(topic, 2), testbroker.Messages{Count: 2})
		stuck := make(chan struct{})
		opts := viewtest.Options(topic, func(ctx context.Context, m reader.Message) error {
			if testbroker.Number(m) == 1 {
				close(stuck)
				<-ctx.Done()
			}
			return ctx.Err()
		})
		store := &unreadableStore{Store: opts.Store}
		opts.Store, opts.StopTimeout, opts.Shared = store, 100*time.Millisecond, true
		v := viewtest.Start(t, s.Client, opts)
		viewtest.Receive(t, stuck)
		store.down.Store(true)
		s.Proxy.Down() // which takes its share away
		viewtest.Await(t, "the view tries to start again", func() bool {
			status := v.Status()
			return !status.Partitions[2].Owned && errors.Is(status.Err, errStoreDown)
		})

		s.Delete(t, topic)
		s.CreateTopic(t, topic, 2)
		s.Proxy.Up()
		store.down.Store(false)
		var lost *reader.LostError
		require.ErrorAs(t, v.Result(t), &lost)
		assert.Equal(t, testbroker.Partition(topic, 2), lost.Partition)
	})
}

func TestASharedViewFindsThePartitionsOfAPlainTopicThatWasCreatedAgain(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		var tally viewtest.Tally
		opts := viewtest.Options(topic, tally.Handle)
		opts.Shared = true
		// Nothing shows what the old topic got during the outage.
		opts.SkipLost = func(err *reader.LostError) bool { return !err.Lost }
		v := viewtest.CatchUp(t, s.Client, opts)
		s.Proxy.Down()
		viewtest.Await(t, "the view has given up its share", func() bool { return !v.Status().Partitions[0].Owned })
		s.Delete(t, topic)
		s.CreateTopic(t, topic, 2)
		s.Proxy.Up()
		s.Send(t, testbroker.Partition(topic, 1), testbroker.Messages{Count: 1})
		viewtest.Await(t, "the message is handled", func() bool { return len(tally.Numbers()) == 1 })
	})
}
