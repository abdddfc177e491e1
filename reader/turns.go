package reader

import "container/list"

// A standing is what a partition has to offer to Next.
type standing int

const (
	// absent is not in the generation.
	absent standing = iota
	// inHand has a message, or an error.
	inHand
	// coming is known to have more on its way.
	coming
	// level has received the last head that was seen.
	level
	// finished has ended its range, or was deleted.
	finished
	// final is at the end of a terminated topic.
	final
)

// turns counts the partitions by standing, and orders those with something in hand.
type turns struct {
	count [final + 1]int
	ready list.List // of *partition, which take turns
	merge *merge    // in place of ready, for TimeOrder
}

// A turn is one partition's place in turns.
type turn struct {
	standing standing
	rank     int // in generation.partitions
	element  *list.Element
	merging
}

func (t *turns) place(p *partition, now standing) {
	was := p.turn.standing
	p.turn.standing = now
	t.count[was]--
	t.count[now]++
	switch {
	case t.merge != nil:
		t.merge.place(p, was == inHand, now == inHand)
	case was != inHand && now == inHand:
		p.turn.element = t.ready.PushBack(p)
	case was == inHand && now != inHand:
		t.ready.Remove(p.turn.element)
	}
}

// pick returns the partition to serve, or nil if there is none yet. The choice
// stands until that partition has been served, so a true HasNext stays true.
func (g *generation) pick() *partition {
	switch t := &g.turns; {
	case t.count[inHand] == 0:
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
