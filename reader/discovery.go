package reader

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/reader/internal/life"
	"github.com/pulsarseek/pulsarseek/reader/internal/until"
)

// This file fetches the listing, and carries out what package layout makes of it.

var errReshaped = fmt.Errorf("%w: it was deleted, and created again with other partitions; seek, or open a new reader", ErrNotFound)

// relist is the request of rounds.listing. It lets go of the lock for the broker, and for the hooks of View.
func (g *generation) relist(ctx context.Context) (after func(), err error) {
	askedAt := time.Now()
	changes, listErr := g.findChanges(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	g.changeStates(changes)
	var begun []layout.Name
	err = g.endPartitions(ctx, changes.Ended)
	if err == nil && !g.until.Closed() { // a new partition may have the name of one that has to end first
		begun, err = g.beginPartitions(ctx, changes, listErr == nil)
	}
	err = cmp.Or(listErr, err)
	if err == nil {
		g.closeRangeIfDue(askedAt)
	}
	return func() { g.reader.tellListing(begun, err) }, err
}

// findChanges lets go of the lock to list the partitions. If that fails in part, it still returns what the rest shows.
func (g *generation) findChanges(ctx context.Context) (layout.Changes, error) {
	if g.until.Closed() {
		return g.layout.Ends(g.known()), nil
	}
	r, unread := g.reader, g.unread
	var listed layout.Layout
	var err error
	r.unlocked(func() { listed, err = r.topics.Discover(ctx, unread) })
	if err != nil {
		return listed.Additions(g.known()), err
	}
	g.layout = listed
	for _, p := range g.partitions {
		if !p.endsFirst {
			p.feed.listedAs = listed.ListedAs(p.name)
		}
	}
	return listed.Changes(g.known()), nil
}

// known says how far the generation has come with each partition that it knows of.
func (g *generation) known() []layout.Known {
	known := make([]layout.Known, 0, len(g.partitions)+len(g.unread))
	for _, p := range g.partitions {
		if !p.ownsKey() {
			continue
		}
		stage := p.life.Stage()
		known = append(known, layout.Known{
			Name:      p.name,
			Stage:     stage,
			Processed: stage != layout.Open && p.isProcessed(),
			EndsFirst: p.endsFirst,
		})
	}
	for _, name := range g.unread {
		known = append(known, layout.Known{Name: name, Stage: layout.Unread})
	}
	return known
}

// changeStates carries out the changes to partitions that stay in the generation.
func (g *generation) changeStates(changes layout.Changes) {
	for _, name := range changes.Unlisted {
		g.byKey[name.Key()].on(life.Unlisted)
	}
	for _, name := range changes.Reshaped {
		g.byKey[name.Key()].fail(errReshaped)
	}
	for _, name := range changes.Back {
		p := g.byKey[name.Key()]
		p.comeBack(name)
		g.ask(&p.heads)
	}
}

// comeBack reads on in a partition that had come to an end, and is there again under name.
func (p *partition) comeBack(name layout.Name) {
	p.watch.Replaced()
	p.name = name
	p.feed.listedAs = layout.Name{}
	p.heads.forget() // what it said was of the topic that is gone
	p.on(life.CameBack)
}

// beginPartitions begins those of the new and the gone partitions that View.Admit takes, and returns
// the new ones among them. It lets go of the lock for Admit. whole says that none of the listing has failed.
func (g *generation) beginPartitions(ctx context.Context, changes layout.Changes, whole bool) (begun []layout.Name, err error) {
	admitted, err := g.reader.admit(ctx, changes.New, changes.Gone)
	if err != nil {
		return nil, err
	}
	unread := changes.Blocked
	var plans []plan
	for _, name := range changes.New {
		if admitted.declines(name) {
			unread = append(unread, name)
			continue
		}
		plans = append(plans, g.planNew(name, admitted))
		begun = append(begun, name)
	}
	for _, name := range changes.Gone {
		from, isSaved := admitted.resume(name)
		if admitted.declines(name) {
			unread = append(unread, name)
		} else if isSaved {
			plans = append(plans, plan{name: name, from: from, gone: true})
		}
	}
	if !whole {
		unread = append(unread, without(g.unread, slices.Concat(changes.New, changes.Blocked))...)
	}
	g.unread = unread
	g.begin(plans)
	return begun, nil
}

// without returns those of names that others lacks.
func without(names, others []layout.Name) []layout.Name {
	keys := make(map[layout.Name]bool, len(others))
	for _, name := range others {
		keys[name.Key()] = true
	}
	return slices.DeleteFunc(slices.Clone(names), func(name layout.Name) bool { return keys[name.Key()] })
}

// planNew reads a partition from its saved position, or else from its beginning, but for what a start time leaves out.
func (g *generation) planNew(name layout.Name, admitted admission) plan {
	from, isSaved := admitted.resume(name)
	if !isSaved {
		from = mark.Spec{Kind: mark.Earliest, Time: g.from.ForNew(name).Time}
	}
	return plan{name: name, from: from, appeared: !isSaved, admitted: g.reader.opts.View.Admit != nil}
}

// begin adds partitions to a generation that is in use.
func (g *generation) begin(plans []plan) {
	if len(plans) == 0 {
		return
	}
	partitions := slices.Clone(g.partitions)
	for _, plan := range plans {
		pump := g.add(plan, g.until.ForNew(plan.name))
		partitions = append(partitions, pump.partition)
		go pump.run()
		g.ask(&pump.heads)
	}
	g.setPartitions(partitions)
}

// closeRangeIfDue is for a whole listing, once its partitions are in the generation.
func (g *generation) closeRangeIfDue(askedAt time.Time) {
	g.until = g.until.Listed(askedAt, func(yield func(until.Bound) bool) {
		for _, p := range g.partitions {
			if !yield(p.cursor.Bound()) {
				return
			}
		}
	})
}

// tellListing is called without the lock.
func (r *Reader) tellListing(begun []layout.Name, err error) {
	for _, name := range begun {
		r.opts.Logger.Info("found a new partition", "partition", name)
	}
	if err == nil {
		return
	}
	r.opts.Logger.Warn("looking for new partitions failed", "error", err)
	if r.opts.Hooks.DiscoveryFailed != nil {
		r.opts.Hooks.DiscoveryFailed(err)
	}
}
