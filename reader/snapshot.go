package reader

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/position"
)

// Compaction forgets deletions, so the compacted copy is safe only for a reader that has
// nothing yet. Progress.Snapshot is where that starting snapshot ends. Beyond it a view
// reads the original log, and a plain reader reports what compaction has removed.
//
// A view's snapshot must end at or before the last entry compacted when it began. Up to
// there, a later compaction can only remove what the log goes on to replace or delete.
// The broker does not name that entry, but each that the copy lacks lies at or before it.

const (
	// holeWindow is how many entries in a row are compared in the log and the copy.
	holeWindow = 16
	// holePatience ends a search that the broker holds up. Reading more of the log is never wrong.
	holePatience = 2 * time.Second
)

// errSwitch ends a stream of the copy when the log is due, or the other way round.
var errSwitch = errors.New("the stream is of the wrong kind")

// inCopy reports whether the partition is to be read through a compacted cursor.
func (p *partition) inCopy() bool {
	opts := p.gen.reader.opts
	return opts.ReadCompacted && (!opts.mode.View || p.cursor.Received().InSnapshot())
}

// source is the handle that inCopy calls for.
func (p *partition) source() source.Partition {
	if p.inCopy() {
		return p.gen.reader.topics.Partition(p.name)
	}
	return p.gen.reader.topics.Log(p.name)
}

// checkSource returns errSwitch unless the stream is the one from which a view takes
// next, an entry or a head that nothing comes before. replay is that of next.
func (p *pump) checkSource(next, replay mark.ID, isEntry bool) error {
	if !p.gen.reader.opts.mode.View {
		return nil
	}
	received := p.cursor.Received()
	switch {
	case p.feed.inCopy && (!isEntry || received.Snapshot.After().Before(next.WithSlot(mark.Whole, 0).After())):
		p.cursor.Pass(received.Snapshot, mark.Earlier(mark.Earlier(received.Replay, replay), next.FirstChunk()))
	case received.Through.IsZero() && received.Snapshot.IsZero():
		// The partition was empty. What has come and gone since is in the copy.
		if isEntry {
			next = next.FirstEntry().LedgerStart()
		}
		p.cursor.Snapshot(next, 0, nil)
	}
	if p.feed.inCopy != p.inCopy() {
		return errSwitch
	}
	return nil
}

// snapshot returns the end of the starting snapshot, for a reader that begins after through.
func (l locator) snapshot(ctx context.Context, name layout.Name, through, head mark.ID) (end mark.ID, err error) {
	if !l.mode.View {
		return l.plainSnapshot(ctx, name, head)
	}
	view := l.View
	end, err = l.viewSnapshot(ctx, name, through, head, view.WholeLog)
	if err == nil && view.OnSnapshot != nil {
		view.OnSnapshot(name.String(), position.Position(end))
	}
	return end, err
}

// viewSnapshot takes in what the log has lost and, unless wholeLog, as much more as is known to be compacted.
func (l locator) viewSnapshot(ctx context.Context, name layout.Name, through, head mark.ID, wholeLog bool) (end mark.ID, err error) {
	compacted := l.topics.Partition(name)
	if head.IsZero() || head.Entry() < 0 {
		return head, nil
	}
	log := l.topics.Log(name)
	oldest, err := source.First(ctx, log, mark.ID{}, head)
	if err != nil || oldest.ID.IsZero() {
		return head.WithSlot(mark.Whole, 0), err
	}
	// Only what has been compacted is ever trimmed.
	end = mark.Later(oldest.ID.FirstEntry().LedgerStart(), through)
	// The broker compacts an encrypted batch by its first key alone, so the copy may lack keys that the log has.
	if wholeLog || l.Decryption != nil {
		return end.WithSlot(mark.Whole, 0), nil
	}
	hole, err := lastHole(end, head, func(from mark.ID) (mark.ID, error) {
		ctx, cancel := context.WithTimeout(ctx, holePatience)
		defer cancel()
		return holeIn(ctx, compacted, log, from, head)
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = ctx.Err()
	}
	// A view that comes to rest at the end of its snapshot counts as having found the log empty.
	last := head.WithSlot(mark.Whole, 0)
	if !hole.After().Before(last.After()) {
		hole = last.Previous()
	}
	return mark.Later(end, hole).WithSlot(mark.Whole, 0), err
}

// plainSnapshot ends where compaction does, which only the admin API says. Failing that it takes in
// the whole log: at a sampled end, the holes that the samples missed would raise false alarms.
func (l locator) plainSnapshot(ctx context.Context, name layout.Name, head mark.ID) (mark.ID, error) {
	storage, _ := l.topics.Storage(ctx, name, false)
	if len(storage.Ledgers) > 0 {
		index := name.Index()
		if !storage.Horizon.IsZero() {
			return storage.Horizon.WithPartition(index).WithSlot(mark.Whole, 0), nil
		}
		return mark.ID{}, nil
	}
	log := l.topics.Partition(name).Log()
	log.Close()
	end, err := log.Last(ctx)
	return mark.Later(end, head).WithSlot(mark.Whole, 0), err
}

// lastHole samples the log between floor and head for a late hole, first back from the head
// and then on from a find. It misses only sparse holes, where the copy saves little.
func lastHole(floor, head mark.ID, holeFrom func(mark.ID) (mark.ID, error)) (hole mark.ID, err error) {
	at := func(ledger, entry int64) mark.ID { return mark.NewID(ledger, entry, mark.Whole, head.Partition()) }
	first := at(floor.Ledger(), floor.Entry()+1)
	for from, entries, ledgers := at(head.Ledger(), head.Entry()+1), int64(holeWindow), int64(1); hole.IsZero(); {
		switch {
		case err != nil || from.Compare(first) <= 0:
			return hole, err
		case from.Entry() > 0:
			from, entries = at(from.Ledger(), max(from.Entry()-entries, 0)), 4*entries
		default: // a ledger that is not this partition's stands for the next one that is
			from, ledgers = at(from.Ledger()-ledgers, 0), 4*ledgers
		}
		hole, err = holeFrom(mark.Later(from, first))
	}
	for step := int64(1); step > 0; {
		later, err := holeFrom(at(hole.Ledger(), hole.Entry()+1+(step-1)*holeWindow))
		switch {
		case err != nil:
			return hole, err
		case later.IsZero():
			step /= 4
		default:
			hole, step = later, min(4*step, 1<<20)
		}
	}
	return hole, nil
}

// holeIn compares a window of the log with the copy.
// It returns the last entry of which compaction has removed anything.
func holeIn(ctx context.Context, compacted, log source.Partition, from, head mark.ID) (hole mark.ID, err error) {
	var stored []source.Entry
	err = source.ScanAhead(ctx, log, from, head, holeWindow, func(e source.Entry) bool {
		stored = append(stored, withoutPayloads(e))
		return len(stored) < holeWindow
	})
	if err != nil || len(stored) == 0 {
		return hole, err
	}
	first := stored[0].ID.FirstEntry()
	err = source.ScanAhead(ctx, compacted, first, stored[len(stored)-1].ID, len(stored), func(kept source.Entry) bool {
		stored = slices.DeleteFunc(stored, func(e source.Entry) bool { return e.End() == kept.End() && e.Count() <= kept.Count() })
		return true
	})
	for _, e := range stored {
		if err == nil && e.Count() > 0 {
			hole = mark.NewID(e.ID.Ledger(), e.ID.Entry(), mark.Whole, e.ID.Partition())
		}
	}
	return hole, err
}
