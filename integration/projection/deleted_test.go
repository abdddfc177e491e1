package projection_test

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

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

func patternOptions(pattern string, handle func(context.Context, reader.Message) error) projection.Options {
	opts := viewtest.Options("", handle)
	opts.Topics, opts.Pattern = nil, pattern
	return opts
}

// skipUnknown is a SkipLost for a view that was away when a topic went, so that nothing shows whether it had more.
func skipUnknown(gap *reader.LostError) bool { return !gap.Lost }

// A slowStore holds up each Update from when it is armed until it is released.
type slowStore struct {
	checkpoint.Store
	armed   atomic.Bool
	held    atomic.Int32
	release chan struct{}
}

func (s *slowStore) Update(ctx context.Context, name string, change func(*checkpoint.Record) error) (checkpoint.Record, error) {
	if s.armed.Load() {
		s.held.Add(1)
		<-s.release
	}
	return s.Store.Update(ctx, name, change)
}

func TestALateDropSparesWhatAnotherProcessHasSavedSince(t *testing.T) {
	for name, next := range map[string]string{"created again": "a", "a newcomer": "b"} {
		t.Run(name, func(t *testing.T) {
			scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
				s.CreateTopic(t, prefix+"a", 0)
				busy, gap := make(chan struct{}), make(chan struct{})
				var tally viewtest.Tally
				opts := patternOptions(prefix+".*", func(ctx context.Context, m reader.Message) error {
					if testbroker.Number(m) == 0 {
						close(busy)
						<-gap // so it is done only once its topic is gone
					}
					return tally.Handle(ctx, m)
				})
				store := &slowStore{Store: opts.Store, release: make(chan struct{})}
				release, told := sync.OnceFunc(func() { close(store.release) }), sync.OnceFunc(func() { close(gap) })
				defer release()
				defer told()
				opts.Store, opts.Shared, opts.Reader.OnGap = store, true, func(reader.Gap) { told() }
				view := viewtest.CatchUp(t, s.Client, opts)
				s.Send(t, prefix+"a", testbroker.Messages{Count: 1})
				viewtest.Receive(t, busy)
				store.armed.Store(true)
				s.Delete(t, prefix+"a")
				viewtest.Await(t, "its drop waits for the store", func() bool { return store.held.Load() > 0 })
				s.Proxy.Down() // which frees its share

				// The other process skips no lost message, so the last message must have been saved.
				s.CreateTopic(t, prefix+next, 0)
				s.Send(t, prefix+next, testbroker.Messages{First: 1, Count: 3})
				opts.Store, opts.SkipLost = store.Store, skipUnknown
				viewtest.CatchUp(t, s.NewClient(t, s.Broker.ClientOptions()), opts).Stop(t)

				s.Proxy.Up()
				release()
				last := s.Send(t, prefix+next, testbroker.Messages{First: 4, Count: 1})[0]
				require.NoError(t, view.WaitForID(testbroker.Context(t), prefix+next, last))
				assert.Equal(t, testbroker.Numbers(0, 5), tally.Sorted())
			})
		})
	}
}

func TestADeletedPartitionOfATopicThatRemainsIsReported(t *testing.T) {
	scenario.RunRealDirect(t, testbroker.Shared, func(t *testing.T, s *scenario.Stage) {
		for _, shared := range []bool{false, true} {
			topic := s.PartitionedTopic(t, 2)
			s.Send(t, topic, testbroker.Messages{Count: 4})
			var gaps atomic.Int32
			opts := patternOptions(topic+".*", new(viewtest.Tally).Handle)
			opts.Shared, opts.Reader.OnGap = shared, func(reader.Gap) { gaps.Add(1) }
			viewtest.CatchUp(t, s.Client, opts).Stop(t)
			s.Send(t, topic, testbroker.Messages{First: 4, Count: 4})
			s.Real.REST(t, http.MethodDelete, testbroker.Partition(topic, 1)+"?force=true", nil, nil)
			require.ErrorAs(t, viewtest.Start(t, s.Client, opts).Result(t), new(*reader.LostError))
			opts.SkipLost = skipUnknown
			viewtest.CatchUp(t, s.Client, opts).Stop(t)
			assert.Positive(t, gaps.Load())
		}
	})
}

// A foreignStore knows only what the Store interface documents.
type foreignStore struct{ checkpoint.Store }

func (f foreignStore) Claim(ctx context.Context, v checkpoint.View, partitions []string, start position.Set) (checkpoint.Record, checkpoint.Tokens, error) {
	return f.Store.Claim(ctx, checkpoint.View{Name: v.Name, Topics: v.Topics, Pattern: v.Pattern, Definition: v.Definition}, partitions, start)
}

func TestADeletedTopicLeavesAStoreOfTheUsersOwn(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		s.CreateTopic(t, prefix+"a", 0)
		s.Send(t, prefix+"a", testbroker.Messages{Count: 1})
		opts := patternOptions(prefix+".*", new(viewtest.Tally).Handle)
		opts.Store, opts.SkipLost = foreignStore{opts.Store}, skipUnknown
		viewtest.CatchUp(t, s.Client, opts).Stop(t)
		s.Delete(t, prefix+"a")
		viewtest.CatchUp(t, s.Client, opts).Stop(t)
		assert.Empty(t, savedTopics(t, opts.Store))
	})
}

func TestADeletedTopicStaysInTheCheckpointUntilItsMessagesAreFlushed(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		topic := prefix + "a"
		s.CreateTopic(t, topic, 0)
		var tally viewtest.Tally
		var sinkIsDown atomic.Bool
		var refused atomic.Int32
		opts := patternOptions(prefix+".*", tally.Handle)
		opts.Flush = func(context.Context) error {
			if sinkIsDown.Load() {
				refused.Add(1)
				return assert.AnError
			}
			return nil
		}
		gone := make(chan struct{})
		opts.Reader.OnGap = func(reader.Gap) { close(gone) }
		opts.SkipLost = skipUnknown // the topic goes before the reader has seen that the message was its last
		v := viewtest.CatchUp(t, s.Client, opts)
		sinkIsDown.Store(true)
		s.Send(t, topic, testbroker.Messages{Count: 1})
		viewtest.Await(t, "it is buffered", func() bool { return len(tally.Numbers()) == 1 })
		s.Delete(t, topic)
		viewtest.Receive(t, gone)
		before := refused.Load()
		viewtest.Await(t, "Flush has failed again and again", func() bool { return refused.Load() >= before+3 })
		require.Equal(t, []string{topic}, savedTopics(t, opts.Store))

		sinkIsDown.Store(false)
		viewtest.Await(t, "it has left the checkpoint", func() bool {
			require.True(t, v.Status().Running, v.Status().Err)
			return len(savedTopics(t, opts.Store)) == 0
		})
		v.Stop(t)
	})
}

func TestAStandbyTellsOfADeletedTopicWhoseOwnerDoesNot(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		topic := prefix + "a"
		s.CreateTopic(t, topic, 0)
		s.Send(t, topic, testbroker.Messages{Count: 2})
		owner := viewtest.IdleOwner(t, s.Broker.Client(t), topic)
		opts := patternOptions(prefix+".*", new(viewtest.Tally).Handle)
		opts.Shared = true
		v := viewtest.Start(t, s.Client, opts)
		viewtest.Await(t, "it has seen the head", func() bool {
			partitions := v.Status().Partitions
			return len(partitions) == 1 && !partitions[0].Head.IsZero()
		})

		s.Delete(t, topic)
		owner.Close()
		require.ErrorIs(t, v.WaitCaughtUp(testbroker.Context(t)), projection.ErrStopped, "the view must not be called caught up")
		var lost *reader.LostError
		require.ErrorAs(t, v.Result(t), &lost)
		assert.True(t, lost.Lost)
	})
}

func TestAPatternsTopicThatGoesDuringAnOutageStopsTheView(t *testing.T) {
	t.Parallel()
	for name, shared := range map[string]bool{"alone": false, "shared": true} {
		t.Run(name, func(t *testing.T) {
			scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
				s.CreateTopic(t, prefix+"a", 0)
				s.Send(t, prefix+"a", testbroker.Messages{Count: 1})
				opts := patternOptions(prefix+".*", new(viewtest.Tally).Handle)
				opts.Shared = shared
				v := viewtest.CatchUp(t, s.Client, opts)
				s.Proxy.Down()
				viewtest.Await(t, "the view is cut off", func() bool { return v.Status().Err != nil })
				s.Send(t, prefix+"a", testbroker.Messages{First: 1, Count: 1})
				s.Delete(t, prefix+"a")
				s.Proxy.Up()
				assert.ErrorAs(t, v.Result(t), new(*reader.LostError))
			})
		})
	}
}

func TestATopicThatIsDeletedRaisesNoGapInAnotherThatWasTrimmed(t *testing.T) {
	t.Parallel()
	for name, compacted := range map[string]bool{"log": false, "compacted": true} {
		t.Run(name, func(t *testing.T) {
			scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
				kept, deleted := prefix+"kept", prefix+"deleted"
				s.CreateTopic(t, kept, 0)
				s.CreateTopic(t, deleted, 0)
				last := s.Send(t, kept, testbroker.Messages{Count: 3})[2]
				s.Send(t, deleted, testbroker.Messages{First: 3, Count: 1})
				var tally viewtest.Tally
				opts := patternOptions(prefix+".*", tally.Handle)
				opts.Reader.ReadCompacted = compacted
				viewtest.CatchUp(t, s.Client, opts).Stop(t)

				s.Trim(t, kept, last)
				s.Delete(t, deleted)
				opts.SkipLost = func(gap *reader.LostError) bool { return gap.Deleted }
				viewtest.CatchUp(t, s.Client, opts).Stop(t)
				assert.Equal(t, testbroker.Numbers(0, 4), tally.Sorted())
			})
		})
	}
}
