package projection

import (
	"context"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
)

// claimTimeout allows for the database to end a frozen owner's transaction first.
const claimTimeout = 2 * callTimeout

// A claim is a Run's way to its checkpoint. It gives each call of the Tracker its time limit.
// It is safe for concurrent use.
type claim struct {
	tracker *checkpoint.Tracker
}

func (p *Projection) newClaim() claim {
	return claim{tracker: checkpoint.NewTracker(p.opts.Store, p.opts.recorded())}
}

// load returns the checkpoint, or checkpoint.ErrNotFound or ErrMismatch.
func (c claim) load(ctx context.Context) (mark.Set, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	record, err := c.tracker.Load(ctx)
	return mark.Set(record.Set), err
}

// add claims more partitions, and returns the whole checkpoint. A view that has none gets start.
func (c claim) add(ctx context.Context, partitions []layout.Name, start position.Set) (mark.Set, error) {
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	saved, err := c.tracker.Claim(ctx, layout.Strings(partitions), start)
	return mark.Set(saved), err
}

// contested reports whether another process has claimed any of the partitions since this one did.
func (c claim) contested(ctx context.Context, partitions []layout.Name) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.tracker.Contested(ctx, layout.Strings(partitions))
}

// confirm saves nothing. It returns a *checkpoint.FencedError if any of the partitions is another's.
func (c claim) confirm(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	return c.tracker.Confirm(ctx)
}

func (c claim) save(ctx context.Context, set mark.Set) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.tracker.Save(ctx, position.Set(set))
}

// retire notes in the checkpoint that partitions have ended.
func (c claim) retire(ctx context.Context, ends []checkpoint.End) error {
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	return c.tracker.Retire(ctx, ends...)
}

// publish is a change for Projection.update. It shows what the Tracker knows to be saved.
func (c claim) publish(now *state) { now.saved = mark.Set(c.tracker.Saved()) }
