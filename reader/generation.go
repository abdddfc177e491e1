package reader

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/reader/internal/until"
)

// maxQueueBytes is how far a pump runs ahead of Next. The bulk of the prefetch
// stays below the seam, where it is cheaper to hold.
const maxQueueBytes = 512 << 10

// A generation is all that lasts from Open or a seek to the next seek. A seek
// builds a new one aside and swaps it in, so it is whole or not at all, and
// whatever an old one still does reaches nobody.
type generation struct {
	reader   *Reader
	from     mark.Spec
	began    time.Time // when the Open or the Seek did
	lifetime context.Context
	end      context.CancelFunc
	budget   *source.Budget

	partitions []*partition // in order; replaced, never changed in place
	byKey      map[layout.Name]*partition
	// layout is that of the last whole listing.
	layout layout.Layout
	// unread are the partitions that are blocked, or that View.Admit has declined. It is replaced, never changed in place.
	unread []layout.Name
	// furthestEnd is the furthest that any partition had got which has ended.
	furthestEnd mark.Cut
	until       until.Range
	turns       turns
	rounds      rounds
}

func (r *Reader) newGeneration(from mark.Spec, ends until.Range, began time.Time) *generation {
	g := &generation{
		reader: r, from: from, began: began, until: ends, furthestEnd: mark.Start, byKey: map[layout.Name]*partition{},
		budget: source.NewBudget(r.opts.PrefetchBytes, r.opts.TimeOrder),
	}
	g.lifetime, g.end = context.WithCancel(r.lifetime)
	g.rounds.listing.request = g.relist
	if r.opts.TimeOrder {
		g.turns.merge = &merge{}
	}
	return g
}

func (g *generation) setPartitions(partitions []*partition) {
	slices.SortFunc(partitions, func(a, b *partition) int { return a.name.Compare(b.name) })
	g.partitions = partitions
	g.budget.SetPartitions(len(partitions))
	for rank, p := range partitions {
		p.turn.rank = rank
	}
}

func (g *generation) queueLimit() int64 { return min(max(g.budget.Share()/4, 1), maxQueueBytes) }

// changed brings all that depends on p up to date, and wakes those who wait.
func (g *generation) changed(p *partition) {
	if p.cursor.PassEmpty() && p.done != nil {
		p.done.advance(p.cursor.Dequeued())
	}
	g.turns.place(p, p.standing())
	_, bytes := p.cursor.Queued()
	if p.feed.room != nil && bytes <= g.queueLimit()/2 {
		close(p.feed.room)
		p.feed.room = nil
	}
	g.reader.wakeAll()
}

// expecting reports whether something is in hand, or known to be on its way.
func (g *generation) expecting() bool { return g.turns.tally.Expecting() }

// exhausted reports whether nothing more will ever be delivered.
func (g *generation) exhausted() bool {
	if g.turns.tally.Open() {
		return false
	}
	if g.until.Closed() {
		return true
	}
	// A terminated topic gains no partitions.
	allTerminated := g.turns.tally.AllFinal() && len(g.unread) == 0
	return allTerminated && !g.reader.topics.HasPattern() && g.hasEachTopic()
}

// hasEachTopic is false while a topic that was given by name is deleted, and may come back.
func (g *generation) hasEachTopic() bool {
	return !slices.ContainsFunc(g.reader.topics.Given(), func(given layout.Name) bool {
		return g.byKey[given.Key()] == nil && g.byKey[given.Partition(0).Key()] == nil
	})
}

// trouble is some reason why the reader is not getting on, or nil.
func (g *generation) trouble() (err error) {
	for _, p := range g.partitions {
		err = cmp.Or(err, p.err())
	}
	return cmp.Or(err, g.rounds.listing.err)
}
