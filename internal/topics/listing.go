package topics

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// List returns all the partitions, in order, or the first failure. A topic that saved has may
// have been deleted since, and then has none. A broker that answers "not yet" gets OpenPatience at least.
func (d *Directory) List(ctx context.Context, patience time.Duration, saved mark.Set) (names []layout.Name, err error) {
	unlessSaved := func(given layout.Name, err error) error {
		isOfGiven := func(name layout.Name) bool { return name == given || name.Topic() == given }
		if errors.Is(err, source.ErrNotFound) && slices.ContainsFunc(saved.Names(), isOfGiven) {
			return nil
		}
		return err
	}
	attempt := func() (err error) {
		names, err = d.listGiven(ctx, func(i int, err error) error { return unlessSaved(d.Given()[i], err) })
		if err != nil {
			return err
		}
		matched, err := d.listMatched(ctx)
		names = sorted(names, matched)
		return err
	}
	err = retry.For(ctx, patience, attempt)
	isNotYet := errors.As(err, new(*source.Refusal)) && !retry.Permanent(err)
	if isNotYet && ctx.Err() == nil && patience > 0 {
		err = retry.For(ctx, OpenPatience(ctx), attempt)
	}
	if err != nil {
		return nil, err
	}
	return names, nil
}

// Layout is List, with the partitions of saved that exist although the listing lacks them.
func (d *Directory) Layout(ctx context.Context, patience time.Duration, saved mark.Set) (layout.Layout, error) {
	names, err := d.List(ctx, patience, saved)
	if err != nil {
		return layout.Layout{}, err
	}
	return d.confirm(ctx, names, saved.Names(), max(patience, OpenPatience(ctx)))
}

// Discover is one attempt at Layout, in which a topic that fails leaves out only its own partitions.
// A named topic that no longer exists has none, and is no failure. expected are known, and not being read.
func (d *Directory) Discover(ctx context.Context, expected []layout.Name) (layout.Layout, error) {
	for _, name := range expected {
		d.Recheck(name) // it has no stream whose end would ask for that
	}
	failures := make([]error, len(d.Given()))
	given, _ := d.listGiven(ctx, func(i int, err error) error {
		if !errors.Is(err, source.ErrNotFound) {
			failures[i] = err
		}
		return nil
	})
	matched, err := d.listMatched(ctx)
	names := sorted(given, matched)
	err = cmp.Or(cmp.Or(failures...), err)
	if err != nil {
		return layout.New(d.Selection, layout.Roots(names)), err
	}
	listed, err := d.confirm(ctx, names, expected, 0)
	if err == nil {
		d.keepOnly(names)
	}
	return listed, err
}

// confirm returns the layout of names, and of the expected partitions that are not among them and yet have a head.
// A namespace's listing may not show its newest topic, and to take that for deleted would repeat it later.
// If it fails, it returns the layout of names alone.
func (d *Directory) confirm(ctx context.Context, names, expected []layout.Name, patience time.Duration) (layout.Layout, error) {
	listed := layout.New(d.Selection, layout.Roots(names))
	doubted := listed.Doubted(expected)
	if len(doubted) == 0 {
		return listed, nil
	}
	found := make([][]layout.Name, len(doubted))
	err := Each(ctx, doubted, func(ctx context.Context, i int, name layout.Name) error {
		return Named(name, retry.For(ctx, patience, func() error {
			head, err := d.Head(ctx, name)
			if errors.Is(err, source.ErrNotFound) {
				return nil
			}
			if !head.IsZero() { // a deleted partition of a topic that remains looks empty
				found[i] = []layout.Name{name}
			}
			return err
		}))
	})
	if err != nil {
		return listed, err
	}
	return layout.New(d.Selection, layout.Roots(sorted(names, slices.Concat(found...)))), nil
}

// listGiven asks about each name that was given, and passes each failure through check.
func (d *Directory) listGiven(ctx context.Context, check func(i int, err error) error) ([]layout.Name, error) {
	found := make([][]layout.Name, len(d.Given()))
	err := Each(ctx, d.Given(), func(ctx context.Context, i int, topic layout.Name) (err error) {
		found[i], err = d.partitionsOf(ctx, topic)
		return check(i, Named(topic, err))
	})
	return slices.Concat(found...), err
}

func (d *Directory) listMatched(ctx context.Context) ([]layout.Name, error) {
	if !d.HasPattern() {
		return nil, nil
	}
	namespace, local := d.Pattern()
	all, err := d.src.Topics(ctx, namespace, local)
	if err != nil {
		return nil, about("namespace "+namespace, err)
	}
	return slices.DeleteFunc(all, func(name layout.Name) bool { return !d.Matches(name) }), nil
}

// sorted returns the names of both lists in order, each once.
func sorted(some, others []layout.Name) []layout.Name {
	names := slices.Concat(some, others)
	slices.SortFunc(names, layout.Name.Compare)
	return slices.Compact(names)
}

func (d *Directory) partitionsOf(ctx context.Context, topic layout.Name) ([]layout.Name, error) {
	d.mu.Lock()
	plain := d.plain[topic]
	d.mu.Unlock()
	if plain {
		return []layout.Name{topic}, nil
	}
	names, err := d.src.Partitions(ctx, topic)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.plain[topic] = len(names) == 1 && names[0] == topic
	return names, nil
}

// Recheck has the next listing ask about a name that has lost its connection,
// as it may have been created again with partitions.
func (d *Directory) Recheck(name layout.Name) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.plain, name)
}
