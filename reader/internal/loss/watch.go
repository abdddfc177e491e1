package loss

import (
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// maxHeads bounds the heads that a Watch remembers.
const maxHeads = 64

// A Watch keeps what could prove or disprove a loss in one partition. This file has
// what it is told, and suspect.go says when there is a Question.
type Watch struct {
	mode   Mode
	origin Origin
	// unchecked says that the start is a position, and that the partition had no end to check it against.
	unchecked bool
	// anchor is that of Evidence.
	anchor mark.ID
	// anchorBeforeGap is set once a gap has stopped a reader that had no position. It is the anchor
	// until then, which may be zero. A position that is still before the gap must claim no later one.
	anchorBeforeGap *mark.ID
	// heads were seen, oldest first, one for each ledger. One that is neither
	// delivered nor stored proves a loss.
	heads []mark.ID
	// trimmed is the last entry that an empty log was seen to have had.
	trimmed mark.ID
	// oldest is the first entry that was stored when a time before it became the start.
	oldest mark.ID
	// firstInLog is the first message that a view has received from the original log.
	firstInLog mark.ID
	sequences  sequences

	absences absences
	// lagging, idle and missed are those of Reading.
	lagging, idle, missed bool
	// starvedAt is when the broker was last found to have run out of permits.
	starvedAt time.Time
	// fellBehind says that the reader has lagged since it last searched the original log to its end.
	// To catch up does not undo that, as the compacted copy may have lost its tail meanwhile.
	fellBehind bool
	// paused says that the reader has stopped taking entries since it was last level with a head.
	paused bool
	// open is the worst gap with no end that has been told since the last entry.
	open Outcome

	unknown, lost int
}

// NewWatch is for a partition where target resolved to from, given head.
// appeared says that the partition is newer than the reader's start.
func NewWatch(target mark.Spec, from mark.Progress, head mark.ID, appeared bool, mode Mode) Watch {
	placed := !from.Through.IsZero()
	w := Watch{mode: mode, unchecked: placed && head.IsZero() && !mode.Compacted}
	saved, resumed := target.Set.Get(from.Partition)
	switch {
	case resumed:
		w.resume(saved, from)
	case target.Kind == mark.At && head.IsZero() && target.ID.Ledger() == 0 && target.ID.Entry() == 0:
		w.origin, w.absences.worst = Appeared, Away // no ID is lower, so it stands for the first message ever
	case target.Kind == mark.At || target.Kind == mark.After:
		w.absences.worst = Away
	case appeared && (mode.View || !mode.Compacted):
		w.origin, w.absences.worst = Appeared, Away
	case head.IsZero():
		w.origin = WasEmpty
	}
	// An ID that names another partition does not show that this one had the message.
	ours := target.ID.Partition() <= 0 || target.ID.Partition() == from.Through.Partition()
	if target.Kind == mark.At && !head.IsZero() && ours {
		w.remember(target.ID)
	}
	w.setLagging(from.Through.After().Before(head.After()))
	return w
}

func (w *Watch) resume(saved, from mark.Progress) {
	w.absences.worst = Away
	w.remember(from.Head)
	w.sequences.resume(from)
	if !from.Through.IsZero() {
		return
	}
	if isLedgerStart(from.Head) {
		w.anchor = from.Head
	}
	if saved.WasEmpty || saved.Head.IsZero() || isLedgerStart(saved.Head) {
		w.origin = WasEmpty
	}
}

func isLedgerStart(id mark.ID) bool { return !id.IsZero() && id.Entry() < 0 }

// Gaps counts those that were news.
func (w *Watch) Gaps() (unknown, lost int) { return w.unknown, w.lost }

// Unchecked reports whether the start may be past the end. A stream from there
// would hide that, and all that is written before it.
func (w *Watch) Unchecked() bool { return w.unchecked }

// Anchor is the start of the ledger that was open when the partition was seen empty, or zero.
func (w *Watch) Anchor() mark.ID { return w.anchor }

// IsKeptBy reports whether something that is stored, which may be zero, shows that the reader's place is stored too.
func (w *Watch) IsKeptBy(from mark.Progress, stored mark.ID) bool {
	since := mark.Later(from.Through, w.anchor)
	return !since.IsZero() && holds(stored, since.Ledger())
}

// Left records that a stream has ended, or failed to open.
func (w *Watch) Left(kind Presence, now time.Time) {
	if w.paused {
		kind = max(kind, BrieflyAway) // the stream may have ended long before the reader came to its end
	}
	if kind >= BrieflyAway && w.absences.began.IsZero() {
		w.open = Intact // a gap that has been told does not stand for what this absence may cost
	}
	w.absences.begin(kind, now)
	w.idle = false
}

// Replaced records that the topic has come to its end, so that whatever comes next is of a new topic with the same name.
func (w *Watch) Replaced() { w.origin, w.absences.worst, w.open = Appeared, Away, Intact }

// Returned records that a stream is open.
func (w *Watch) Returned(now time.Time) { w.absences.end(now) }

// Interrupted records that the stream which is open now may have missed what came and went in some moment before.
func (w *Watch) Interrupted(now time.Time) {
	w.Left(BrieflyAway, now)
	w.Returned(now)
}

// WasAway reports whether time with no stream is still to be accounted for.
func (w *Watch) WasAway() bool { return w.absences.worst != Connected }

// WasHandedOver reports whether a handover is all that is still to be accounted for.
func (w *Watch) WasHandedOver() bool { return w.absences.worst == HandedOver }

// Accounted records that nothing went missing before the stream that is open now.
func (w *Watch) Accounted() { w.absences.worst = Connected }

// SawHead records an answer of the broker, and forgets the heads that are processed.
func (w *Watch) SawHead(head mark.ID, processed mark.Cut) {
	w.heads = slices.DeleteFunc(w.heads, func(seen mark.ID) bool { return !processed.Before(seen.After()) })
	w.remember(head)
}

func (w *Watch) remember(head mark.ID) {
	last := len(w.heads) - 1
	switch {
	case head.IsZero() || head.Entry() < 0:
	case last >= 0 && w.heads[last].Compare(head) >= 0:
	case last >= 0 && (w.heads[last].Ledger() == head.Ledger() || last+1 == maxHeads):
		w.heads[last] = head
	default:
		w.heads = append(w.heads, head)
	}
}

// seen is the oldest head beyond through, which is the first that retention would take.
func (w *Watch) seen(through mark.ID) mark.ID {
	for _, head := range w.heads {
		if through.After().Before(head.WithSlot(head.Slot(), 0).After()) {
			return head
		}
	}
	return mark.ID{}
}

// SawEmptyLog records the ends of a log that holds no message. The broker's next write
// or load erases them, so it keeps what they prove: that nothing follows from, or that something is gone.
func (w *Watch) SawEmptyLog(from mark.Progress, ends Ends) {
	e := Evidence{From: from, Anchor: w.anchor, EmptyLog: ends}
	switch {
	case e.provenByCount():
		w.anchor = mark.Later(w.anchor, ends.Start)
	case e.confirmedIsGone():
		w.trimmed = ends.Confirmed
	}
}

// SawStored records that something was stored while the stream that is open now was open already.
// If retention had not reached from by then, no time with no stream has cost anything.
func (w *Watch) SawStored(from mark.Progress, stored mark.ID) {
	if !w.inCopy(from) && w.IsKeptBy(from, stored) {
		w.Accounted()
	}
}

// QueueFull records that the reader has stopped taking entries, for want of room.
func (w *Watch) QueueFull() { w.paused = true }

// mayLag reports whether the broker may have had more to send. A direct stream goes on fetching
// while the reader is paused, and says itself when it no longer could.
func (w *Watch) mayLag() bool { return w.lagging || w.paused && !w.mode.Direct }

// Lagging reports whether the broker may have had more to send after the last entry.
func (w *Watch) Lagging() bool { return w.lagging }

func (w *Watch) setLagging(lagging bool) {
	w.lagging = lagging
	w.fellBehind = w.fellBehind || lagging
}

// mayBeOvertaken reports whether compaction may have got ahead of a plain reader of the copy while it lagged.
func (w *Watch) mayBeOvertaken() bool { return w.mode.Compacted && !w.mode.View && w.fellBehind }

// NeedsDeletionSearch reports whether a reader that compaction may have overtaken has caught up.
// No entry may then come to show a deletion that it has missed.
func (w *Watch) NeedsDeletionSearch() bool { return w.mayBeOvertaken() && w.idle }

// Level records that the stream has brought all that the broker had when it was asked, and that all of it has been taken.
func (w *Watch) Level(askedAt time.Time) {
	if askedAt.Before(w.starvedAt) {
		return // the broker answered before it had the next permits
	}
	w.lagging, w.paused = false, false
	w.idle = !w.WasAway() && !w.missed
}

// Received records an entry that is no repeat, and that follows from.
func (w *Watch) Received(from mark.Progress, e *source.Entry) {
	if w.inCopy(from) {
		w.sequences.forget(from.Through.After())
	} else {
		w.sequences.received(e)
	}
	if w.mode.View && w.firstInLog.IsZero() && !w.inCopy(from) && e.Count() > 0 {
		w.firstInLog = e.ID
	}
	if e.ID.Ledger() < w.anchor.Ledger() {
		w.anchor = mark.ID{} // e was on its way when the log was seen empty, and others may have followed it
	}
	if w.origin == Appeared {
		w.origin = WasEmpty
	}
	w.Accounted()
	w.idle, w.unchecked, w.open = false, false, Intact
	w.missed = false
	w.setLagging(len(w.heads) > 0 && e.End().Before(w.heads[len(w.heads)-1].WithSlot(mark.Whole, 0).After()))
}

// Starved records that the broker may have had no permits after the last entry, which may have been a repeat.
func (w *Watch) Starved(now time.Time) {
	w.setLagging(true)
	w.idle, w.starvedAt = false, now
}

// Missed records that the stream saw an entry, had to give it up, and found it gone when it asked again.
func (w *Watch) Missed() { w.missed, w.idle = true, false }

// Stamp adds to a Progress what its next reader needs to find a loss. head is
// the last message known, and first the one that reading began with, if any.
func (w *Watch) Stamp(p mark.Progress, head, first mark.ID) mark.Progress {
	unplaced := p.Through.IsZero()
	seen, anchor := w.seen(p.Through), w.anchor
	if unplaced && w.anchorBeforeGap != nil {
		anchor = *w.anchorBeforeGap
	}
	// The next reader would take the start of an empty log for an anchor.
	mayFollowGap := w.anchorBeforeGap != nil || w.WasAway()
	if unplaced && mayFollowGap && isLedgerStart(head) {
		head = mark.ID{}
	}
	switch {
	case p.Published == 0 && p.Through.After().Before(w.firstInLog.After()):
		p.Head = w.firstInLog // the view may get it and crash, and must not then pass over its loss
	case unplaced && !first.IsZero():
		p.Head = first
	case unplaced && !anchor.IsZero():
		p.Head = anchor
	case !seen.IsZero():
		p.Head = seen
	case head.IsZero() && isLedgerStart(p.Through):
		p.Head = p.Through // a position with no head would pass for an idle cursor's, which may lie past the end
	default:
		p.Head = head
	}
	// A head that was only seen need not be the first message, so the next reader must check its first entry.
	// A view says it in any case, as its next reader must not take a snapshot of what came since.
	onlySeen := first.IsZero() && !p.Head.IsZero() && !isLedgerStart(p.Head)
	p.WasEmpty = unplaced && w.origin != Stored && (w.mode.View || onlySeen)
	w.sequences.stamp(&p)
	return p
}

// News reports whether v is a gap that has not been told. One with no end yet is found again at each look.
func (w *Watch) News(v Verdict) bool { return v.Outcome == Lost || v.Gap() && v.Outcome > w.open }

// Record takes in the Verdict on e.
func (w *Watch) Record(e *Evidence, v Verdict) {
	if e.Question == StartTime {
		w.oldest = e.Oldest.ID
	}
	atTheEnd := e.To == nil && e.Passing.IsZero()
	if atTheEnd && e.Reading.MayMissDeletion {
		w.fellBehind = w.mayLag()
	}
	switch {
	case !e.From.Through.IsZero():
	case !v.Stops() && e.findsNoLog():
		// There is nothing to subscribe to, so the stream will come after the partition's first write.
		w.origin, w.absences.worst = Appeared, Away
	case !v.Stops():
		w.anchor = mark.Later(w.anchor, e.EmptyLog.Start)
	case w.anchorBeforeGap == nil:
		anchor := w.anchor
		w.anchorBeforeGap = &anchor
	}
	if !v.Gap() {
		return
	}
	switch {
	case v.Outcome == Lost:
		w.lost++
	case w.News(v):
		w.unknown++
	}
	if v.Before.IsZero() && e.EmptyLog.Start.IsZero() {
		w.open = max(w.open, v.Outcome)
	} else {
		w.open = Intact
	}
	w.missed = false
	w.sequences.forget(e.From.Through.After())
}
