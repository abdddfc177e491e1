package loss

import (
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// Each method here that returns Evidence returns nil if there is no Question.

func (w *Watch) ask(q Question, from mark.Progress, to *source.Entry, now time.Time) *Evidence {
	e := &Evidence{Question: q, From: from, Anchor: w.anchor, To: to, Seen: w.seen(from.Through), Mode: w.mode}
	e.Reading = w.reading(now)
	e.Reading.SawTrimming = !w.trimmed.IsZero() && e.Since().Compare(w.trimmed) < 0
	e.Reading.BeforeStart = from.PrecedesStart(now.UnixMilli())
	e.Reading.InCopy = w.inCopy(from)
	e.Reading.MayMissDeletion = q == Jump && w.mayMissDeletion(from, to, now)
	// A reader that has watched a partition since it was empty gets its first message, wherever that is.
	watched := e.Reading.wasLevel() && !w.missed
	if w.mode.Strict {
		watched = watched && e.Reading.Presence == Connected
	}
	if w.origin == WasEmpty && e.Since().IsZero() && watched {
		e.Reading.Origin = Stored
	}
	if to != nil {
		// Its first chunk, if it has one, came earlier. That shows nothing of what is stored by now.
		e.Head = to.ID.WithoutFirstChunk()
		e.Sequence = w.sequences.before(to)
	}
	return e
}

// reading has the part of a Reading that does not depend on a place.
func (w *Watch) reading(now time.Time) Reading {
	return Reading{Presence: w.absences.presence(now), Lagging: w.mayLag(), Idle: w.idle, Missed: w.missed, Origin: w.origin}
}

// inCopy reports whether what follows from is read through a compacted cursor.
func (w *Watch) inCopy(from mark.Progress) bool {
	return w.mode.Compacted && (!w.mode.View || from.InSnapshot())
}

// mayMissDeletion reports whether compaction may have removed a deletion on the way from from to e, which may be nil.
func (w *Watch) mayMissDeletion(from mark.Progress, e *source.Entry, now time.Time) bool {
	if !w.mode.Compacted || w.mode.View || from.Through.IsZero() {
		return false
	}
	if w.reading(now).keptUp(w.mode) && !w.fellBehind {
		return false
	}
	if e == nil {
		return true
	}
	if from.InSnapshot() {
		from.Through, from.Indexed = from.Snapshot, false
	}
	whole := e.Count() == len(e.Messages)
	return from.Through.After().Before(e.End()) && (!w.follows(&from, e) || !whole)
}

// justNow is how long before a call a start time may be and still mean the moment of the call.
// It allows for a time that is cut to whole milliseconds, and for little more.
const justNow = 2 * time.Millisecond

// AtStartTime is for a start at a time. called is when the Open or the Seek began.
func (w *Watch) AtStartTime(from mark.Progress, head mark.ID, called, now time.Time) *Evidence {
	// Only an entry before the head shows that the search met an earlier one. It also comes to the head
	// when all through the head has been trimmed meanwhile. A stock client's search does not see every entry.
	atEntry := !from.Through.IsZero() && from.Through.Entry() >= 0
	if w.mode.Direct && atEntry && from.Disorder == 0 && from.Through.After().Before(head.After()) {
		return nil
	}
	if called.Sub(time.UnixMilli(from.NotBefore)) < justNow && now.Sub(called) < maxHandover {
		from.NotBefore = 0 // nothing can have come and gone yet, so this is a start at what is there
		return w.AtStart(from, head, false, now)
	}
	e := w.ask(StartTime, from, nil, now)
	e.Head = head
	return e
}

// AtStart is for any other start, and the gaps that no entry will come to show.
// rangeEmpty says that the range was fixed when the partition had no message.
func (w *Watch) AtStart(from mark.Progress, head mark.ID, rangeEmpty bool, now time.Time) *Evidence {
	switch {
	case w.mode.View && from.InSnapshot():
		return nil
	case rangeEmpty && !head.IsZero():
		if from.Through.IsZero() && !w.WasAway() {
			return nil
		}
		return w.ask(Jump, from, nil, now)
	case !head.IsZero():
		return nil // the first entry will show it
	}
	e := w.ask(Jump, from, nil, now)
	e.Has |= Head
	if !e.Since().IsZero() || !e.Seen.IsZero() {
		return e
	}
	// With no place there is little to find, but the ends of the log give the reader one.
	if !w.mode.Direct || e.Reading.InCopy {
		w.Accounted()
		return nil
	}
	return e
}

// BeforeEntry is for an entry that is no repeat.
func (w *Watch) BeforeEntry(from mark.Progress, e *source.Entry, now time.Time) *Evidence {
	var suspect bool
	switch through := from.Through; {
	case through.IsZero():
		suspect = w.suspectsFirst(e)
		if !suspect && e.ID.FirstEntry().Entry() > 0 && !w.inCopy(from) {
			return w.ask(Beginning, from, e, now)
		}
	case w.follows(&from, e):
		suspect = w.mayMissDeletion(from, e, now)
	case through.Ledger() == e.ID.Ledger():
		suspect = w.suspectsHole(from, e, now)
	default:
		suspect = true
	}
	if !suspect {
		return nil
	}
	return w.ask(Jump, from, e, now)
}

// suspectsFirst is for the first entry of a reader that has no position.
func (w *Watch) suspectsFirst(e *source.Entry) bool {
	olderThanE := func(known mark.ID) bool { return !known.IsZero() && known.Ledger() < e.ID.Ledger() }
	if w.missed || olderThanE(w.seen(mark.ID{})) || olderThanE(w.oldest) {
		return true
	}
	if !w.anchor.IsZero() {
		return olderThanE(w.anchor)
	}
	return w.WasAway()
}

// suspectsHole is for entries that are left out within a ledger.
func (w *Watch) suspectsHole(from mark.Progress, e *source.Entry, now time.Time) bool {
	seen := w.seen(from.Through)
	if !seen.IsZero() && seen.Compare(e.ID.FirstEntry()) < 0 {
		return true
	}
	if w.inCopy(from) {
		return w.mayMissDeletion(from, e, now)
	}
	return !e.HoleChecked
}

// follows reports whether nothing can stand between from and e. Others may stand among the chunks of e,
// so a hole there is excused only if the path hides chunks, and within a ledger, which retention takes whole.
func (w *Watch) follows(from *mark.Progress, e *source.Entry) bool {
	through := from.Through
	if !through.EndsEntry() && through.WithSlot(mark.Whole, 0).After().Before(e.End()) {
		return false // the rest of a batch comes first
	}
	if first, counted := e.FirstIndex(); from.Indexed && counted && first == from.Index+1 {
		return true
	}
	next := mark.NewID(through.Ledger(), through.Entry()+1, mark.Whole, 0)
	adjoins := e.ID.Entry() <= next.Entry() || !w.mode.Direct && e.ID.FirstEntry().Compare(next) <= 0
	return adjoins && e.ID.Ledger() == next.Ledger()
}

// BeforeStream is for a stream's first entry. Nothing after from need be missing,
// and yet a chunked message that ends after it may have lost its start.
func (w *Watch) BeforeStream(from mark.Progress, first *source.Entry, now time.Time) *Evidence {
	if from.Replay.IsZero() || holds(first.ID, from.Replay.Ledger()) {
		return nil
	}
	return w.ask(Replay, from, first, now)
}

// BeforePass is for passing a head that was not delivered.
func (w *Watch) BeforePass(from mark.Progress, head mark.ID, now time.Time) *Evidence {
	e := w.ask(Jump, from, nil, now)
	e.Passing = head
	switch {
	case e.Reading.InCopy && !e.Reading.MayMissDeletion:
		return nil
	case e.Since().IsZero() && e.Seen.IsZero() && !w.WasAway() && !w.missed:
		return nil
	}
	return e
}

// AtEnd is for the end of a terminated topic. behind says that head has not been received.
func (w *Watch) AtEnd(from mark.Progress, head mark.ID, behind bool, now time.Time) *Evidence {
	mayHaveMissed := w.WasAway() || w.mayLag() || w.mayBeOvertaken()
	if !behind && (!mayHaveMissed || w.open != Intact) {
		return nil
	}
	return w.BeforePass(from, head, now)
}

// WhenEmptied is for a partition that holds nothing any more. Messages may have
// come and gone, and no entry will come to show it.
func (w *Watch) WhenEmptied(from mark.Progress, now time.Time) *Evidence {
	if from.Through.IsZero() {
		return nil
	}
	return w.AtEnd(from, mark.ID{}, false, now)
}

// WhenDeleted is for a partition that no longer exists.
func (w *Watch) WhenDeleted(from mark.Progress, now time.Time) *Evidence {
	return w.ask(Deleted, from, nil, now)
}
