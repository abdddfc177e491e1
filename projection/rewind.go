package projection

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/seek"
)

// rebuilding marks the definition of a view that is being cleared. No Run accepts it.
const rebuilding = " (an unfinished rebuild)"

// Rewind moves the checkpoint to a target, back or forward, and the hold with it.
// It leaves the view as it is, so the next Run applies those messages again, also
// with HandleTx. Stop every process that runs the view first.
func (p *Projection) Rewind(ctx context.Context, to seek.Target) error {
	if to.IsZero() {
		return errors.New("rewinding: no target is given: use seek.Earliest() for the start")
	}
	return p.reset(ctx, "rewinding", to, func(set mark.Set, move holdMove) (mark.Set, error) {
		record, err := p.opts.Store.Load(ctx, p.opts.Name)
		if errors.Is(err, checkpoint.ErrNotFound) {
			return set, move.retreat(ctx, mark.Set{})
		} else if err != nil {
			return set, err
		}
		if p.opts.AllowTopicChanges {
			if err := p.adoptTopics(ctx); err != nil {
				return set, err
			}
			record.Topics, record.Pattern = p.opts.Topics, p.opts.Pattern
		}
		if err := record.Check(p.opts.view()); err != nil {
			return set, err
		}
		return keepingDeletions(set, mark.Set(record.Set)), move.retreat(ctx, mark.Set(record.Set))
	})
}

// keepingDeletions ends the snapshots of set where the view has yet to read the log, as it keeps what it has.
func keepingDeletions(set, saved mark.Set) mark.Set {
	parts := slices.Collect(set.All())
	for i, part := range parts {
		old, ok := saved.Get(part.Partition)
		if ok {
			parts[i].Snapshot = part.Snapshot.AtMost(mark.Later(old.Through, old.Snapshot).WithSlot(mark.Whole, 0))
		}
	}
	return mark.NewSet(parts...)
}

// Rebuild starts the view again from Options.From, under the present topics and
// definition. It calls empty, if not nil, to remove what was built. If that fails
// or the process dies, Run returns checkpoint.ErrMismatch until a Rebuild has
// finished. Stop every process that runs the view first.
//
// It refuses if this Projection's last Run failed only because the topics differ, or because
// another process changed the checkpoint under it. Neither says that what was built is wrong.
func (p *Projection) Rebuild(ctx context.Context, empty func(ctx context.Context) error) error {
	now, _ := p.snapshot()
	switch {
	case errors.Is(now.errs.run, errOvertaken):
		return fmt.Errorf("not rebuilding, as the view is another process's now: %w", now.errs.run)
	case errors.Is(now.errs.run, mark.ErrOtherTopics):
		return fmt.Errorf("not rebuilding, as only the topics differ: %w; to empty it, change Definition too", now.errs.run)
	}
	return p.reset(ctx, "rebuilding", p.opts.From, func(set mark.Set, move holdMove) (mark.Set, error) {
		unfinished := p.opts.recorded()
		unfinished.Definition += rebuilding
		if err := p.opts.Store.Rewind(ctx, unfinished, position.Set{}); err != nil {
			return set, err
		}
		// Emptying the view may take long, and nothing that it will need may be trimmed meanwhile.
		if err := move.retreat(ctx, mark.Set{}); err != nil {
			return set, err
		}
		err := move.start(ctx, mark.Set{})
		if err != nil || empty == nil {
			return set, err
		}
		return set, empty(ctx)
	})
}

// reset replaces the checkpoint, if the target is good and prepare succeeds.
func (p *Projection) reset(ctx context.Context, doing string, to seek.Target, prepare func(mark.Set, holdMove) (mark.Set, error)) (err error) {
	if err := p.occupy(resetting); err != nil {
		return err
	}
	defer func() {
		p.update(func(now *state) { now.phase = idle })
		err = while(fmt.Sprintf("%s view %q", doing, p.opts.Name), err)
	}()
	set, err := p.resolve(ctx, to)
	if err != nil {
		return err
	}
	move := p.moveHoldTo(to, mark.Set(set))
	prepared, err := prepare(mark.Set(set), move)
	if err != nil {
		return err
	}
	if err := p.opts.Store.Rewind(ctx, p.opts.recorded(), position.Set(prepared)); err != nil {
		return err
	}
	return while("the checkpoint has moved", move.start(ctx, prepared))
}
