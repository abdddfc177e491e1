package projection_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/checkpoint/sqlstore"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/testpg"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

func savedTopics(t *testing.T, store checkpoint.Store) (names []string) {
	for partition := range viewtest.Saved(t, store).All() {
		names = append(names, layout.Of(partition).Topic().String())
	}
	return slices.Compact(names)
}

func TestAPatternViewFollowsTopicsThatComeAndGo(t *testing.T) {
	for _, mode := range []string{"alone", "held", "shared"} {
		t.Run(mode, func(t *testing.T) {
			scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
				ctx, a, b, c := testbroker.Context(t), prefix+"a", prefix+"b", prefix+"c"
				var tally viewtest.Tally
				var gaps atomic.Int32
				opts := viewtest.Options("", tally.Handle)
				opts.Topics, opts.Pattern, opts.From = nil, prefix+".*", seek.Latest()
				opts.Hold, opts.Shared = mode != "alone", mode == "shared"
				opts.Reader.OnGap = func(reader.Gap) { gaps.Add(1) }
				start := func() (views []viewtest.View) {
					if views = append(views, viewtest.CatchUp(t, s.Client, opts)); opts.Shared {
						views = append(views, viewtest.CatchUp(t, s.NewClient(t, s.ClientOptions()), opts))
					}
					return views
				}
				stop := func(views []viewtest.View) {
					for _, v := range views {
						v.Stop(t)
					}
				}
				add := func(topic string, partitions, first int) {
					s.CreateTopic(t, topic, partitions)
					s.Send(t, topic, testbroker.Messages{First: first, Count: 4})
				}

				views := start() // with no topic yet
				add(a, 0, 0)
				add(b, 2, 4)
				require.NoError(t, views[0].WaitForHead(ctx))
				require.Equal(t, testbroker.Numbers(0, 8), tally.Sorted(), "newcomers are read from their beginning")
				stop(views)

				add(c, 0, 8)
				s.Delete(t, a)
				require.ErrorAs(t, viewtest.Start(t, s.Client, opts).Result(t), new(*reader.LostError), "it was not there to see the topic go")
				opts.SkipLost = func(gap *reader.LostError) bool { return gap.Partition == a && !gap.Lost }
				views = start()
				require.Equal(t, testbroker.Numbers(0, 12), tally.Sorted())
				require.Equal(t, []string{b, c}, savedTopics(t, opts.Store))
				require.Positive(t, gaps.Swap(0), "nothing shows that it had no more")

				for _, topic := range []string{b, c} {
					s.Delete(t, topic)
					viewtest.Await(t, "it has left the checkpoint", func() bool { return !slices.Contains(savedTopics(t, opts.Store), topic) })
				}
				assert.Positive(t, gaps.Load())
				s.CreateTopic(t, a, 0)
				id := s.Send(t, a, testbroker.Messages{First: 12, Count: 1})[0]
				for _, v := range views {
					require.NoError(t, v.WaitForID(ctx, a, id))
					require.NoError(t, v.WaitCaughtUp(ctx))
				}
				stop(views)
				assert.Equal(t, testbroker.Numbers(0, 13), tally.Sorted())
			})
		})
	}
}

func TestANewTopicOrPartitionThatHasMessagesAlreadyIsNoGap(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		var tally viewtest.Tally
		opts := patternOptions(prefix+".*", tally.Handle)
		opts.Reader.StrictGaps = true
		s.CreateTopic(t, prefix+"a", 1)
		s.Send(t, prefix+"a", testbroker.Messages{Count: 1})
		viewtest.CatchUp(t, s.Client, opts).Stop(t)

		s.GrowTopic(t, prefix+"a", 2)
		s.Send(t, testbroker.Partition(prefix+"a", 1), testbroker.Messages{First: 1, Count: 1})
		s.CreateTopic(t, prefix+"b", 0)
		s.Send(t, prefix+"b", testbroker.Messages{First: 2, Count: 1})
		viewtest.CatchUp(t, s.Client, opts).Stop(t)
		assert.Equal(t, testbroker.Numbers(0, 3), tally.Sorted())
	})
}

func TestUnprocessedMessagesOnADeletedTopicAreLost(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		topic := prefix + "a"
		s.CreateTopic(t, topic, 0)
		s.Send(t, topic, testbroker.Messages{Count: 4})
		opts := patternOptions(prefix+".*", func(_ context.Context, m reader.Message) error {
			if testbroker.Number(m) == 2 {
				return projection.Permanent(assert.AnError)
			}
			return nil
		})
		require.ErrorIs(t, viewtest.Start(t, s.Client, opts).Result(t), assert.AnError)
		s.Delete(t, topic)

		var lost *reader.LostError
		require.ErrorAs(t, viewtest.Start(t, s.Client, opts).Result(t), &lost)
		assert.True(t, lost.Lost)
		require.Equal(t, []string{topic}, savedTopics(t, opts.Store))
		opts.SkipLost = func(*reader.LostError) bool { return true }
		viewtest.CatchUp(t, s.Client, opts).Stop(t)
		assert.Empty(t, savedTopics(t, opts.Store))
	})
}

func TestTopicsChangeOnlyWhenThatIsAllowed(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		kept, removed, added := s.Topic(t), s.PartitionedTopic(t, 2), s.Topic(t)
		var tally viewtest.Tally
		opts := viewtest.Options(kept, tally.Handle)
		opts.Topics, opts.From, opts.Shared = []string{kept, removed}, seek.Last(1), true
		if s.Real != nil {
			var err error
			opts.Store, err = sqlstore.New(testpg.Open(t, testpg.URL(t)), sqlstore.Options{})
			require.NoError(t, err)
		}
		viewtest.CatchUp(t, s.Client, opts).Stop(t)
		s.Send(t, kept, testbroker.Messages{Count: 3})
		s.Send(t, removed, testbroker.Messages{First: 10, Count: 3})
		s.Send(t, added, testbroker.Messages{First: 20, Count: 3})

		opts.Topics = []string{kept, added}
		err := viewtest.Start(t, s.Client, opts).Result(t)
		require.ErrorIs(t, err, checkpoint.ErrMismatch)
		assert.ErrorContains(t, err, "AllowTopicChanges")
		opts.AllowTopicChanges, opts.Definition = true, "another"
		require.ErrorIs(t, viewtest.Start(t, s.Client, opts).Result(t), checkpoint.ErrMismatch)
		require.ElementsMatch(t, []string{kept, removed}, savedTopics(t, opts.Store))

		opts.Definition = ""
		viewtest.CatchUp(t, s.Client, opts).Stop(t)
		assert.Equal(t, []int{0, 1, 2, 22}, tally.Sorted(), "the kept topic goes on, and the added one starts at From")
		assert.ElementsMatch(t, opts.Topics, savedTopics(t, opts.Store))
		opts.AllowTopicChanges = false
		viewtest.CatchUp(t, s.Client, opts).Stop(t)
	})
}

func TestARemovedTopicIsNoLongerHeld(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		removed, added := s.PartitionedTopic(t, 2), s.Topic(t)
		v := heldViewOf(t, s, removed)
		v.runOnce()
		require.True(t, hasHold(t, s.Client, testbroker.Partition(removed, 1)))
		v.opts.Topics, v.opts.AllowTopicChanges = []string{added}, true
		v.runOnce()
		assert.False(t, hasHold(t, s.Client, testbroker.Partition(removed, 1)))
		assert.True(t, hasHold(t, s.Client, added))
	})
}
