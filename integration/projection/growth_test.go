package projection_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
)

// A claimCounter counts the partitions that are claimed.
type claimCounter struct {
	checkpoint.Store
	claimed atomic.Int32
}

func (c *claimCounter) Claim(ctx context.Context, view checkpoint.View, partitions []string, start position.Set) (checkpoint.Record, checkpoint.Tokens, error) {
	c.claimed.Add(int32(len(partitions)))
	return c.Store.Claim(ctx, view, partitions, start)
}

// countSubscribes counts the requests from now on to subscribe to the partitions whose names have a prefix.
func countSubscribes(s *scenario.Stage, prefix string) *atomic.Int32 {
	var count atomic.Int32
	s.Proxy.Filter(func(frame testbroker.Frame) bool {
		if frame.Command == testbroker.CommandSubscribe && strings.HasPrefix(frame.Topic(), prefix) {
			count.Add(1)
		}
		return true
	})
	return &count
}

// inEachMode runs a scenario on a view that is alone, one that holds, and one that is Shared too.
func inEachMode(t *testing.T, run func(t *testing.T, s *scenario.Stage, prefix string, opts projection.Options)) {
	t.Parallel()
	for _, mode := range []string{"alone", "held", "shared"} {
		t.Run(mode, func(t *testing.T) {
			scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
				opts := patternOptions(prefix+".*", nil)
				opts.Hold = mode != "alone"
				opts.Shared = mode == "shared"
				run(t, s, prefix, opts)
			})
		})
	}
}

func TestTopicsComeAndGoWhileTheOthersReadOn(t *testing.T) {
	inEachMode(t, func(t *testing.T, s *scenario.Stage, prefix string, opts projection.Options) {
		const old, added = 3, 2
		ctx := testbroker.Context(t)
		sent := 0
		create := func(topic string) {
			s.CreateTopic(t, topic, 0)
			s.Send(t, topic, testbroker.Messages{First: sent, Count: 1})
			sent++
		}
		for i := range old {
			create(fmt.Sprint(prefix, "old", i))
		}
		var tally viewtest.Tally
		store := &claimCounter{Store: opts.Store}
		opts.Store, opts.Handle, opts.SaveInterval = store, tally.Handle, 50*time.Millisecond
		v := viewtest.CatchUp(t, s.Client, opts)
		subscribes := countSubscribes(s, prefix+"old")
		claimedAtStart := store.claimed.Load()

		for i := range added {
			topic := fmt.Sprint(prefix, "new", i)
			create(topic)
			require.NoError(t, v.WaitForHead(ctx))
			assert.Equal(t, opts.Hold, hasHold(t, s.Client, topic))
		}
		assert.EqualValues(t, added, store.claimed.Load()-claimedAtStart, "partitions claimed as topics came")
		assert.Zero(t, subscribes.Swap(0), "subscriptions to the old topics as others came")

		// The same name comes and goes twice, so that a claim or a hold that was left over would show.
		deleted := prefix + "new0"
		for range 2 {
			viewtest.Await(t, "it is in the checkpoint", func() bool { return slices.Contains(savedTopics(t, store), deleted) })
			require.NoError(t, v.WaitForHead(ctx))
			s.Delete(t, deleted)
			viewtest.Await(t, "it has left the checkpoint", func() bool {
				return !slices.Contains(savedTopics(t, store), deleted)
			})
			create(deleted)
			require.NoError(t, v.WaitForHead(ctx))
			assert.Equal(t, opts.Hold, hasHold(t, s.Client, deleted))
		}
		assert.EqualValues(t, added+2, store.claimed.Load()-claimedAtStart, "partitions claimed as topics went and came back")
		assert.Zero(t, subscribes.Load(), "subscriptions to the old topics as others went")
		v.Stop(t)
		assert.Equal(t, testbroker.Numbers(0, sent), tally.Sorted())
	})
}

func TestANewPartitionIsReadWhileAnotherIsStuck(t *testing.T) {
	inEachMode(t, func(t *testing.T, s *scenario.Stage, prefix string, opts projection.Options) {
		ctx, topic := testbroker.Context(t), prefix+"a"
		s.CreateTopic(t, topic, 1)
		s.Send(t, topic, testbroker.Messages{Count: 1})
		var tally viewtest.Tally
		stuck, release := make(chan struct{}), make(chan struct{})
		store := &claimCounter{Store: opts.Store}
		opts.Topics, opts.Pattern = []string{topic}, ""
		opts.Store, opts.Workers, opts.Order = store, 2, projection.ByPartition
		opts.Handle = func(ctx context.Context, m reader.Message) error {
			if testbroker.Number(m) == 0 {
				close(stuck)
				select {
				case <-release:
				case <-t.Context().Done():
				}
			}
			return tally.Handle(ctx, m)
		}
		v := viewtest.Start(t, s.Client, opts)
		viewtest.Receive(t, stuck)
		subscribes := countSubscribes(s, testbroker.Partition(topic, 0))

		s.GrowTopic(t, topic, 2)
		id := s.Send(t, testbroker.Partition(topic, 1), testbroker.Messages{First: 1, Count: 1})[0]
		require.NoError(t, v.WaitForID(ctx, testbroker.Partition(topic, 1), id))
		assert.EqualValues(t, 2, store.claimed.Load())
		assert.Zero(t, subscribes.Load())

		close(release)
		require.NoError(t, v.WaitForHead(ctx))
		v.Stop(t)
		assert.Equal(t, []int{1, 0}, tally.Numbers())
	})
}

func TestAMemberReadsOnWhileItTakesOverFromAnother(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		f := &feed{broker: s.Broker, topic: s.PartitionedTopic(t, 2)}
		leaving := viewtest.IdleOwner(t, s.Broker.Client(t), testbroker.Partition(f.topic, 0))
		var tally viewtest.Tally
		opts := viewtest.Options(f.topic, tally.Handle)
		store := &claimCounter{Store: opts.Store}
		opts.Store, opts.Shared, opts.Hold = store, true, true
		f.send(t, 4)
		v := viewtest.Start(t, s.Client, opts)
		viewtest.Await(t, "it has handled its share", func() bool { return len(tally.Numbers()) == 2 })
		subscribes := countSubscribes(s, testbroker.Partition(f.topic, 1))

		leaving.Close()
		require.NoError(t, v.WaitCaughtUp(testbroker.Context(t)))
		assert.EqualValues(t, 2, store.claimed.Load())
		assert.Zero(t, subscribes.Load())
		v.Stop(t)
		assert.Equal(t, testbroker.Numbers(0, 4), tally.Sorted())
	})
}

func TestAReplacedViewDoesNotClaimANewTopic(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		ctx := testbroker.Context(t)
		s.CreateTopic(t, prefix+"a", 0)
		opts := patternOptions(prefix+".*", new(viewtest.Tally).Handle)
		replaced := viewtest.CatchUp(t, s.Client, opts)
		record, err := opts.Store.Load(ctx, viewtest.Name)
		require.NoError(t, err)
		_, tokens, err := opts.Store.Claim(ctx, record.View, []string{prefix + "a", prefix + "b"}, position.Set{})
		require.NoError(t, err)

		s.CreateTopic(t, prefix+"b", 0)
		require.ErrorIs(t, replaced.Result(t), checkpoint.ErrFenced)
		assert.NoError(t, opts.Store.Save(ctx, viewtest.Name, tokens, position.Set{}), "the new owner's claim stands")
	})
}

// A slowClaimer holds up the first Claim after it is armed, until it is released.
type slowClaimer struct {
	checkpoint.Store
	armed         atomic.Bool
	held, release chan struct{}
}

func (c *slowClaimer) Claim(ctx context.Context, view checkpoint.View, partitions []string, start position.Set) (checkpoint.Record, checkpoint.Tokens, error) {
	if c.armed.Swap(false) {
		close(c.held)
		select {
		case <-c.release:
		case <-ctx.Done():
		}
	}
	return c.Store.Claim(ctx, view, partitions, start)
}

func TestANewPartitionRaisesNoGapInAnotherThatIsTrimmedMeanwhile(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		ctx, topic := testbroker.Context(t), s.PartitionedTopic(t, 1)
		first := testbroker.Partition(topic, 0)
		last := s.Send(t, first, testbroker.Messages{Count: 3})[2]
		var tally viewtest.Tally
		opts := viewtest.Options(topic, tally.Handle)
		store := &slowClaimer{Store: opts.Store, held: make(chan struct{}), release: make(chan struct{})}
		opts.Store, opts.NoHold = store, true
		v := viewtest.CatchUp(t, s.Client, opts)
		require.NoError(t, v.WaitForHead(ctx))

		store.armed.Store(true)
		s.GrowTopic(t, topic, 2)
		viewtest.Receive(t, store.held)
		s.Trim(t, first, last)
		s.Send(t, first, testbroker.Messages{First: 3, Count: 1})
		close(store.release)
		require.NoError(t, v.WaitForHead(ctx))
		v.Stop(t)
		assert.Equal(t, testbroker.Numbers(0, 4), tally.Sorted())
	})
}
