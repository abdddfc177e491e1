package reader

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/reader/internal/until"
)

var errRepartitioned = fmt.Errorf("%w: it was deleted, and created again with other partitions; seek, or open a new reader", ErrNotFound)

// discover is the request of the listing: it follows partitions as they come and go.
func (g *generation) discover(ctx context.Context) (after func(), err error) {
	if g.until.Closed() {
		return nil, nil
	}
	r, askedAt := g.reader, time.Now()
	var names []layout.Name
	if r.unlocked(func() { names, err = r.topics.Discover(ctx) }); ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err == nil {
		g.dropUnlisted(names)
	}
	found := g.addListed(names)
	if err == nil {
		g.listed(askedAt)
	}
	return func() {
		for _, name := range found {
			r.opts.Logger.Info("found a new partition", "partition", name)
		}
		if err != nil {
			r.opts.Logger.Warn("looking for new partitions failed", "error", err)
			if r.opts.Hooks.DiscoveryFailed != nil {
				r.opts.Hooks.DiscoveryFailed(err)
			}
		}
	}, err
}

// listed is for a whole listing, once its partitions are in the generation.
func (g *generation) listed(askedAt time.Time) {
	g.until = g.until.Listed(askedAt, func(yield func(until.Bound) bool) {
		for _, p := range g.partitions {
			if !yield(p.cursor.Bound()) {
				return
			}
		}
	})
}

// addListed starts reading the partitions that are new, or have come back, and returns the new ones.
func (g *generation) addListed(names []layout.Name) (found []layout.Name) {
	var added []*partition
	for _, name := range names {
		if p := g.byKey[name.Key()]; p == nil {
			// A new partition is read from its beginning, but for what a time leaves out.
			from := mark.Spec{Kind: mark.Earliest, Time: g.from.ForNew(name).Time}
			pump := g.add(name, plan{from: from, appeared: true}, g.until.ForNew(name))
			added, found = append(added, pump.partition), append(found, name)
			go pump.run()
			g.ask(&pump.heads)
		} else if p.feed.phase == deleted {
			p.revive(name)
			g.ask(&p.heads)
		}
	}
	if len(added) > 0 {
		g.setPartitions(slices.Concat(g.partitions, added))
	}
	return found
}

// revive reads on in a partition that had come to an end, and is there again.
func (p *partition) revive(name layout.Name) {
	p.watch.Replaced()
	p.name, p.feed.phase, p.feed.listedAs = name, reading, layout.Name{}
	p.heads.forget() // what it said was of the topic that is gone
	p.gen.changed(p)
	go (&pump{partition: p, name: name}).run()
}

// dropUnlisted lets go of the partitions that no longer exist. One that is being
// read is left to its pump, which has the rest of its messages, and tells of the gap.
func (g *generation) dropUnlisted(names []layout.Name) {
	listedAs := make(map[layout.Name]layout.Name, len(names))
	for _, name := range names {
		if key := name.Key(); listedAs[key].IsZero() || g.byKey[key] != nil && g.byKey[key].name == name {
			listedAs[key] = name
		}
	}
	kept := slices.DeleteFunc(slices.Clone(g.partitions), func(p *partition) bool {
		name, listed := listedAs[p.name.Key()]
		switch p.feed.listedAs = name; {
		case name == p.name || p.missing():
		case p.feed.phase == terminated && !g.reader.topics.Names(p.name):
			p.feed.phase = deleted
			g.changed(p)
		case listed && g.byKey[name.Key()] == p:
			p.fail(errRepartitioned)
		}
		if listed || !p.depart() {
			return false
		}
		if reached := p.cursor.Dequeued().Cut(); g.forgotten.Before(reached) {
			g.forgotten = reached
		}
		delete(g.byKey, p.name.Key())
		g.turns.place(p, absent)
		return true
	})
	if len(kept) < len(g.partitions) {
		g.setPartitions(kept)
	}
}
