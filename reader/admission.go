package reader

import (
	"context"
	"fmt"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// An admission is the answer of View.Admit.
type admission struct {
	// declined is by Name.Key.
	declined map[layout.Name]bool
	saved    mark.Set
}

func (a admission) declines(partition layout.Name) bool { return a.declined[partition.Key()] }

// resume returns the target of a partition that Admit has given a position for.
func (a admission) resume(partition layout.Name) (_ mark.Spec, isSaved bool) {
	_, isSaved = a.saved.Get(partition)
	return mark.Spec{Kind: mark.Resume, Set: a.saved}, isSaved
}

// admit asks View.Admit about partitions that are not being read. It lets go of the lock for that.
func (r *Reader) admit(ctx context.Context, listed, gone []layout.Name) (admission, error) {
	hook := r.opts.View.Admit
	if hook == nil || len(listed)+len(gone) == 0 {
		return admission{}, nil
	}
	var answer Admission
	err := r.consult(ctx, func() (err error) {
		answer, err = hook(ctx, Offer{Listed: layout.Strings(listed), Gone: layout.Strings(gone)})
		return err
	})
	if err != nil {
		return admission{}, fmt.Errorf("admitting partitions: %w", err)
	}
	a := admission{declined: map[layout.Name]bool{}, saved: mark.Set(answer.Saved)}
	for _, offered := range [][]layout.Name{listed, gone} {
		for _, name := range offered {
			a.declined[name.Key()] = true
		}
	}
	for _, name := range layout.OfAll(answer.Partitions) {
		delete(a.declined, name.Key())
	}
	return a, nil
}

// consult lets go of the lock for a call of View.Admit or View.OnEnd, and keeps those calls apart.
func (r *Reader) consult(ctx context.Context, call func() error) (err error) {
	r.unlocked(func() {
		err = acquire(ctx, r.consulting)
		if err != nil {
			return
		}
		defer func() { <-r.consulting }()
		err = ctx.Err()
		if err == nil {
			err = call()
		}
	})
	if err != nil {
		return err
	}
	return ctx.Err()
}
