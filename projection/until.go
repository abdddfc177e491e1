package projection

import (
	"context"
	"maps"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/seek"
)

// fixUntil resolves an Until that would otherwise move with the head.
func (p *Projection) fixUntil(ctx context.Context) error {
	resolved := map[string]position.Set{}
	until, err := pinned(mark.Target(p.opts.Until).Spec(), func(part seek.Target) (set position.Set, err error) {
		set, known := resolved[part.String()]
		if !known {
			set, err = p.resolve(ctx, part)
			resolved[part.String()] = set
		}
		return set, err
	})
	p.update(func() { p.until = seek.Target(mark.NewTarget(until)) })
	return err
}

// pinned replaces the parts of target that depend on the head with where they are now.
func pinned(target mark.Spec, resolve func(seek.Target) (position.Set, error)) (mark.Spec, error) {
	if target.Kind == mark.Latest || target.Kind == mark.Last {
		set, err := resolve(seek.Target(mark.NewTarget(target)))
		return mark.Target(seek.Resume(set)).Spec(), err
	}
	var err error
	target.Each = maps.Clone(target.Each)
	for name, each := range target.Each {
		if target.Each[name], err = pinned(each, resolve); err != nil {
			return target, err
		}
	}
	if target.Others != nil {
		others, err := pinned(*target.Others, resolve)
		target.Others = &others
		return target, err
	}
	return target, nil
}
