package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
)

// A Tracker is one process's part in a view's record. It keeps the tokens of the
// partitions that it has claimed, saves what has moved, retires partitions that
// have ended, and knows how far the whole view is saved.
//
// It is safe for concurrent use, and saves go on while it claims or retires other
// partitions. Partitions are given by full name.
type Tracker struct {
	store Store
	view  View

	// changing is held for a Claim, a Retire or a Rewind.
	changing turn
	watch    watch

	// mu is never held during a call of the store.
	mu    sync.Mutex
	known knowledge
	// saves and transactions are those that are under way.
	saves, transactions underWay
	// saveEnded is closed, and replaced, as each Save ends.
	saveEnded chan struct{}
}

// NewTracker returns a Tracker that owns nothing yet. It does not touch the store.
// A view with only a Name is for looking at whatever record has that name.
func NewTracker(store Store, view View) *Tracker {
	return &Tracker{
		store: store, view: view, changing: newTurn(), watch: watch{turn: newTurn()},
		known: knowledge{claims: map[layout.Name]claim{}},
		saves: underWay{}, transactions: underWay{}, saveEnded: make(chan struct{}),
	}
}

// Load returns the stored record, and brings Saved up to date with it. If the record
// is for other topics or another definition, it comes with ErrMismatch. After that
// error, as after ErrNotFound, nothing counts as saved.
func (t *Tracker) Load(ctx context.Context) (Record, error) {
	began := t.now()
	record, err := t.store.Load(ctx, t.view.Name)
	acceptsAny := len(t.view.Topics) == 0 && t.view.Pattern == ""
	if err == nil && !acceptsAny {
		err = record.Check(t.view)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case err == nil:
		t.known.learn(record, began)
	case errors.Is(err, ErrNotFound), errors.Is(err, ErrMismatch):
		t.known.learn(Record{}, began)
	}
	return record, while("loading", err)
}

func (t *Tracker) now() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.known.now()
}

// Claim adds partitions to those that t owns, as [Store.Claim] does, and returns the whole
// checkpoint. With no partitions it only makes or checks the record. After an error t
// does not own them, even if it did before.
func (t *Tracker) Claim(ctx context.Context, partitions []string, start position.Set) (position.Set, error) {
	if err := t.changing.take(ctx); err != nil {
		return position.Set{}, while("claiming", err)
	}
	defer t.changing.end()
	t.Release(partitions...)
	record, tokens, err := t.store.Claim(ctx, t.view, partitions, start)
	if err != nil {
		return position.Set{}, while("claiming", err)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.known.learn(record, t.known.now())
	t.known.own(tokens)
	return record.Set, nil
}

// Contested reports whether another writer has the claim of any of the partitions.
func (t *Tracker) Contested(ctx context.Context, partitions []string) (bool, error) {
	record, err := t.store.Load(ctx, t.view.Name)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, while("loading", err)
	}
	inForce := record.Tokens.byKey()

	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(layout.OfAll(partitions), func(partition layout.Name) bool {
		token := inForce[partition.Key()]
		return token != "" && token != t.known.claimOf(partition).token
	}), nil
}

// Release makes t stop saving and confirming the partitions. It does not touch the store.
func (t *Tracker) Release(partitions ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, partition := range partitions {
		t.known.release(layout.Of(partition))
	}
}

// Owns reports whether t has claimed the partition, and has not released or retired
// it since. Only the store knows whether another writer has taken it: see Confirm.
func (t *Tracker) Owns(partition string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.known.owns(layout.Of(partition))
}

// Owned lists the partitions that t owns, by topic and then by index.
func (t *Tracker) Owned() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return layout.Strings(t.known.owned())
}

// Confirm returns a *FencedError if t has lost any partition that it owns. It saves nothing.
func (t *Tracker) Confirm(ctx context.Context) error {
	t.mu.Lock()
	tokens := t.known.tokensOf(t.known.owned())
	t.mu.Unlock()
	if len(tokens) == 0 {
		return nil
	}
	err := t.store.Save(ctx, t.view.Name, tokens, position.Set{})
	return while("confirming the claim of", t.unlessGivenUp(err, tokens))
}

// Saved is the whole view's checkpoint, as far as t has written or read it.
func (t *Tracker) Saved() position.Set {
	t.mu.Lock()
	defer t.mu.Unlock()
	return position.Set(t.known.saved)
}

// Unsaved is what Save would store of set: the partitions that t owns, and that have moved.
func (t *Tracker) Unsaved(set position.Set) position.Set {
	t.mu.Lock()
	defer t.mu.Unlock()
	return position.Set(t.known.unsaved(mark.Set(set)))
}

// Save stores Unsaved(set), and does not call the store if that is empty. If t has lost
// some of those partitions, it saves the others and returns a *FencedError.
//
// It leaves out a partition that has a transaction open from [Tracker.Begin]. That will
// save it, and might fail if the partition's row changed under it.
func (t *Tracker) Save(ctx context.Context, set position.Set) error {
	moved := t.beginSave(mark.Set(set))
	defer t.endSave(moved)
	tokens, err := t.write(ctx, moved)
	var fenced *FencedError
	if errors.As(err, &fenced) {
		lost := map[layout.Name]bool{}
		for _, partition := range fenced.Partitions {
			lost[layout.Of(partition).Key()] = true
		}
		rest := moved.Filter(func(part mark.Progress) bool { return !lost[part.Partition.Key()] })
		_, restErr := t.write(ctx, rest)
		err = t.unlessGivenUp(err, tokens)
		if err == nil {
			err = restErr
		}
	}
	return while("saving", err)
}

// beginSave returns what a Save is to store of set.
func (t *Tracker) beginSave(set mark.Set) mark.Set {
	t.mu.Lock()
	defer t.mu.Unlock()
	moved := t.known.unsaved(set).Filter(func(part mark.Progress) bool { return !t.transactions.has(part.Partition) })
	t.saves.begin(moved)
	return moved
}

func (t *Tracker) endSave(moved mark.Set) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.saves.end(moved)
	close(t.saveEnded)
	t.saveEnded = make(chan struct{})
}

// write saves set with only the tokens that it needs, so that it contends with no other save. It returns them.
func (t *Tracker) write(ctx context.Context, set mark.Set) (Tokens, error) {
	if set.Len() == 0 {
		return nil, nil
	}
	tokens := t.tokensOf(set)
	if err := t.store.Save(ctx, t.view.Name, tokens, position.Set(set)); err != nil {
		return tokens, err
	}
	t.noteSaved(set, tokens)
	return tokens, nil
}

func (t *Tracker) tokensOf(set mark.Set) Tokens {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.known.tokensOf(set.Names())
}

func (t *Tracker) noteSaved(set mark.Set, used Tokens) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.known.noteSaved(set, used)
}

// unlessGivenUp takes out of a *FencedError the partitions that t itself has released, retired or
// claimed anew since it used these tokens. It returns nil if none is left, and other errors as they are.
func (t *Tracker) unlessGivenUp(err error, used Tokens) error {
	var fenced *FencedError
	if !errors.As(err, &fenced) {
		return err
	}
	byKey := used.byKey()

	t.mu.Lock()
	defer t.mu.Unlock()
	lost := slices.DeleteFunc(slices.Clone(fenced.Partitions), func(partition string) bool {
		return !t.known.stillOwns(layout.Of(partition), byKey)
	})
	switch len(lost) {
	case len(fenced.Partitions):
		return err
	case 0:
		return nil
	}
	return &FencedError{Name: fenced.Name, Partitions: lost}
}

// An End says that partitions no longer exist.
type End struct {
	// Reached has the partitions, each as far as it was processed, past any gap that was skipped.
	Reached position.Set
	// MayReturn says that the view names their topic, and waits for it to be created again.
	MayReturn bool
}

// Retire records the end of partitions, whose work must be durable. Those that may return
// stay in the checkpoint, at Reached. t stops owning the others, and they leave the checkpoint,
// unless that is beyond Reached: then another process has seen them come back.
//
// It needs no claim, and may be repeated. It returns a *FencedError, and changes
// nothing, if t owned one of the partitions and has lost it.
func (t *Tracker) Retire(ctx context.Context, ends ...End) error {
	var staying, leaving mark.Set
	for _, end := range ends {
		if end.MayReturn {
			staying = staying.Merge(mark.Set(end.Reached))
		} else {
			leaving = leaving.Merge(mark.Set(end.Reached))
		}
	}
	if staying.Len()+leaving.Len() == 0 {
		return nil
	}
	if err := t.changing.take(ctx); err != nil {
		return while("changing", err)
	}
	defer t.changing.end()

	t.mu.Lock()
	tokens := t.known.beginRetiring(staying.Names(), leaving.Names())
	t.mu.Unlock()
	return t.update(ctx, leaving.Names(), func(r *Record) error { return r.retire(tokens, staying, leaving) })
}

// Rewind replaces the whole checkpoint and voids every token, as [Store.Rewind] does. But if t
// has lost a partition that it owns, it changes nothing and returns a *FencedError.
func (t *Tracker) Rewind(ctx context.Context, to position.Set) error {
	if err := t.changing.take(ctx); err != nil {
		return while("changing", err)
	}
	defer t.changing.end()

	t.mu.Lock()
	owned := t.known.owned()
	tokens := t.known.tokensOf(owned)
	t.mu.Unlock()
	return t.update(ctx, owned, func(r *Record) error {
		if err := r.fenceOut(r.void(tokens)); err != nil {
			return err
		}
		r.Set, r.Tokens = to, nil
		return nil
	})
}

// update changes the record if it is still this view's, and then releases some partitions.
func (t *Tracker) update(ctx context.Context, release []layout.Name, change func(*Record) error) error {
	record, err := t.store.Update(ctx, t.view.Name, func(r *Record) error {
		if err := r.Check(t.view); err != nil {
			return err
		}
		return change(r)
	})
	if errors.Is(err, ErrNotFound) {
		// A deleted record fences its writers, here as in a save.
		err = fmt.Errorf("%w: %w", ErrFenced, err)
	}
	if err != nil {
		return while("changing", err)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	for _, partition := range release {
		t.known.release(partition)
	}
	t.known.learn(record, t.known.now())
	return nil
}

func while(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s the checkpoint: %w", doing, err)
}

// A turn is a lock that a context can give up on.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) end() { <-t }
