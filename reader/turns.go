package reader

import (
	"container/list"

	"github.com/pulsarseek/pulsarseek/reader/internal/life"
)

// turns counts the partitions by standing, and orders those with something in hand.
type turns struct {
	tally life.Tally
	ready list.List // of *partition, which take turns
	merge *merge    // in place of ready, for TimeOrder
}

// A turn is one partition's place in turns.
type turn struct {
	standing life.Standing
	rank     int // in generation.partitions
	element  *list.Element
	merging
}

func (t *turns) place(p *partition, now life.Standing) {
	was := p.turn.standing
	p.turn.standing = now
	t.tally.Move(was, now)
	switch {
	case t.merge != nil:
		t.merge.place(p, was == life.InHand, now == life.InHand)
	case was != life.InHand && now == life.InHand:
		p.turn.element = t.ready.PushBack(p)
	case was == life.InHand && now != life.InHand:
		t.ready.Remove(p.turn.element)
	}
}

// pick returns the partition to serve, or nil if there is none yet. The choice
// stands until that partition has been served, so a true HasNext stays true.
func (g *generation) pick() *partition {
	t := &g.turns
	switch {
	case !t.tally.Any(life.InHand):
		return nil
	case t.merge == nil:
		return t.ready.Front().Value.(*partition)
	case t.merge.picked == nil:
		t.merge.picked = t.merge.oldest(g)
	}
	return g.turns.merge.picked
}

// served ends p's turn. An entry has one publish time, so in time order the turn
// lasts until it is finished.
func (t *turns) served(p *partition, finished bool) {
	if t.merge == nil {
		t.ready.MoveToBack(p.turn.element)
	} else if finished && t.merge.picked == p {
		t.merge.picked = nil
	}
}
