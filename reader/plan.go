package reader

import (
	"context"
	"slices"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/topics"
)

// A plan says how a partition starts. Open, Seek and a listing differ only in this.
type plan struct {
	name layout.Name
	from mark.Spec
	// until is set by Open, which resolves it. Later a partition is handed its bound.
	until *mark.Spec
	// known, if set, is a head from before a seek that saves asking for one.
	known *answer
	// gone says that the partition does not exist, and is there only to tell of that.
	gone bool
	// appeared says that the partition is newer than the place where reading began, so that all of it is due.
	appeared bool
	// admitted says that View.Admit has taken the partition from a listing. Its checkpoint needs as much evidence as one from Open.
	admitted bool
	// tried says that an attempt to start has been made.
	tried bool
}

// A roster is what a generation begins with.
type roster struct {
	layout layout.Layout
	plans  []plan
	// unread are the partitions that are blocked, or that View.Admit has declined.
	unread []layout.Name
}

// makeRoster is for Open and Seek. It lets go of the lock for the broker, and for View.Admit.
func (r *Reader) makeRoster(ctx context.Context, from mark.Spec) (roster, error) {
	listed, start, err := r.listAtStart(ctx, from.Set)
	if err != nil {
		return roster{}, err
	}
	plans, err := r.planAll(from, start)
	if err != nil {
		return roster{}, err
	}
	admitted, err := r.admit(ctx, r.notBeingRead(start.New), r.notBeingRead(start.Gone))
	if err != nil {
		return roster{}, err
	}
	usesSaved := r.gen == nil && r.opts.View.Admit != nil
	result := roster{layout: listed, unread: start.Blocked}
	for _, plan := range plans {
		saved, isSaved := admitted.resume(plan.name)
		switch {
		case admitted.declines(plan.name):
			result.unread = append(result.unread, plan.name)
			continue
		case usesSaved && isSaved:
			plan.from = saved
			plan.appeared = false
		case usesSaved && plan.gone:
			continue
		}
		result.plans = append(result.plans, plan)
	}
	return result, nil
}

// listAtStart lets go of the lock to find the partitions to begin, and those of saved that are gone.
func (r *Reader) listAtStart(ctx context.Context, saved mark.Set) (layout.Layout, layout.Changes, error) {
	if r.gen != nil && r.gen.until.Closed() {
		return r.listInClosedRange(ctx, saved)
	}
	listed, err := r.list(ctx, saved)
	return listed, listed.Start(saved.Names()), err
}

// listInClosedRange keeps to the partitions that the reader has. It asks the broker only whether other saved ones are gone.
func (r *Reader) listInClosedRange(ctx context.Context, saved mark.Set) (layout.Layout, layout.Changes, error) {
	var kept []layout.Name
	for _, p := range r.gen.partitions {
		if !p.life.Deleted() {
			kept = append(kept, p.name)
		}
	}
	start := layout.New(r.opts.selection, layout.Roots(kept)).Start(saved.Names())
	if len(start.Gone) == 0 {
		return r.gen.layout, start, nil
	}
	listed, err := r.list(ctx, saved)
	start.Gone = listed.Start(start.Gone).Gone
	return listed, start, err
}

// list lets go of the lock.
func (r *Reader) list(ctx context.Context, saved mark.Set) (listed layout.Layout, err error) {
	patience := retry.Forever
	if r.gen == nil {
		patience = topics.FirstPatience
	}
	r.unlocked(func() { listed, err = r.topics.Layout(ctx, patience, saved) })
	return listed, err
}

// planAll gives each new and each gone partition its part of the target, and in Open of Until.
func (r *Reader) planAll(from mark.Spec, start layout.Changes) ([]plan, error) {
	var ends []mark.Spec
	if r.gen == nil {
		var err error
		ends, err = assign(mark.Target(r.opts.Until).Spec(), start.New)
		if err != nil {
			return nil, err
		}
	}
	names := slices.Concat(start.New, start.Gone)
	targets, err := assign(from, names)
	if err != nil {
		return nil, err
	}
	saved := layout.NewSaved(r.opts.selection, from.Set.Names(), r.opts.View.Stateful)
	plans := make([]plan, len(names))
	for i, name := range names {
		_, isSaved := from.Set.Get(name)
		plans[i] = plan{
			name:     name,
			from:     targets[i],
			gone:     i >= len(start.New),
			appeared: !isSaved && saved.Predates(name) && !r.opts.leftOut[name.Key()],
		}
		if i < len(ends) {
			plans[i].until = &ends[i]
		}
	}
	return plans, nil
}

// notBeingRead leaves out the partitions that the reader has before a seek.
func (r *Reader) notBeingRead(names []layout.Name) []layout.Name {
	if r.gen == nil {
		return names
	}
	return slices.DeleteFunc(slices.Clone(names), func(name layout.Name) bool {
		p := r.gen.byKey[name.Key()]
		return p != nil && !p.life.Deleted()
	})
}
