package loss

import (
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

const (
	// maxHeads bounds the heads that a Watch remembers.
	maxHeads = 64
	// holeTrust is how long holes within a ledger go unchecked after one was looked
	// into. Markers and aborts leave too many to look into each.
	holeTrust = 10 * time.Second
)

// A Watch keeps what could prove a loss in one partition, and says when there is
// a Question. Each method that returns Evidence returns nil if there is none.
type Watch struct {
	mode  Mode
	start start
	// heads were seen, oldest first, one for each ledger. One that is neither
	// delivered nor stored proves a loss.
	heads []mark.ID
	// oldest is the first entry that was stored when a time before it became the start.
	oldest mark.ID
	// firstInLog is the first message that a view has received from the original log.
	firstInLog mark.ID
	// holeChecked is when a hole within a ledger was last looked into.
	holeChecked time.Time

	// away says that time has passed with no stream since the last entry.
	away bool
	// backlog says that there has been one since the reader was last level with the head.
	backlog bool
	// idle says that the stream was waiting for the next entry with nothing left to
	// bring. The broker sends such a stream that entry as soon as it is written.
	idle bool
	// gapOpen says that a gap with no end yet has been reported since the last entry.
	gapOpen bool

	unknown, lost int
}

// A Mode is how the reader stands to chunks and compaction.
type Mode struct {
	// SeesChunks says that streams show each chunk as an entry.
	SeesChunks bool
	// With Compacted, View says that the original log is read after the starting snapshot.
	Compacted, View bool
	// Disposable is that of topics.View.
	Disposable bool
	// Trusting says that a log which was empty at the snapshot needs no proof of where it goes on:
	// a hold keeps it, or the path cannot tell, and a rebuild would be in the same place.
	Trusting bool
}

// A start says what the first entry has to show.
type start int

const (
	// settled has a position that was checked, or else takes whatever is still stored.
	settled start = iota
	// unchecked has a position, but the partition had no end to check it against.
	unchecked
	// empty has no position, because the partition had no message.
	empty
	// owed is empty, and since then messages may have come and gone unseen.
	owed
)

// NewWatch is for a partition where target resolved to from, given head.
func NewWatch(target mark.Spec, from mark.Progress, head mark.ID, mode Mode) Watch {
	w := Watch{mode: mode, backlog: true}
	switch {
	case head.IsZero() && from.Through.IsZero():
		w.start = empty
	case head.IsZero() && !mode.Compacted:
		w.start = unchecked
	}
	if saved, ok := target.Set.Get(from.Partition); ok {
		w.remember(from.Head)
		wasEmpty := saved.Head.IsZero() || saved.WasEmpty
		if w.away = !head.IsZero() || !wasEmpty; wasEmpty && from.Through.IsZero() {
			w.start = owed
		}
	}
	// An ID that names another partition does not show that this one had the message.
	ours := target.ID.Partition() <= 0 || target.ID.Partition() == from.Through.Partition()
	if target.Kind == mark.At && !head.IsZero() && target.ID.Entry() >= 0 && ours {
		w.remember(target.ID)
	}
	return w
}

// Gaps counts those that were news.
func (w *Watch) Gaps() (unknown, lost int) { return w.unknown, w.lost }

// Unchecked reports whether the start may be past the end. A stream from there
// would hide that, and all that is written before it.
func (w *Watch) Unchecked() bool { return w.start == unchecked }

// SawHead records an answer of the broker, and forgets the heads that are processed.
// missed says that the head before had not been received, and level that this one has.
func (w *Watch) SawHead(head mark.ID, processed mark.Cut, missed, level bool) {
	w.heads = slices.DeleteFunc(w.heads, func(seen mark.ID) bool { return !processed.Before(seen.After()) })
	w.remember(head)
	w.backlog = missed || w.backlog && !level
}

func (w *Watch) remember(head mark.ID) {
	last := len(w.heads) - 1
	switch {
	case head.IsZero() || head.Entry() < 0 || last >= 0 && w.heads[last].Compare(head) >= 0:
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

// Paused records that the reader has stopped taking entries, for want of room.
func (w *Watch) Paused() { w.backlog = true }

// Away records that time passes with no stream.
func (w *Watch) Away() {
	if w.away, w.idle = true, false; w.start == empty {
		w.start = owed
	}
}

// WasAway reports whether time with no stream is still to be accounted for.
func (w *Watch) WasAway() bool { return w.away }

// Idle records that the stream has brought all that there is, and that all of it has been taken.
func (w *Watch) Idle() { w.idle = w.idle || !w.away }

// inCopy reports whether what follows from is read through a compacted cursor.
func (w *Watch) inCopy(from mark.Progress) bool {
	return w.mode.Compacted && (!w.mode.View || from.InSnapshot())
}

// exposed reports whether compaction may have removed a deletion on the way from from to e, which may be nil.
func (w *Watch) exposed(from mark.Progress, e *source.Entry) bool {
	if !w.mode.Compacted || w.mode.View || w.idle || from.Through.IsZero() {
		return false
	}
	if from.InSnapshot() {
		from.Through, from.Indexed = from.Snapshot, false
	}
	return e == nil || from.Through.After().Before(e.End()) && (!w.follows(&from, e) || e.Count() < len(e.Messages))
}

// Back records that a stream is open, and that the time without one is accounted for.
func (w *Watch) Back() { w.away = false }

// Received records an entry that is no repeat, and that follows from.
func (w *Watch) Received(from mark.Progress, e *source.Entry) {
	if w.mode.View && w.firstInLog.IsZero() && !w.inCopy(from) && e.Count() > 0 {
		w.firstInLog = e.ID
	}
	if w.away, w.idle, w.gapOpen = false, false, false; w.start == unchecked {
		w.start = settled
	}
}

// Stamp adds to a Progress what its next reader needs to find a loss. head is
// the last message known, and first the one that reading began with, if any.
func (w *Watch) Stamp(p mark.Progress, head, first mark.ID) mark.Progress {
	if p.Head = w.seen(p.Through); p.Head.IsZero() {
		p.Head = head
	}
	if p.Through.IsZero() && !first.IsZero() {
		p.Head = first
	}
	if p.Published == 0 && p.Through.After().Before(w.firstInLog.After()) {
		p.Head = w.firstInLog // the view may get it and crash, and must not then pass over its loss
	}
	// A head that was only seen need not be the first message, so the next reader must check its first entry.
	// A view says it in any case, as its next reader must not take a snapshot of what came since.
	p.WasEmpty = (w.start == empty || w.start == owed) && p.Through.IsZero() && (w.mode.View || first.IsZero() && !p.Head.IsZero())
	return p
}

func (w *Watch) ask(q Question, from mark.Progress, to *source.Entry) *Evidence {
	e := &Evidence{
		Question: q, From: from, To: to, Seen: w.seen(from.Through),
		Reading: Reading{
			Compacted: w.inCopy(from), Prompt: !w.away && !w.backlog, Owed: w.start == owed, Idle: w.idle,
			View: w.mode.View, Trusting: w.mode.Trusting, Disposable: w.mode.Disposable, Exposed: q == Jump && w.exposed(from, to),
		},
	}
	if to != nil {
		e.Head = to.ID
	}
	return e
}

// AtStartTime is for a start at a time. exact says that the search saw every
// entry, which a stock client's does not.
func (w *Watch) AtStartTime(from mark.Progress, head mark.ID, exact bool, now time.Time) *Evidence {
	// Only an entry before the head shows that the search met an earlier one. It
	// also comes to the head when all through the head has been trimmed meanwhile.
	met := exact && !from.Through.IsZero() && from.Through.Entry() >= 0 && from.Through.After().Before(head.After())
	if met || head.IsZero() && now.Sub(time.UnixMilli(from.NotBefore)) < time.Second {
		return nil
	}
	return &Evidence{Question: StartTime, From: from, Head: head}
}

// AtStart is for any other start, and the gaps that no entry will come to show.
// rangeEmpty says that the range was fixed when the partition had no message.
func (w *Watch) AtStart(from mark.Progress, head mark.ID, rangeEmpty bool) *Evidence {
	placed := !from.Through.IsZero()
	if w.mode.View && from.InSnapshot() {
		return nil
	}
	if rangeEmpty && (placed || w.away) || head.IsZero() && (placed || !w.seen(from.Through).IsZero()) {
		e := w.ask(Jump, from, nil)
		e.Reading.Prompt, e.Reading.Owed = false, e.Reading.Owed || head.IsZero()
		return e
	}
	return nil
}

// BeforeEntry is for an entry that is no repeat.
func (w *Watch) BeforeEntry(from mark.Progress, e *source.Entry, now time.Time) *Evidence {
	var suspect bool
	switch through := from.Through; {
	case through.IsZero():
		if e.Missed && from.Head.IsZero() {
			w.start = owed
		}
		gone := func(seen mark.ID) bool { return !seen.IsZero() && seen.Ledger() < e.ID.Ledger() }
		suspect = w.away || w.start == owed && e.Indexed || e.Missed || gone(w.seen(through)) || gone(w.oldest)
		if !suspect && e.ID.FirstEntry().Entry() > 0 && !w.inCopy(from) {
			return w.ask(Beginning, from, e)
		}
	case w.follows(&from, e):
		suspect = w.exposed(from, e)
	case through.Ledger() == e.ID.Ledger():
		seen := w.seen(through)
		suspect = (!w.inCopy(from) || w.exposed(from, e)) && now.Sub(w.holeChecked) > holeTrust || !seen.IsZero() && seen.Compare(e.ID.FirstEntry()) < 0
	default:
		suspect = true
	}
	if !suspect {
		return nil
	}
	return w.ask(Jump, from, e)
}

// follows reports whether nothing can stand between from and e. Others may stand among the chunks of e,
// so a hole there is excused only if the path hides chunks, and within a ledger, which retention takes whole.
func (w *Watch) follows(from *mark.Progress, e *source.Entry) bool {
	if !from.Through.EndsEntry() && from.Through.WithSlot(mark.Whole, 0).After().Before(e.End()) {
		return false // the rest of a batch comes first
	}
	first, counted := e.FirstIndex()
	next := mark.NewID(from.Through.Ledger(), from.Through.Entry()+1, mark.Whole, 0)
	adjoins := e.ID.Entry() <= next.Entry() || !w.mode.SeesChunks && e.ID.FirstEntry().Compare(next) <= 0
	return adjoins && e.ID.Ledger() == next.Ledger() || from.Indexed && counted && first == from.Index+1
}

// BeforeStream is for a stream's first entry. Nothing after from need be missing,
// and yet a chunked message that ends after it may have lost its start.
func (w *Watch) BeforeStream(from mark.Progress, first *source.Entry) *Evidence {
	if from.Replay.IsZero() || holds(first.ID, from.Replay.Ledger()) {
		return nil
	}
	return w.ask(Replay, from, first)
}

// BeforePass is for passing a head that was not delivered.
func (w *Watch) BeforePass(from mark.Progress, head mark.ID) *Evidence {
	if w.inCopy(from) && !w.exposed(from, nil) || from.Through.IsZero() && !w.away && w.seen(mark.ID{}).IsZero() {
		return nil
	}
	e := w.ask(Jump, from, nil)
	e.Passing = head
	return e
}

// AtEnd is for the end of a terminated topic. behind says that head has not been received.
func (w *Watch) AtEnd(from mark.Progress, head mark.ID, behind bool) *Evidence {
	if !behind && (!w.away || w.gapOpen) {
		return nil
	}
	return w.BeforePass(from, head)
}

// WhenEmptied is for a partition that holds nothing any more. While it had no
// stream, messages may have come and gone, and no entry will come to show it.
func (w *Watch) WhenEmptied(from mark.Progress) *Evidence {
	if from.Through.IsZero() {
		return nil
	}
	return w.AtEnd(from, mark.ID{}, false)
}

// WhenDeleted is for a partition that no longer exists.
func (w *Watch) WhenDeleted(from mark.Progress) *Evidence { return w.ask(Deleted, from, nil) }

// News reports whether v is a gap that has not been told. An unknown one with no
// end yet is found again at each look.
func (w *Watch) News(v Verdict) bool { return v.Outcome == Lost || v.Outcome == Unknown && !w.gapOpen }

// Record takes in the Verdict on e.
func (w *Watch) Record(e *Evidence, v Verdict, now time.Time) {
	switch {
	case e.Question == StartTime:
		w.oldest = e.Oldest.ID
	case e.Question == Jump && e.To != nil && !e.From.Through.IsZero() && e.To.ID.Ledger() == e.From.Through.Ledger() && (!e.Reading.Exposed || !v.Gap()):
		w.holeChecked = now
	}
	switch {
	case v.Outcome == Lost:
		w.lost++
	case w.News(v):
		w.unknown++
	}
	if v.Gap() {
		w.gapOpen = v.Before.IsZero()
	}
}
