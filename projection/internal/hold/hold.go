// Package hold keeps a durable subscription at a view's checkpoint, so that the broker
// retains what comes after it.
//
// A hold is also evidence. Once the checkpoint's ledger has been trimmed, a reader takes a
// hold at or before the checkpoint, or at the start of a ledger, as proof that nothing is
// missing. So this package keeps to three rules, across runs:
//
//   - A hold is made only while all that follows the checkpoint is stored.
//   - It is moved forward only to what the store has confirmed, and over the markers after that.
//   - If it is found past a checkpoint that the log no longer reaches, it is left on a message
//     there, which no reader takes as proof, or else removed.
package hold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
)

// Config says whose hold it is.
type Config struct {
	Broker source.CursorProvider
	// Name is the subscription's.
	Name string
	// Required makes it an error that the broker refuses the subscription.
	Required bool
	// Confirm, if set, fails unless this process still has its claim on the checkpoint.
	Confirm func(ctx context.Context) error
}

// A Hold is one process's part of a view's hold. It is safe for concurrent use.
type Hold struct {
	config Config
	lost   chan struct{}

	mu sync.Mutex
	// partitions are by Key.
	partitions map[layout.Name]*partition
}

// New has no partition yet. It touches no network.
func New(config Config) *Hold {
	return &Hold{config: config, partitions: map[layout.Name]*partition{}, lost: make(chan struct{}, 1)}
}

// Start puts the hold in place on more partitions, for a view that is to read on from places. It moves none forward.
// A partition that has to go without is no error: Follow tells of it.
func (h *Hold) Start(ctx context.Context, partitions []layout.Name, places mark.Set) error {
	return each(ctx, h.add(partitions, places), func(p *partition) error {
		p.place = placeIn(places, p.name)
		err := p.insist(ctx, h.config.Required, func() error { return p.attach(ctx, p.place, true) })
		leftToAnother := isBusy(err) && !h.config.Required
		if h.tolerates(err) || leftToAnother {
			return nil
		}
		return err
	})
}

// add returns the named partitions, and makes those that are new.
func (h *Hold) add(names []layout.Name, places mark.Set) []*partition {
	h.mu.Lock()
	defer h.mu.Unlock()
	named := make([]*partition, len(names))
	for i, name := range names {
		if h.partitions[name.Key()] == nil {
			h.partitions[name.Key()] = &partition{hold: h, name: name, place: placeIn(places, name), turn: make(chan struct{}, 1)}
		}
		named[i] = h.partitions[name.Key()]
	}
	return named
}

// Remove forgets a partition that has been deleted, once the call that is under way on it has ended.
func (h *Hold) Remove(ctx context.Context, name layout.Name) error {
	p := h.find(name)
	if p == nil {
		return nil
	}
	return p.inTurn(ctx, func() error {
		p.detach()
		p.removed = true
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.partitions, name.Key())
		return nil
	})
}

// find returns nil if the Hold lacks the partition.
func (h *Hold) find(name layout.Name) *partition {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.partitions[name.Key()]
}

// all are in order, so that the same failure comes first each time.
func (h *Hold) all() []*partition {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.SortedFunc(maps.Values(h.partitions), func(a, b *partition) int { return a.name.Compare(b.name) })
}

// tolerates reports whether a view goes on without the hold after err.
func (h *Hold) tolerates(err error) bool {
	return errors.Is(err, errAbsent) || errors.Is(err, source.ErrNotFound) || isRefusal(err) && !h.config.Required
}

// Follow moves the hold up to saved, which the store must have confirmed, and attaches where it is not attached.
// It returns why a partition is not held, and whether it is worth calling again before the next save.
func (h *Hold) Follow(ctx context.Context, saved mark.Set) (again bool, err error) {
	var transient atomic.Bool
	err = each(ctx, h.all(), func(p *partition) error {
		// A partition keeps its place if saved lacks it, as it does once the checkpoint has been deleted.
		at := placeIn(saved, p.name)
		if at.given {
			p.place = at
		}
		err := p.follow(ctx)
		if err != nil && !isSettled(err) {
			transient.Store(true)
		}
		if errors.Is(err, source.ErrNotFound) {
			return nil // the reader tells of that
		}
		return err
	})
	return transient.Load(), err
}

// Tidy moves the hold over what follows the last message of a view that is caught up, such as
// transaction markers. No checkpoint names those, and they would count toward a backlog quota.
func (h *Hold) Tidy(ctx context.Context) error {
	return each(ctx, h.all(), func(p *partition) error { return p.tidy(ctx) })
}

// Lost gets a token when the broker has dropped one of the hold's consumers.
func (h *Hold) Lost() <-chan struct{} { return h.lost }

// Position is what a reader is to judge a gap by: the mark-delete position, or zero where there is no hold of ours.
func (h *Hold) Position(ctx context.Context, name layout.Name) (mark.ID, error) {
	p := h.find(name)
	if p == nil {
		return mark.ID{}, nil
	}
	var at mark.ID
	err := p.inTurn(ctx, func() (err error) {
		at, err = p.evidence(ctx)
		return err
	})
	return at, err
}

// Detach closes the consumers, once the calls that are under way have ended. The hold stays on the broker.
func (h *Hold) Detach() {
	for _, p := range h.all() {
		p.turn <- struct{}{}
		p.detach()
		<-p.turn
	}
}

// Retreat readies a hold, where there is one, for a checkpoint that is about to go from one
// Set to another. It is then right for both, whichever a crash leaves in the store.
func Retreat(ctx context.Context, config Config, partitions []layout.Name, from, to mark.Set) error {
	h := New(config)
	defer h.Detach()
	return each(ctx, h.add(partitions, mark.Set{}), func(p *partition) error {
		err := p.insist(ctx, false, func() error { return p.retreat(ctx, placeIn(from, p.name), placeIn(to, p.name)) })
		if h.tolerates(err) {
			return nil
		}
		return err
	})
}

// Release removes the hold from those of the partitions that have it.
func Release(ctx context.Context, config Config, partitions []layout.Name) error {
	h := New(config)
	defer h.Detach()
	return each(ctx, h.add(partitions, mark.Set{}), func(p *partition) error {
		// A view that has only just stopped may still be attached.
		err := retry.For(ctx, source.LimitGrace, func() error {
			return p.insist(ctx, false, func() error { return p.release(ctx) })
		})
		if h.tolerates(err) {
			return nil
		}
		if isBusy(err) {
			return fmt.Errorf("the view must not be running: %w", source.ErrCursorBusy)
		}
		return err
	})
}

// each calls do for the partitions in parallel, each in its turn. One that fails does not stop the others.
func each(ctx context.Context, partitions []*partition, do func(*partition) error) error {
	failures := make([]error, len(partitions))
	_ = topics.Each(ctx, partitions, func(_ context.Context, i int, p *partition) error {
		failures[i] = topics.Named(p.name, p.inTurn(ctx, func() error { return do(p) }))
		return nil
	})
	return cmp.Or(failures...)
}
