package tail

import (
	"math"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// A Place is an entry's position in the log.
type Place struct{ Ledger, Entry int64 }

var (
	// Start stands before every entry, and so also for "none". As a place to read from, it is the earliest.
	Start = Place{-1, -1}
	// Latest, as a place to read from, is after all that has been written.
	Latest = Place{math.MaxInt64, math.MaxInt64}
)

// At returns the place of an entry.
func At(ledger, entry int64) Place { return Place{ledger, entry} }

// PlaceOf returns the place of a message's entry.
func PlaceOf(id mark.ID) Place {
	if id.IsZero() {
		return Start
	}
	return Place{id.Ledger(), id.Entry()}
}

// ID names the whole entry, on the partition with that index.
func (p Place) ID(partition int32) mark.ID {
	if p.Ledger < 0 {
		return mark.ID{}
	}
	return mark.NewID(p.Ledger, p.Entry, mark.Whole, partition)
}

func (p Place) Before(q Place) bool {
	if p.Ledger != q.Ledger {
		return p.Ledger < q.Ledger
	}
	return p.Entry < q.Entry
}

// Next is where to read from in order to get what follows p.
func (p Place) Next() Place {
	if p == Start {
		return Start
	}
	return Place{p.Ledger, p.Entry + 1}
}

// Previous is where a reader stands that is about to read p. It stays within the ledger.
func (p Place) Previous() Place {
	if p.Ledger < 0 {
		return Start
	}
	return Place{p.Ledger, max(p.Entry-1, -1)}
}

func Earlier(p, q Place) Place {
	if p.Before(q) {
		return p
	}
	return q
}

func Later(p, q Place) Place {
	if p.Before(q) {
		return q
	}
	return p
}
