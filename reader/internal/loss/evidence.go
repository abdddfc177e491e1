// Package loss decides whether messages are missing. The broker reports no loss,
// so there is only evidence to go by. A [Watch] says when to ask, and [Judge]
// gives the verdict, or names the evidence that it needs first. It is pure.
package loss

import (
	"slices"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// A Question is what has raised the suspicion.
type Question int

const (
	// Jump is a place where entry numbers do not run on, or where nothing follows.
	Jump Question = iota
	// StartTime is a start at a time, which may lie before all that is stored.
	StartTime
	// Replay is a stream that began in a later ledger than the chunks it was to read again.
	Replay
	// Beginning is a first entry that is not its ledger's first, at a start that has no position.
	Beginning
	// Deleted is a partition that no longer exists.
	Deleted
)

// A Fact is something to fetch from the broker. Facts combine as bits, and the lowest is fetched first.
type Fact uint16

// Each Fact names the field of Evidence that it fills.
const (
	// Head is the partition's last message. Where there is a To, that stands in for it.
	Head Fact = 1 << iota
	// Following are the stored entries from that of From through the first one beyond it.
	Following
	// Oldest is the first stored entry, through Head.
	Oldest
	// Storage is the admin API's word, which may be zero.
	Storage
	// Holes is whether the entries just before From show that the partition has some that are no messages.
	Holes
	// Lacking is whether the bookies lack one of the ledgers of Between.
	Lacking
	// Deletions is what the original log shows of those that follow From.
	Deletions
	// EmptyLog are the ends of a log that holds no message.
	EmptyLog
	// Survivor is an entry of the gap that the compacted copy has.
	Survivor
	// Hold is the mark-delete position of a view's hold.
	Hold
	// Beheaded is whether the oldest entries show that a producer's first messages are gone.
	Beheaded
	// OldestLedger is the start of the oldest ledger, which may hold only markers and so show no entry.
	OldestLedger
)

// Ends describe a log that holds no message. They are zero on a path that cannot tell.
type Ends struct {
	// Start is the start of the oldest ledger.
	Start mark.ID
	// Confirmed is the last entry written, even if it is a marker or trimmed. If the broker
	// has loaded the topic since that was trimmed, it is the start of the open ledger.
	Confirmed mark.ID
}

// HoldEntries reports whether the last entry written is still stored.
func (e Ends) HoldEntries() bool { return !e.Start.IsZero() && e.Start.Compare(e.Confirmed) < 0 }

// A DeletionSearch is the result of reading the original log up to its first deletion.
type DeletionSearch struct {
	// First is the first entry that the log had, from where the search began.
	First mark.ID
	// NoneThrough is how far the log has no deletion.
	NoneThrough mark.ID
	// Removed says that the compacted copy lacks the deletion that follows.
	Removed bool
}

// Evidence is all that is known about a Question.
type Evidence struct {
	Question Question
	From     mark.Progress
	// Anchor, if set, is the start of a ledger. Nothing was written between From and there.
	Anchor mark.ID
	// To is the entry after From, or nil if there is none.
	To *source.Entry
	// Sequence is how To stands to the entries that its producer wrote before.
	Sequence Sequence
	// Seen is the oldest head that was seen beyond From.
	Seen mark.ID
	// Passing is the head that is to be passed, where there is no To.
	Passing mark.ID
	Mode    Mode
	Reading Reading

	// Has says which of the facts below have been fetched.
	Has                      Fact
	Head                     mark.ID
	Following                []mark.ID
	Oldest                   source.Entry
	Storage                  source.Storage
	Holes, Lacking, Beheaded bool
	Deletions                DeletionSearch
	Survivor                 mark.ID
	EmptyLog                 Ends
	Hold                     mark.ID
	OldestLedger             mark.ID
	// NoStorage is why the admin API has said nothing, if it was asked.
	NoStorage error
}

// A Mode is what does not change while a reader is open.
type Mode struct {
	// Direct says that streams show each chunk and each sequence ID, and that the ends of an empty log can be had.
	Direct bool
	// With Compacted, View says that the original log is read after the starting snapshot.
	Compacted, View bool
	// Disposable is that of reader.View.
	Disposable bool
	// Held says that the reader is a view's, and can ask where its hold stands.
	Held bool
	// Strict accepts only proof that nothing is missing.
	Strict bool
}

// Reading is how the reader stood to the partition.
type Reading struct {
	Presence Presence
	// Lagging says that the broker may have had more to send when the reader got its last entry.
	Lagging bool
	// Idle says that the broker had nothing more for a stream that has been open ever since.
	Idle bool
	// Missed says that the stream was sent an entry after From, and could not get it again.
	Missed bool
	// SawTrimming says that an entry after From was seen to be gone, though the log may no longer show that.
	SawTrimming bool
	// Origin says what is due of a partition that has given no message.
	Origin Origin
	// BeforeStart says that the start time is yet to come.
	BeforeStart bool
	// InCopy says that what follows From is read from the compacted copy.
	InCopy bool
	// MayMissDeletion says that compaction may have removed a deletion before a plain reader of the copy got to it.
	MayMissDeletion bool
}

// An Origin says where reading has to begin in a partition that has given no message.
type Origin int

const (
	// Stored begins with whatever is still there.
	Stored Origin = iota
	// WasEmpty begins with the first message since the partition was seen empty.
	WasEmpty
	// Appeared begins with the first message ever, as the partition is newer than the reader's start.
	Appeared
)

// wasLevel reports whether the reader had all that the broker had, and a stream but for a handover.
// The broker sends such a reader each entry as it is written.
func (r Reading) wasLevel() bool { return r.Presence <= HandedOver && !r.Lagging }

// keptUp reports whether the reader counts as having been sent each entry before retention
// or compaction could take it. To have been idle proves that. To have been level is enough unless it is strict.
func (r Reading) keptUp(mode Mode) bool { return r.Idle || !mode.Strict && r.wasLevel() }

// Since is the place through which nothing is missing. It is zero if the reader has none.
func (e *Evidence) Since() mark.ID { return mark.Later(e.From.Through, e.Anchor) }

// GapEnd is the start of the first ledger that is stored after the gap, or zero if that is not known.
func (e *Evidence) GapEnd() mark.ID {
	next := e.Oldest.ID
	if e.To != nil {
		next = mark.Earlier(e.To.ID, next)
	}
	if next.IsZero() {
		return e.EmptyLog.Start
	}
	return next.FirstEntry().LedgerStart()
}

// findsNoLog reports whether the broker has yet to make the partition, or has deleted it as inactive.
func (e *Evidence) findsNoLog() bool {
	return e.Mode.Direct && !e.lacks(EmptyLog) && e.Head.IsZero() && e.EmptyLog.Start.IsZero()
}

// untouched reports whether the partition has never given the reader an entry.
func (e *Evidence) untouched() bool {
	through := e.From.Through
	return e.From.Published == 0 && (through.IsZero() || through.Entry() < 0)
}

// skipped reports whether an entry between From and To is still stored.
func (e *Evidence) skipped() bool {
	if e.To == nil {
		return false
	}
	stored := e.Following
	if e.From.Through.IsZero() && !e.Oldest.ID.IsZero() {
		stored = []mark.ID{e.Oldest.ID}
	}
	return slices.ContainsFunc(stored, func(id mark.ID) bool {
		end := id.WithSlot(mark.Whole, 0).After()
		return e.From.Through.After().Before(end) && end.Before(e.To.End())
	})
}

// kept reports whether retention has yet to reach the reader's place.
func (e *Evidence) kept() bool {
	since := e.Since()
	return !since.IsZero() && e.retains(since.Ledger())
}

// retains also asks Storage and EmptyLog, which know of ledgers that show a reader nothing.
func (e *Evidence) retains(ledger int64) bool {
	shows := func(stored mark.ID) bool { return holds(stored, ledger) }
	if shows(e.Head) || shows(e.Oldest.ID) || shows(e.EmptyLog.Start) || shows(e.OldestLedger) {
		return true
	}
	return e.Storage.Lists(ledger) || slices.ContainsFunc(e.Following, shows)
}

// holds reports whether something that is stored shows that a ledger is stored too.
// Retention takes whole ledgers, oldest first.
func holds(stored mark.ID, ledger int64) bool {
	return !stored.IsZero() && stored.FirstEntry().Ledger() <= ledger
}

// mayLackLedger reports whether a whole ledger may lie between From and To. A broker with
// autoSkipNonRecoverableData passes over one that it cannot read, and tells nobody.
func (e *Evidence) mayLackLedger() bool {
	if e.To == nil || e.Reading.InCopy || e.Reading.wasLevel() {
		return false
	}
	missing, known := e.missing()
	adjoining := e.To.ID.FirstEntry().Ledger()-e.Since().Ledger() <= 1
	return !adjoining && (!known || missing > 0)
}

func (e *Evidence) isBetween(ledger int64) bool {
	return e.Since().Ledger() < ledger && ledger < e.To.ID.FirstEntry().Ledger()
}

// Between are the ledgers with entries that Storage lists between From and To.
func (e *Evidence) Between() (ledgers []int64) {
	for _, l := range e.Storage.Ledgers {
		if e.isBetween(l.ID) && l.Entries > 0 {
			ledgers = append(ledgers, l.ID)
		}
	}
	return ledgers
}

// reachesBack reports whether the oldest entry is from before the start time, or the first ever.
func (e *Evidence) reachesBack() bool {
	older, counted := indexedBeforeLedger(&e.Oldest)
	return e.From.PrecedesStart(e.Oldest.Published) || counted && older == 0
}

// indexedBeforeLedger is the most index values that earlier ledgers than e's can have used. Each
// entry before e in its own, such as a marker or a chunk that a stock client hides, took one or more.
func indexedBeforeLedger(e *source.Entry) (count int64, known bool) {
	first, counted := e.FirstIndex()
	inOneLedger := e.ID.FirstEntry().Ledger() == e.ID.Ledger()
	return int64(first) - e.ID.Entry(), counted && inOneLedger
}

// tooEarly reports whether what may be gone is from before the start time, and so not wanted.
func (e *Evidence) tooEarly() bool {
	if e.To == nil {
		return e.Reading.BeforeStart
	}
	return e.From.PrecedesStart(e.To.Published)
}

// showsTrimming reports whether anything says that the partition once had older entries.
func (e *Evidence) showsTrimming() bool {
	if e.Reading.SawTrimming {
		return true
	}
	oldest := e.Oldest
	if oldest.ID.IsZero() && e.To != nil { // it has been trimmed since it came
		oldest = *e.To
		if oldest.Sequenced && oldest.Sequence > 0 {
			return true
		}
	}
	headIsGone := e.Mode.Direct && oldest.ID.IsZero() && !e.Head.IsZero() && e.Head.Entry() >= 0
	older, counted := indexedBeforeLedger(&oldest)
	return e.Beheaded || headIsGone || counted && older > 0 || e.confirmedIsGone()
}

func (e *Evidence) confirmed() mark.ID {
	if e.EmptyLog.Confirmed.IsZero() {
		return e.Storage.Confirmed
	}
	return e.EmptyLog.Confirmed
}

// confirmedIsGone reports whether the last entry written is known, and has been trimmed.
func (e *Evidence) confirmedIsGone() bool {
	last := e.confirmed()
	return !last.IsZero() && last.Entry() >= 0 && !e.retains(last.Ledger())
}

func (e *Evidence) recreated() bool {
	return e.From.Created != 0 && e.Storage.Created != 0 && e.From.Created != e.Storage.Created
}

func (e *Evidence) indexRestarted() bool {
	if e.To == nil || !e.From.Indexed {
		return false
	}
	first, counted := e.To.FirstIndex()
	return counted && first <= e.From.Index
}

// sparse reports whether the partition has shown entries that are no messages, such as markers.
func (e *Evidence) sparse() bool {
	if e.From.Sparse || e.Holes {
		return true
	}
	return e.To != nil && (e.To.Sparse || e.To.ID.Entry() > 0 || !e.To.ID.FirstChunk().IsZero())
}

// beginsWithMarkers reports whether a ledger that shows no entry is stored before the oldest one that does.
func (e *Evidence) beginsWithMarkers() bool {
	return !e.OldestLedger.IsZero() && !e.Oldest.ID.IsZero() && e.OldestLedger.Ledger() < e.Oldest.ID.FirstEntry().Ledger()
}

// onlyMessages reports whether nothing hints that what is gone was markers or chunks.
func (e *Evidence) onlyMessages() bool {
	return !e.Reading.wasLevel() && !e.sparse() && !e.Since().IsZero()
}

// missing counts the index values, or failing that the entries, that lie in the jump. There may be more.
func (e *Evidence) missing() (count int64, known bool) {
	if e.To == nil {
		return e.missingEntries()
	}
	first, counted := e.To.FirstIndex()
	// Each entry that its ledger holds before it, unshown, took one value or more.
	count = int64(first) - e.To.ID.Entry()
	if e.From.Indexed {
		return count - int64(e.From.Index) - 1, counted
	}
	// A partition that was seen empty may have held messages before, so only the first value ever tells anything.
	return count, counted && count == 0 && e.untouched()
}

// missingEntries counts by the last entry written, for a log that holds nothing after the jump.
func (e *Evidence) missingEntries() (count int64, known bool) {
	since, last := e.From.Through, e.confirmed()
	if !e.Anchor.IsZero() && last.Ledger() >= e.Anchor.Ledger() {
		since = e.Since()
	}
	switch {
	case since.IsZero() || last.IsZero():
		return 0, false
	case last.Ledger() == since.Ledger():
		count = last.Entry() - since.Entry()
		return count, count > 0 || count == 0 && since.EndsEntry()
	case last.Ledger() > since.Ledger() && e.confirmedIsGone():
		return last.Entry() + 1, true
	}
	return 0, false
}

// held reports whether a hold has kept all that follows the reader's place. The broker moves a
// subscription that has no backlog to the start of the next ledger. One that stands at a
// later entry has been moved by an operator, an expiry, or another process.
func (e *Evidence) held() bool {
	if e.Hold.IsZero() || e.Since().IsZero() { // with no place, the hold may be newer than the trim
		return false
	}
	unmoved := !e.Since().After().Before(e.Hold.After())
	return unmoved || e.Hold.Entry() < 0 && !e.Mode.Strict
}
