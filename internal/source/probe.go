package source

import (
	"context"
	"errors"
	"io"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// Scan shows visit the entries from from through head, on a probe of its own,
// until visit returns false. head must once have been the partition's Last.
func Scan(ctx context.Context, p Partition, from, head mark.ID, visit func(Entry) bool) error {
	return ScanAhead(ctx, p, from, head, 1, visit)
}

// ScanAhead is Scan for a visit that expects to take so many entries.
func ScanAhead(ctx context.Context, p Partition, from, head mark.ID, ahead int, visit func(Entry) bool) error {
	for overshot := false; !head.IsZero() && from.Compare(head) <= 0; {
		stream, err := p.Open(ctx, StreamOptions{From: from, Ahead: ahead})
		if err != nil {
			return err
		}
		stream.Await(head)
		from, err = drain(ctx, stream, from, head, visit)
		stream.Close()
		switch {
		case errors.Is(err, errOvershot) && overshot:
			return nil
		case errors.Is(err, errOvershot):
			overshot = true
		case !errors.Is(err, ErrReplace):
			return err
		}
	}
	return nil
}

// errOvershot is for a probe that has passed head without meeting it. That entry
// may be gone, or else the probe's cursor was moved, so it takes two to believe it.
var errOvershot = errors.New("the probe has passed its head")

// drain is Scan on one Stream. It returns where another would go on.
func drain(ctx context.Context, stream Stream, from, head mark.ID, visit func(Entry) bool) (mark.ID, error) {
	for {
		run, err := stream.Read(ctx)
		if errors.Is(err, io.EOF) {
			return from, nil
		} else if err != nil {
			return from, err
		}
		if run.Release != nil {
			run.Release()
		}
		for _, e := range run.Entries {
			if e.ID.Compare(from) < 0 {
				continue
			}
			if e.ID.Compare(head) > 0 {
				return from, errOvershot
			}
			if !visit(e) || !e.End().Before(head.After()) {
				return from, nil
			}
			from = entryAt(e.ID.Ledger(), e.ID.Entry()+1)
		}
		if !run.Passed.IsZero() {
			return from, nil
		}
	}
}

// First returns the first entry from from through head. Its ID is zero if there is none.
func First(ctx context.Context, p Partition, from, head mark.ID) (first Entry, err error) {
	err = Scan(ctx, p, from, head, func(e Entry) bool {
		first = e
		return false
	})
	return first, err
}

// Search bisects for the last entry through head that is early, given that
// the early ones all come first. Its ID is zero if none is.
func Search(ctx context.Context, p Partition, head mark.ID, early func(Entry) bool) (Entry, error) {
	var best Entry
	var err error
	// improves moves best to the first entry from from on, if that is early.
	improves := func(from mark.ID) bool {
		var e Entry
		if err == nil {
			e, err = First(ctx, p, from, head)
		}
		if e.ID.IsZero() || !early(e) {
			return false
		}
		best = e
		return true
	}
	if !improves(mark.ID{}) {
		return Entry{}, err
	}
	// Ledger numbers are shared by the cluster, so most of them are not ours.
	for beyond := head.Ledger() + 1; beyond-best.ID.Ledger() > 1; {
		if middle := (best.ID.Ledger() + beyond) / 2; !improves(entryAt(middle, 0)) {
			beyond = middle
		}
	}
	// A ledger's length is not known, so gallop past its end first.
	step := int64(1)
	for improves(entryAt(best.ID.Ledger(), best.ID.Entry()+step)) {
		step *= 8
	}
	for beyond := best.ID.Entry() + step; beyond-best.ID.Entry() > 1; {
		if middle := (best.ID.Entry() + beyond) / 2; !improves(entryAt(best.ID.Ledger(), middle)) {
			beyond = middle
		}
	}
	return best, err
}

// End is the cut after the entry.
func (e *Entry) End() mark.Cut {
	return mark.Cut{Ledger: e.ID.Ledger(), Entry: e.ID.Entry(), Slot: mark.LastSlot}
}

func entryAt(ledger, entry int64) mark.ID { return mark.NewID(ledger, entry, mark.Whole, -1) }

// LookBackEntries is how many entries the stock path steps back in search of a first chunk.
const LookBackEntries = 256

// LookBack is where to begin if from may lie inside a chunked message, on a path
// that cannot tell. It stays within the ledger, whose predecessor is not known.
func LookBack(from mark.ID) mark.ID {
	return mark.NewID(from.Ledger(), max(from.Entry()-LookBackEntries, 0), mark.Whole, from.Partition())
}
