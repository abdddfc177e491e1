package hold

import (
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// A place is where a view stands in one partition. What follows from it is decided here, without the broker.
type place struct {
	mark.Progress
	// given is false where the view has yet to begin. It then needs whatever is stored.
	given bool
}

func placeIn(set mark.Set, partition layout.Name) place {
	progress, given := set.Get(partition)
	return place{progress, given}
}

// releasable is the last entry that is wholly done, and that no chunked message needs again.
func (p place) releasable() mark.ID {
	if p.Through.IsZero() {
		return mark.ID{}
	}
	last := entryOf(p.Through)
	if !p.Through.EndsEntry() {
		last = last.Previous()
	}
	if !p.Replay.IsZero() {
		last = last.AtMost(p.Replay.FirstEntry().Previous())
	}
	return last
}

// bound is the entry after which the view reads the log. What comes before the end of a
// snapshot is read from the compacted copy.
func (p place) bound() mark.ID { return mark.Later(p.releasable(), p.Snapshot) }

// isPassedBy reports whether a subscription with this mark-delete position has let go of anything after p.
func (p place) isPassedBy(markDelete mark.ID) bool { return before(p.bound(), markDelete) }

// isKeptFrom reports whether a log that begins in the oldest ledger has all that follows p.
func (p place) isKeptFrom(oldest int64) bool {
	bound := p.bound()
	switch {
	case !p.given:
		return true
	case !bound.IsZero():
		return oldest <= bound.Ledger()
	case p.Head.IsZero(), p.WasEmpty && !isLedgerStart(p.Head):
		return false // every message ever written is due, and nothing shows which was the first
	}
	return oldest <= p.Head.Ledger() // a message, or the ledger that was open while there was none
}

func entryOf(id mark.ID) mark.ID {
	return mark.NewID(id.Ledger(), id.Entry(), mark.Whole, id.Partition())
}

// entryAfter is "none", which stands for the oldest entry, after "none".
func entryAfter(id mark.ID) mark.ID {
	if id.IsZero() {
		return id
	}
	return mark.NewID(id.Ledger(), id.Entry()+1, mark.Whole, id.Partition())
}

func before(a, b mark.ID) bool { return a.After().Before(b.After()) }

func isLedgerStart(id mark.ID) bool { return id.Entry() < 0 }
