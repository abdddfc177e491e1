package source

import (
	"slices"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// Storage is what the admin API says of a partition. The zero value says nothing.
type Storage struct {
	Created    int64    // Unix milliseconds
	Ledgers    []Ledger // retained, oldest first
	Confirmed  mark.ID  // the last entry written, even if it is a marker or trimmed
	Horizon    mark.ID  // at or before the last entry that has been compacted
	Terminated bool
	Untrimmed  bool // no ledger has ever been removed
}

// A Ledger is one of a partition's, and how many entries it holds.
type Ledger struct{ ID, Entries int64 }

// Lists reports whether a ledger is retained.
func (s Storage) Lists(ledger int64) bool {
	return slices.ContainsFunc(s.Ledgers, func(l Ledger) bool { return l.ID == ledger })
}

// EntriesBetween counts the entries after from and through head, if the ledgers in between are all listed.
func (s Storage) EntriesBetween(from mark.Cut, head mark.ID) (count int64, known bool) {
	if from.Slot != mark.LastSlot {
		count++ // the rest of its entry
	}
	if from.Ledger == head.Ledger() {
		return count + head.Entry() - from.Entry, true
	}
	known = from == mark.Start
	for _, ledger := range s.Ledgers {
		switch {
		case ledger.ID == head.Ledger():
			return count + head.Entry() + 1, known
		case ledger.ID == from.Ledger:
			count, known = count+ledger.Entries-from.Entry-1, true
		case ledger.ID > from.Ledger:
			count += ledger.Entries
		}
	}
	return 0, false
}
