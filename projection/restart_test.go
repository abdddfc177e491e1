package projection_test

import (
	"context"
	"database/sql"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/checkpoint/sqlstore"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// A hiccupStore fails its first Begin, after it has called meanwhile.
type hiccupStore struct {
	*sqlstore.Store
	meanwhile func()
	over      atomic.Bool
}

func (s *hiccupStore) Begin(ctx context.Context) (*sql.Tx, error) {
	if !s.over.Swap(true) {
		s.meanwhile()
		return nil, errBroken
	}
	return s.Store.Begin(ctx)
}

// hiccup holds the first Begin until resume is closed, and then fails it.
func (f *fixture) hiccup() (reached, resume chan struct{}) {
	reached, resume = make(chan struct{}), make(chan struct{})
	f.opts.Store = &hiccupStore{Store: f.opts.Store.(*sqlstore.Store), meanwhile: func() {
		close(reached)
		select {
		case <-resume:
		case <-f.ctx.Done():
		}
	}}
	return reached, resume
}

func TestAReplacedOwnerDoesNotTakeTheViewBackAfterAFailure(t *testing.T) {
	f := setUp(t, 0)
	f.send(10)
	f.inSQLite()
	store := f.opts.Store
	reached, resume := f.hiccup()
	old := f.start()
	viewtest.Receive(t, reached)
	f.opts.Store = store
	successor := f.catchUp()
	close(resume)
	viewtest.Await(t, "the old owner has acted", func() bool {
		s := old.Status()
		return !s.Running || s.Err == nil && s.Partitions[0].Owned && !s.Partitions[0].Saved.IsZero()
	})
	f.send(10)
	viewtest.Await(t, "one owner has stopped", func() bool { return !old.Status().Running || !successor.Status().Running })
	require.NoError(t, successor.Status().Err)
	assert.ErrorIs(t, old.Result(t), checkpoint.ErrFenced)
}

func TestACheckpointDeletedDuringARunIsNoFreshStart(t *testing.T) {
	f := setUp(t, 0)
	f.send(10)
	rows := f.inSQLite()
	f.catchUp().Stop(t)
	f.send(1)
	reached, resume := f.hiccup()
	v := f.start()
	viewtest.Receive(t, reached)
	require.NoError(t, f.opts.Store.Delete(f.ctx, viewtest.Name))
	close(resume)
	assert.Error(t, v.WaitFor(f.ctx, f.through(10)))
	assert.Equal(t, testbroker.Numbers(0, 10), rows())
}

func TestUntilStaysWhereItWasWhenTheRunStartsAgain(t *testing.T) {
	for name, until := range map[string]func(topic string) seek.Target{
		"latest": func(string) seek.Target { return seek.Latest() },
		"latest for the topic": func(topic string) seek.Target {
			return seek.PerPartition(map[string]seek.Target{topic: seek.Latest()}, seek.Target{})
		},
		"latest for the others": func(string) seek.Target { return seek.PerPartition(nil, seek.Latest()) },
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, 0)
			f.send(10)
			rows := f.inSQLite()
			reached, resume := f.hiccup()
			f.opts.Until = until(f.topic)
			v := f.start()
			viewtest.Receive(t, reached)
			f.send(10)
			close(resume)
			require.NoError(t, v.Result(t))
			assert.Equal(t, testbroker.Numbers(0, 10), rows())
		})
	}
}

func TestAnUntilWithNothingBeforeItEndsTheRun(t *testing.T) {
	f := setUp(t, 2)
	f.opts.Until = seek.Latest()
	require.NoError(t, f.start().Result(t), "the topic is empty")
	f.send(20)
	require.NoError(t, f.start().Result(t))
	f.opts.Until = seek.Last(3)
	require.NoError(t, f.start().Result(t), "the checkpoint is past it")
	f.opts.Store, f.opts.From, f.opts.Until = checkpoint.NewMemory(), seek.Latest(), seek.Latest()
	require.NoError(t, f.start().Result(t))
	assert.Equal(t, testbroker.Numbers(0, 20), f.tally.Sorted())
}

func TestPinningUntilReportsNoGap(t *testing.T) {
	f := setUp(t, 2)
	f.send(40)
	first := testbroker.Partition(f.topic, 0)
	f.RollLedger(t, first)
	f.send(40)
	f.Trim(t, first, f.sent[38])
	f.opts.Until = seek.PerPartition(map[string]seek.Target{first: seek.Time(time.Now().Add(-time.Hour))}, seek.Latest())
	f.opts.Reader.OnGap = func(g reader.Gap) { t.Errorf("a gap: %v", g) }
	assert.NoError(t, f.start().Result(t))
}
