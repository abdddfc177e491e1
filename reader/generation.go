package reader

import (
	"context"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// A generation is all that lasts from Open or a seek to the next seek. A seek
// builds a new one aside and swaps it in, so it is whole or not at all, and
// whatever an old one still does reaches nobody.
type generation struct {
	// These never change.
	reader *Reader
	from   mark.Spec
	life   context.Context
	end    context.CancelFunc
	budget *source.Budget

	// The rest is guarded by reader.mu.
	partitions []*partition // in order; replaced, never changed in place
	byKey      map[string]*partition
	// ready are the partitions with something in hand, and turn is whose turn it is.
	ready []*partition
	turn  int
	// next, if set, is the partition that Next will serve, as HasNext has promised.
	next    *partition
	surveys surveys
}

func (r *Reader) newGeneration(from mark.Spec) *generation {
	g := &generation{
		reader:  r,
		from:    from,
		budget:  source.NewBudget(r.opts.PrefetchBytes, r.opts.TimeOrder),
		byKey:   map[string]*partition{},
		surveys: surveys{wake: make(chan struct{}, 1)},
	}
	g.life, g.end = context.WithCancel(r.life)
	return g
}

func (g *generation) add(partitions ...*partition) {
	g.partitions = slices.Concat(g.partitions, partitions)
	slices.SortFunc(g.partitions, func(a, b *partition) int { return mark.ComparePartitions(a.name, b.name) })
	g.budget.SetPartitions(len(g.partitions))
	for _, p := range partitions {
		g.byKey[mark.Key(p.name)] = p
		g.changed(p)
	}
}

func (g *generation) startPump(p *partition) {
	if !p.over() {
		go (&pump{partition: p, gen: g}).run(g.life)
	}
}

func (g *generation) queueLimit() int64 { return min(max(g.budget.Share()/4, 1), maxQueueBytes) }

// changed restores the invariants after p's queue has changed, and wakes all who wait.
func (g *generation) changed(p *partition) {
	if p.passEmpty() && p.done != nil {
		p.done.Advance(p.lastDequeued, time.Time{})
	}
	if g.next == p && !p.inHand() {
		g.next = nil
	}
	if p.ready != p.inHand() {
		if p.ready = !p.ready; p.ready {
			g.ready = append(g.ready, p)
		} else {
			at := slices.Index(g.ready, p)
			g.ready = slices.Delete(g.ready, at, at+1)
			if at < g.turn {
				g.turn--
			}
		}
	}
	if p.paused && p.bytes <= g.queueLimit()/2 {
		p.paused = false
		signal(p.room)
	}
	g.reader.wakeAll()
}

// pick returns the partition to serve, or nil if there is none yet. The choice
// stands until that partition has been served.
func (g *generation) pick() *partition {
	switch {
	case g.next != nil || len(g.ready) == 0:
	case g.reader.opts.TimeOrder:
		g.next = g.oldest()
	default:
		if g.turn >= len(g.ready) {
			g.turn = 0
		}
		g.next = g.ready[g.turn]
		g.turn++
	}
	return g.next
}

// oldest returns the partition with the earliest message in hand, once no other
// can have an earlier one. A partition with nothing in hand is idle if it has
// received its head, and that head is no older than the message.
func (g *generation) oldest() *partition {
	best := g.ready[0]
	for _, p := range g.ready {
		s := p.queue[0]
		if s.err != nil {
			return p
		}
		if t := best.queue[0].published; s.published < t || s.published == t && mark.ComparePartitions(p.name, best.name) < 0 {
			best = p
		}
	}
	surveyed := !best.surveyed.Before(best.queue[0].id.After())
	for _, p := range g.partitions {
		switch {
		case p.ready || p.over():
		case p.waiting():
			return nil
		case !surveyed:
			g.surveys.ask(g.surveys.finished + 1)
			return nil
		}
	}
	return best
}

// waiting reports whether something is in hand, or known to be on its way.
func (g *generation) waiting() bool {
	return len(g.ready) > 0 || slices.ContainsFunc(g.partitions, (*partition).waiting)
}

// exhausted reports whether nothing more will ever be delivered.
func (g *generation) exhausted() bool {
	if len(g.ready) > 0 || g.reader.opts.pattern != nil && !g.reader.limits.fixed {
		return false
	}
	for _, p := range g.partitions {
		if !p.over() || p.stopped != terminated && !g.reader.limits.fixed {
			return false
		}
	}
	return true
}

// trouble is some reason why the reader is not getting on, or nil.
func (g *generation) trouble() error {
	for _, p := range g.partitions {
		if p.err != nil {
			return p.err
		}
	}
	return g.surveys.err
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
