package reader

import (
	"container/heap"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/reader/internal/life"
)

// A merge serves partitions by the publish time of what they have in hand.
type merge struct {
	byTime byTime
	picked *partition
	// round, while it is asked, is to show that the level partitions have nothing older.
	round round
}

// merging is one partition's part in a merge.
type merging struct {
	index     int   // in byTime
	published int64 // of what is in hand, or negative for an error
	// cleared is how far the partition was stored before every other one's head was
	// asked for. pending is that for the merge's round.
	cleared, pending mark.Cut
}

func (m *merge) place(p *partition, had, has bool) {
	if has {
		_, p.turn.published = p.cursor.Front()
		if p.cursor.Err() != nil {
			p.turn.published = -1
		}
	}
	switch {
	case had && has:
		heap.Fix(&m.byTime, p.turn.index)
	case has:
		heap.Push(&m.byTime, p)
	case had:
		heap.Remove(&m.byTime, p.turn.index)
	}
}

// oldest returns the partition with the earliest message in hand, once no other
// can have an earlier one: each has something in hand, or has received a head
// that is no older than the message.
func (m *merge) oldest(g *generation) *partition {
	best := m.byTime[0]
	entry, _ := best.cursor.Front()
	for best.cursor.Err() == nil {
		switch {
		case g.turns.tally.Any(life.Coming):
			return nil
		case !g.turns.tally.Any(life.Level) || !best.turn.cleared.Before(entry.After()):
			return best
		case m.round.gen == nil:
			for _, p := range g.partitions {
				p.turn.pending = p.cursor.Head().WithSlot(mark.Whole, 0).After()
			}
		}
		answered, _ := m.round.answered(g, needsHead)
		if !answered {
			return nil
		}
		for _, p := range g.partitions {
			p.turn.cleared = p.turn.pending
		}
		m.round = round{}
	}
	return best
}

// refusal is why the merge's round has failed, if it has. The next pick asks again.
func (m *merge) refusal() (err error) {
	if m != nil && m.round.gen != nil {
		if _, err = m.round.answered(m.round.gen, needsHead); err != nil {
			m.round = round{}
		}
	}
	return err
}

// byTime is a heap.
type byTime []*partition

func (h byTime) Len() int { return len(h) }

func (h byTime) Less(i, j int) bool {
	a, b := &h[i].turn, &h[j].turn
	return a.published < b.published || a.published == b.published && a.rank < b.rank
}

func (h byTime) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].turn.index, h[j].turn.index = i, j
}

func (h *byTime) Push(p any) {
	p.(*partition).turn.index = len(*h)
	*h = append(*h, p.(*partition))
}

func (h *byTime) Pop() any {
	last := len(*h) - 1
	(*h)[last], *h = nil, (*h)[:last]
	return nil
}
