package tail

import (
	"math"
	"time"
)

// A hole is a jump in the entry numbers that a stream is sent. It may hold markers, aborted or
// filtered messages, or what compaction has removed. Or it holds messages that are still stored,
// because an operator or a time to live has moved the cursor over them.
//
// The cursor's mark-delete position tells them apart, for the price of a round trip. A move puts it
// past the hole. The broker also acknowledges markers by itself, but that does not carry it over
// an entry which the stream has yet to acknowledge. So a stream stays one entry behind while it can.

const (
	// An idle stream has to acknowledge its last entry too, or it would never hear that the topic is
	// terminated. Each time that this has cost it a second cursor, it waits longer, within these bounds.
	firstAckDelay = time.Second
	maxAckDelay   = 10 * time.Second
	// awaitedAckDelay is the most while someone waits for a head that may never come.
	awaitedAckDelay = 300 * time.Millisecond

	// maxLooks ends the look into a hole if every cursor seems to have been moved, as an entry filter can make it seem.
	maxLooks = 5
)

// holes is what a stream knows of the holes ahead of it.
type holes struct {
	// cleared is the entry up to which the present cursor's entries are taken with no further check.
	cleared Place
	// doubted is the entry up to which they are taken although the check proved nothing.
	doubted Place
	check   holeCheck

	// ackDelay is how long after lastTaken an idle stream acknowledges its last entry.
	ackDelay  time.Duration
	lastTaken time.Time
}

// A holeCheck lasts while the stream is CheckingCursor or LookingIntoHole.
type holeCheck struct {
	entry Place // the first after the hole
	back  Place // the last that was queued before the broker was asked
	// cursorInHole says that the broker has answered, and has the cursor before entry.
	cursorInHole bool
	looks        int
}

// mayAckAll reports whether an idle stream has waited long enough to acknowledge its last entry.
func (h *holes) mayAckAll(headAwaited bool, now time.Time) bool {
	delay := h.ackDelay
	if headAwaited {
		delay = min(delay, awaitedAckDelay)
	}
	return now.Sub(h.lastTaken) >= delay
}

// FollowsUncheckedHole reports whether a check is due before an entry is taken. The reader itself looks
// into each change of ledger in the original log. A probe lives for too short a time to be worth it.
func (t *Tail) FollowsUncheckedHole(at Place) bool {
	last := t.progress.last
	isHole := last != Start && last.Next().Before(at)
	if !isHole || t.config.Probe {
		return false
	}
	isOurs := t.config.Compacted || last.Ledger == at.Ledger
	return isOurs && t.holes.cleared.Before(at)
}

// checkCursor takes the broker's word on where the cursor stands. If nobody has
// moved it, the holes between the queued entries are not lost messages.
func (t *Tail) checkCursor(answer Answer) {
	check := &t.holes.check
	if t.progress.last.Before(answer.Passed) {
		check.cursorInHole = answer.Passed.Before(check.entry)
		t.move(cursorPassed)
		return
	}
	t.holes.cleared = check.back
	t.move(done)
}

// Hole says where a second cursor is to look: from Last, up to the entry after the hole.
// It leaves the first unacknowledged, so that only a move can take it past that.
func (t *Tail) Hole() (from, through Place) {
	last := t.progress.last
	return Place{last.Ledger, max(last.Entry, 0)}, t.holes.check.entry
}

// Looked takes the first entry after Last that the second cursor was sent, or Start if there was none,
// and the broker's answer about that cursor. The state stays the same if another look is due.
func (t *Tail) Looked(next Place, second Answer, sub Status) {
	check := &t.holes.check
	check.looks++
	secondMoved := t.progress.last.Before(second.Passed)
	// With no entry to leave unacknowledged, a marker looks like a move each time.
	canTell := t.progress.begun && !t.config.Compacted
	if secondMoved && canTell && check.looks < maxLooks {
		return
	}

	if !t.config.Compacted && next.Ledger != check.entry.Ledger {
		// Retention has taken the ledger, and moved the cursor. The queue has all that is left of it.
		t.holes.cleared = Place{check.entry.Ledger, math.MaxInt64}
		t.holes.doubted = Later(t.holes.doubted, t.holes.cleared)
		t.move(done)
		return
	}
	if secondMoved {
		t.holes.doubted = Later(t.holes.doubted, next)
	}
	switch {
	case next == check.entry && check.cursorInHole:
		// The broker has acknowledged the hole and nothing beyond it.
		t.holes.cleared = check.back
		if t.progress.begun {
			t.holes.ackDelay = min(max(2*t.holes.ackDelay, firstAckDelay), maxAckDelay)
		}
		t.move(done)
	case sub.Err != nil:
		t.end(sub.Err)
	default:
		t.replaceCursor(cursorUnusable)
		t.holes.cleared = next
	}
}
