package projection_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// A pause holds up the first goroutine that comes to it, until the test lets it go on.
type pause struct {
	once             sync.Once
	reached, resumed chan struct{}
}

func newPause() *pause { return &pause{reached: make(chan struct{}), resumed: make(chan struct{})} }

// here reports whether this call was the one that was held up.
func (p *pause) here(t *testing.T) (wasHeld bool) {
	p.once.Do(func() {
		wasHeld = true
		close(p.reached)
	})
	if wasHeld {
		select {
		case <-p.resumed:
		case <-t.Context().Done():
		}
	}
	return wasHeld
}

// during runs act while that goroutine is held up.
func (p *pause) during(t *testing.T, act func()) {
	t.Helper()
	viewtest.Receive(t, p.reached)
	act()
	close(p.resumed)
}

// A guardedUpdater fails each Update that its guard fails.
type guardedUpdater struct {
	checkpoint.Store
	guard func() error
}

func (g guardedUpdater) Update(ctx context.Context, name string, change func(*checkpoint.Record) error) (checkpoint.Record, error) {
	if err := g.guard(); err != nil {
		return checkpoint.Record{}, err
	}
	return g.Store.Update(ctx, name, change)
}

func TestATopicThatComesBackAfterItsRetirementHasFailedIsSaved(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		ctx, topic := testbroker.Context(t), prefix+"a"
		s.CreateTopic(t, topic, 0)
		s.Send(t, topic, testbroker.Messages{Count: 1})
		var tally viewtest.Tally
		opts := patternOptions(prefix+".*", tally.Handle)
		retiring := newPause()
		opts.SkipLost = skipUnknown
		opts.Store = guardedUpdater{opts.Store, func() error {
			if retiring.here(t) {
				return assert.AnError
			}
			return nil
		}}
		v := viewtest.CatchUp(t, s.Client, opts)

		s.Delete(t, topic)
		var last position.Set
		retiring.during(t, func() {
			s.CreateTopic(t, topic, 0)
			last = viewtest.Through(t, topic, s.Send(t, topic, testbroker.Messages{First: 1, Count: 2})...)
		})
		require.NoError(t, v.WaitForHead(ctx))
		v.Stop(t)
		assert.Equal(t, testbroker.Numbers(0, 3), tally.Numbers())
		assert.True(t, viewtest.Saved(t, opts.Store).Covers(last), "the checkpoint has the new topic's messages")
	})
}

func TestAMemberTakesATopicThatCameBackWhileItWasJudgingItsEnd(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		topic := prefix + "a"
		s.CreateTopic(t, topic, 0)
		s.Send(t, topic, testbroker.Messages{Count: 1})
		var tally viewtest.Tally
		opts := patternOptions(prefix+".*", tally.Handle)
		opts.Shared, opts.NoHold = true, true
		viewtest.CatchUp(t, s.Client, opts).Stop(t)
		s.Delete(t, topic)

		judging := newPause()
		opts.SkipLost = func(*reader.LostError) bool {
			judging.here(t)
			return true
		}
		store := &confirmCounter{Store: opts.Store}
		opts.Store = store
		v := viewtest.Start(t, s.Client, opts)
		judging.during(t, func() {
			s.CreateTopic(t, topic, 0)
			s.Send(t, topic, testbroker.Messages{First: 1, Count: 2})
			viewtest.Go(t, v.WaitForHead) // which has it compete for the topic
			viewtest.Await(t, "it has taken the new topic", func() bool { return store.confirmed.Load() > 0 })
		})
		viewtest.Await(t, "it has read the new topic", func() bool { return len(tally.Numbers()) >= 3 })
		require.NoError(t, v.WaitCaughtUp(testbroker.Context(t)))
		v.Stop(t)
		assert.Equal(t, testbroker.Numbers(0, 3), tally.Numbers())
	})
}

// A confirmCounter counts the saves that only ask about a claim. That is the last step of taking a share.
type confirmCounter struct {
	checkpoint.Store
	confirmed atomic.Int32
}

func (c *confirmCounter) Save(ctx context.Context, name string, tokens checkpoint.Tokens, set position.Set) error {
	err := c.Store.Save(ctx, name, tokens, set)
	if mark.Set(set).Len() == 0 {
		c.confirmed.Add(1)
	}
	return err
}

func TestASharedViewIsNotCaughtUpOnACheckpointFromAnotherCluster(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		ctx, topic := testbroker.Context(t), s.Topic(t)
		last := s.Send(t, topic, testbroker.Messages{Count: 2})[1]
		opts := viewtest.Options(topic, new(viewtest.Tally).Handle)
		opts.Shared, opts.NoHold = true, true
		foreign := mark.Progress{Partition: layout.Of(topic), Through: mark.NewID(last.LedgerID()+1_000_000, 5, mark.Whole, -1)}
		view := checkpoint.View{Name: opts.Name, Topics: opts.Topics}
		require.NoError(t, opts.Store.Rewind(ctx, view, position.Set(mark.NewSet(foreign))))

		assert.ErrorIs(t, viewtest.Start(t, s.Client, opts).WaitCaughtUp(ctx), reader.ErrBadTarget)
	})
}

func TestADeletedTopicIsReadWhenItComesBackThoughTheOthersAreTerminated(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		ended, deleted := prefix+"ended", prefix+"deleted"
		for i, topic := range []string{ended, deleted} {
			s.CreateTopic(t, topic, 0)
			s.Send(t, topic, testbroker.Messages{First: i, Count: 1})
		}
		var tally viewtest.Tally
		opts := viewtest.Options(ended, tally.Handle)
		opts.Topics, opts.NoHold = []string{ended, deleted}, true
		opts.SkipLost = func(*reader.LostError) bool { return true }
		viewtest.CatchUp(t, s.Client, opts).Stop(t)
		s.Terminate(t, ended)
		s.Delete(t, deleted)
		v := viewtest.CatchUp(t, s.Client, opts)
		viewtest.Await(t, "it has seen the end", func() bool { return v.Status().Partitions[1].Terminated })

		s.CreateTopic(t, deleted, 0)
		s.Send(t, deleted, testbroker.Messages{First: 2, Count: 1})
		viewtest.Await(t, "it has read the new topic", func() bool { return len(tally.Numbers()) == 3 })
		v.Stop(t)
	})
}

func TestANewViewWithAnUntilReadsATopicThatCameAsItOpened(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		s.CreateTopic(t, prefix+"a", 0)
		s.Send(t, prefix+"a", testbroker.Messages{Count: 1})
		var tally viewtest.Tally
		opts := patternOptions(prefix+".*", tally.Handle)
		end := time.Now().Add(3 * time.Second)
		opts.Hold, opts.Until = true, seek.Time(end)
		holding := newPause() // it has listed its topics by then, and has no checkpoint yet
		s.Proxy.Filter(func(frame testbroker.Frame) bool {
			if frame.Command == testbroker.CommandSubscribe && strings.Contains(frame.Subscription(), "hold") {
				holding.here(t)
			}
			return true
		})
		v := viewtest.Start(t, s.Client, opts)
		holding.during(t, func() {
			s.CreateTopic(t, prefix+"b", 0)
			s.Send(t, prefix+"b", testbroker.Messages{First: 1, Count: 1})
			if !time.Now().Before(end) {
				t.Skip("the broker was too slow to take a message within the range")
			}
			viewtest.Await(t, "the end has passed", func() bool { return time.Since(end) > time.Second })
		})
		require.NoError(t, v.Result(t))
		assert.Equal(t, testbroker.Numbers(0, 2), tally.Sorted())
		assert.True(t, hasHold(t, s.Client, prefix+"b"))
	})
}

func TestASharedViewKnowsThatATopicWhichItFoundWasCreatedAgain(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		if s.Real == nil {
			t.Skip("only a real broker has an admin API")
		}
		ctx, topic := testbroker.Context(t), prefix+"a"
		opts := patternOptions(prefix+".*", new(viewtest.Tally).Handle)
		opts.Shared, opts.NoHold, opts.Reader.Admin = true, true, s.Real.Admin
		v := viewtest.CatchUp(t, s.Client, opts)
		s.CreateTopic(t, topic, 0)
		require.NoError(t, v.WaitForID(ctx, topic, s.Send(t, topic, testbroker.Messages{Count: 1})[0]))
		v.Stop(t)

		s.Delete(t, topic)
		s.CreateTopic(t, topic, 0)
		s.Send(t, topic, testbroker.Messages{First: 1, Count: 1})
		var lost *reader.LostError
		require.ErrorAs(t, viewtest.Start(t, s.Client, opts).Result(t), &lost)
		assert.True(t, lost.Lost, lost)
	})
}
