package checkpoint_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
)

const (
	p0 = topic + "-partition-0"
	p1 = topic + "-partition-1"
	p2 = topic + "-partition-2"
)

var errDown = errors.New("the store is down")

// at gives the entry reached in each partition.
type at map[string]int64

func (a at) set() position.Set {
	var parts []mark.Progress
	for name, entry := range a {
		partition := layout.Of(name)
		parts = append(parts, mark.Progress{Partition: partition, Through: mark.NewID(7, entry, mark.Whole, partition.Index())})
	}
	return position.Set(mark.NewSet(parts...))
}

func entriesOf(set position.Set) at {
	entries := at{}
	for part := range mark.Set(set).All() {
		entries[part.Partition.String()] = part.Through.Entry()
	}
	return entries
}

// A spy is a store in memory that lets a test act in the middle of the next call.
type spy struct {
	checkpoint.Store
	saves                 []checkpoint.Tokens
	loads                 atomic.Int32
	beforeSave, afterSave func()
	afterLoad             func()
	// loadErr comes in place of a load, and updateErr after an update that has taken effect.
	loadErr, updateErr error
}

func once(hook *func()) {
	if act := *hook; act != nil {
		*hook = nil
		act()
	}
}

func (s *spy) Save(ctx context.Context, name string, tokens checkpoint.Tokens, set position.Set) error {
	s.saves = append(s.saves, tokens)
	once(&s.beforeSave)
	defer once(&s.afterSave)
	return s.Store.Save(ctx, name, tokens, set)
}

func (s *spy) Load(ctx context.Context, name string) (checkpoint.Record, error) {
	s.loads.Add(1)
	if s.loadErr != nil {
		return checkpoint.Record{}, s.loadErr
	}
	defer once(&s.afterLoad)
	return s.Store.Load(ctx, name)
}

func (s *spy) Update(ctx context.Context, name string, change func(*checkpoint.Record) error) (checkpoint.Record, error) {
	r, err := s.Store.Update(ctx, name, change)
	return r, errors.Join(err, s.updateErr)
}

// A tracked has a Tracker that owns p0 and p1, both saved at entry 5.
type tracked struct {
	*checkpoint.Tracker
	t     *testing.T
	ctx   context.Context
	store *spy
}

func track(t *testing.T) tracked {
	store := &spy{Store: checkpoint.NewMemory()}
	f := tracked{checkpoint.NewTracker(store, view), t, t.Context(), store}
	_, err := f.Claim(f.ctx, []string{p0, p1}, at{p0: 5, p1: 5}.set())
	require.NoError(t, err)
	return f
}

// rival is another process that has claimed the partitions.
func (f tracked) rival(partitions ...string) *checkpoint.Tracker {
	rival := checkpoint.NewTracker(f.store.Store, view)
	_, err := rival.Claim(f.ctx, partitions, position.Set{})
	require.NoError(f.t, err)
	return rival
}

func (f tracked) stored() at {
	r, err := f.store.Store.Load(f.ctx, view.Name)
	require.NoError(f.t, err)
	return entriesOf(r.Set)
}

func (f tracked) requireSaved(want at) {
	f.t.Helper()
	require.Equal(f.t, want, f.stored())
	require.Equal(f.t, want, entriesOf(f.Saved()))
}

func (f tracked) requireFenced(err error, partitions ...string) {
	f.t.Helper()
	var fenced *checkpoint.FencedError
	require.ErrorAs(f.t, err, &fenced)
	require.Equal(f.t, partitions, fenced.Partitions)
}

func gone(reached at) checkpoint.End { return checkpoint.End{Reached: reached.set()} }

func TestOnlyWhatIsOwnedAndHasMovedIsSaved(t *testing.T) {
	f := track(t)
	require.NoError(t, f.Save(f.ctx, at{p0: 5, p1: 4, p2: 9}.set()))
	assert.Empty(t, f.store.saves)

	watermark := at{p0: 5, p1: 6, p2: 9}.set()
	assert.Equal(t, at{p1: 6}, entriesOf(f.Unsaved(watermark)))
	require.NoError(t, f.Save(f.ctx, watermark))
	require.Len(t, f.store.saves, 1)
	assert.Len(t, f.store.saves[0], 1, "only the token that is needed")
	f.requireSaved(at{p0: 5, p1: 6})
}

func TestALaterClaimAddsToWhatIsOwned(t *testing.T) {
	f := track(t)
	require.NoError(t, f.rival(p2).Save(f.ctx, at{p2: 3}.set()))
	resumed, err := f.Claim(f.ctx, []string{p2}, position.Set{})
	require.NoError(t, err)
	assert.Equal(t, at{p0: 5, p1: 5, p2: 3}, entriesOf(resumed))
	assert.Equal(t, []string{p0, p1, p2}, f.Owned())
	assert.True(t, f.Owns(topic), "a plain topic is its partition 0")
	require.NoError(t, f.Save(f.ctx, at{p0: 6, p2: 4}.set()))
	f.requireSaved(at{p0: 6, p1: 5, p2: 4})
}

func TestALostPartitionDoesNotHoldBackTheOthers(t *testing.T) {
	f := track(t)
	f.rival(p1)
	f.requireFenced(f.Save(f.ctx, at{p0: 6, p1: 6}.set()), p1)
	f.requireSaved(at{p0: 6, p1: 5})
	f.requireFenced(f.Confirm(f.ctx), p1)
	f.Release(p1)
	assert.NoError(t, f.Confirm(f.ctx))
}

func TestOnlyAnotherWritersClaimIsAContest(t *testing.T) {
	f := track(t)
	f.Release(p0, p1)
	f.rival(p1)
	_, err := f.Load(f.ctx)
	require.NoError(t, err)
	for partition, want := range map[string]bool{p0: false, p1: true, p2: false} {
		contested, err := f.Contested(f.ctx, []string{partition})
		require.NoError(t, err)
		assert.Equal(t, want, contested, partition)
	}
}

func TestRetiring(t *testing.T) {
	for name, c := range map[string]struct {
		end   checkpoint.End
		want  at
		owned []string
	}{
		"one that is gone leaves":           {gone(at{p1: 8}), at{p0: 5}, []string{p0}},
		"one that is saved further is back": {gone(at{p1: 4}), at{p0: 5, p1: 5}, []string{p0}},
		"one that may return moves up":      {checkpoint.End{Reached: at{p1: 8}.set(), MayReturn: true}, at{p0: 5, p1: 8}, []string{p0, p1}},
		"and never back":                    {checkpoint.End{Reached: at{p1: 4}.set(), MayReturn: true}, at{p0: 5, p1: 5}, []string{p0, p1}},
	} {
		t.Run(name, func(t *testing.T) {
			f := track(t)
			for range 2 {
				require.NoError(t, f.Retire(f.ctx, c.end))
				f.requireSaved(c.want)
				assert.Equal(t, c.owned, f.Owned())
				assert.NoError(t, f.Confirm(f.ctx))
			}

			f = track(t)
			require.NoError(t, checkpoint.NewTracker(f.store, view).Retire(f.ctx, c.end), "it needs no claim")
			assert.Equal(t, c.want, f.stored())
		})
	}
}

func TestAReplacedOwnerRetiresAndRewindsNothing(t *testing.T) {
	f := track(t)
	f.rival(p1)
	f.requireFenced(f.Rewind(f.ctx, position.Set{}), p1)
	f.requireFenced(f.Retire(f.ctx, checkpoint.End{Reached: at{p1: 8}.set(), MayReturn: true}), p1)
	for range 2 {
		f.requireFenced(f.Retire(f.ctx, gone(at{p1: 8})), p1)
	}
	f.requireSaved(at{p0: 5, p1: 5})

	rebuilt := view
	rebuilt.Definition = "4"
	require.NoError(t, f.store.Rewind(f.ctx, rebuilt, at{p2: 1}.set()))
	assert.ErrorIs(t, f.Retire(f.ctx, gone(at{p2: 8})), checkpoint.ErrMismatch)
	require.NoError(t, f.store.Delete(f.ctx, view.Name))
	assert.ErrorIs(t, f.Rewind(f.ctx, position.Set{}), checkpoint.ErrFenced)
}

func TestRewindGoesBackAndEndsEveryClaim(t *testing.T) {
	f := track(t)
	rival := f.rival(p2)
	require.NoError(t, f.Rewind(f.ctx, at{p0: 2}.set()))
	f.requireSaved(at{p0: 2})
	assert.Empty(t, f.Owned())
	f.requireFenced(rival.Confirm(f.ctx), p2)
}

func TestARetirementInDoubtFencesNothingAndCanBeRepeated(t *testing.T) {
	f := track(t)
	f.store.updateErr = errDown
	require.ErrorIs(t, f.Retire(f.ctx, gone(at{p1: 5})), errDown)
	assert.NoError(t, f.Confirm(f.ctx))
	f.store.updateErr = nil
	require.NoError(t, f.Retire(f.ctx, gone(at{p1: 5})))
	f.requireSaved(at{p0: 5})
}

func TestARetirementBesideAnotherCallIsNeitherUndoneNorALostClaim(t *testing.T) {
	save := func(f tracked) error { return f.Save(f.ctx, at{p0: 6, p1: 6}.set()) }
	for name, c := range map[string]struct {
		hook func(*spy) *func()
		call func(tracked) error
		want at
	}{
		"before a save":         {func(s *spy) *func() { return &s.beforeSave }, save, at{p0: 6}},
		"after a save":          {func(s *spy) *func() { return &s.afterSave }, save, at{p0: 6}},
		"before a confirmation": {func(s *spy) *func() { return &s.beforeSave }, func(f tracked) error { return f.Confirm(f.ctx) }, at{p0: 5}},
		"after a load": {func(s *spy) *func() { return &s.afterLoad }, func(f tracked) error {
			_, err := f.Load(f.ctx)
			return err
		}, at{p0: 5}},
	} {
		t.Run(name, func(t *testing.T) {
			f := track(t)
			*c.hook(f.store) = func() { require.NoError(t, f.Retire(f.ctx, gone(at{p1: 6}))) }
			require.NoError(t, c.call(f))
			f.requireSaved(c.want)
		})
	}
}

func TestLoadShowsOthersProgressAndKeepsOurOwn(t *testing.T) {
	f := track(t)
	require.NoError(t, f.rival(p2).Save(f.ctx, at{p2: 3}.set()))
	f.store.afterLoad = func() { require.NoError(t, f.Save(f.ctx, at{p0: 6}.set())) }
	_, err := f.Load(f.ctx)
	require.NoError(t, err)
	f.requireSaved(at{p0: 6, p1: 5, p2: 3})

	require.NoError(t, f.store.Rewind(f.ctx, view, at{p0: 1}.set()))
	_, err = f.Load(f.ctx)
	require.NoError(t, err)
	f.requireSaved(at{p0: 1})

	rebuilt := view
	rebuilt.Definition = "4"
	require.NoError(t, f.store.Rewind(f.ctx, rebuilt, at{p0: 9}.set()))
	_, err = f.Load(f.ctx)
	assert.ErrorIs(t, err, checkpoint.ErrMismatch)
	assert.Zero(t, f.Saved().Len())
	record, err := checkpoint.NewTracker(f.store, checkpoint.View{Name: view.Name}).Load(f.ctx)
	require.NoError(t, err, "a name alone accepts any record")
	assert.Equal(t, "4", record.Definition)
}

// await watches until want is saved, or the store fails.
func (f tracked) await(ctx context.Context, want position.Set) error {
	return f.Watch(ctx, func(_ checkpoint.Record, err error) (bool, error) {
		if errors.Is(err, checkpoint.ErrNotFound) {
			return false, nil
		}
		return f.Saved().Covers(want), err
	})
}

func TestWaitersShareTheirLoadsUntilAnotherProcessHasSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := track(t)
		require.NoError(t, f.store.Delete(f.ctx, view.Name))
		var waiters sync.WaitGroup
		var done atomic.Int32
		for range 50 {
			waiters.Go(func() {
				assert.NoError(t, f.await(f.ctx, at{p2: 3}.set()))
				done.Add(1)
			})
		}
		time.Sleep(time.Second)
		assert.LessOrEqual(t, f.store.loads.Load(), int32(11))
		assert.Zero(t, done.Load())

		require.NoError(t, f.rival(p2).Save(f.ctx, at{p2: 3}.set()))
		time.Sleep(250 * time.Millisecond)
		assert.EqualValues(t, 50, done.Load())
		waiters.Wait()
	})
}

func TestAWaitEndsWithItsContextOrAFailedLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := track(t)
		brief, cancel := context.WithTimeout(f.ctx, time.Second)
		defer cancel()
		assert.ErrorIs(t, f.await(brief, at{p2: 3}.set()), context.DeadlineExceeded)
		f.store.loadErr = errDown
		assert.ErrorIs(t, f.await(f.ctx, at{p2: 3}.set()), errDown)
	})
}

// A plainTx saves at once.
type plainTx struct {
	checkpoint.Tx
	store     checkpoint.Store
	commitErr error
}

func (tx plainTx) Store() checkpoint.Store        { return tx.store }
func (tx plainTx) Commit(context.Context) error   { return tx.commitErr }
func (tx plainTx) Rollback(context.Context) error { return nil }

func (f tracked) begin(set at, commitErr error) checkpoint.Tx {
	begin := func(context.Context) (checkpoint.Tx, error) {
		return plainTx{store: f.store.Store, commitErr: commitErr}, nil
	}
	tx, err := f.Begin(f.ctx, &checkpoint.TxHandler{Store: f.store, Begin: begin}, set.set())
	assert.NoError(f.t, err)
	return tx
}

func TestATransactionCountsAsSavedOnceItHasCommitted(t *testing.T) {
	f := track(t)
	require.NoError(t, f.begin(at{p0: 6}, nil).Commit(f.ctx))
	f.requireSaved(at{p0: 6, p1: 5})
	require.ErrorIs(t, f.begin(at{p0: 7}, errDown).Commit(f.ctx), errDown)
	assert.Equal(t, at{p0: 6, p1: 5}, entriesOf(f.Saved()))
	f.requireFenced(f.begin(at{p2: 1}, nil).Commit(f.ctx), p2)
}

func TestASaveAndATransactionOfOnePartitionNeverOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := track(t)
		tx := f.begin(at{p0: 9}, nil)
		require.NoError(t, f.Save(f.ctx, at{p0: 6, p1: 6}.set()))
		f.requireSaved(at{p0: 5, p1: 6})
		require.NoError(t, tx.Rollback(f.ctx))

		begun := make(chan checkpoint.Tx, 1)
		f.store.beforeSave = func() {
			f.begin(at{p1: 9}, nil)
			go func() { begun <- f.begin(at{p0: 9}, nil) }()
			synctest.Wait()
			assert.Empty(t, begun)
		}
		require.NoError(t, f.Save(f.ctx, at{p0: 6}.set()))
		require.NoError(t, (<-begun).Commit(f.ctx))
		f.requireSaved(at{p0: 9, p1: 6})
	})
}
