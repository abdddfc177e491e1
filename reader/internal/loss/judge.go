// Package loss decides whether messages are missing. The broker reports no loss,
// so there is only evidence to go by. A [Watch] says when to ask, and [Judge]
// gives the verdict, or names the evidence that it needs first. It is pure.
package loss

import (
	"fmt"
	"slices"
	"time"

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

// A Fact is something to fetch from the broker. Facts combine as bits.
type Fact uint8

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
	// Removed is an entry just after From that compaction has taken messages from.
	// It comes with InLog, the first entry from From on in the original log.
	Removed
	// Survivor is an entry between From and To that the compacted copy has.
	Survivor
)

// Evidence is all that is known about a Question.
type Evidence struct {
	Question Question
	From     mark.Progress
	// To is the entry after From, or nil if there is none.
	To *source.Entry
	// Seen is the oldest head that was seen beyond From.
	Seen mark.ID
	// Passing is the head that is to be passed, where there is no To.
	Passing mark.ID
	Reading Reading

	// Has says which of the facts below have been fetched.
	Has                      Fact
	Head                     mark.ID
	Following                []mark.ID
	Oldest                   source.Entry
	Storage                  source.Storage
	Holes, Lacking           bool
	Removed, InLog, Survivor mark.ID
	// NoStorage is why the admin API has said nothing, if it was asked.
	NoStorage error
}

// Reading is how the reader stood to the partition.
type Reading struct {
	Compacted bool
	// Prompt says that it was connected and keeping up, so that entries which it
	// was not sent were more likely never meant for it.
	Prompt bool
	// Owed says that even the partition's first message is. Otherwise a start at
	// the earliest means whatever is still there.
	Owed bool
	// Idle says that the broker had nothing more for a stream that has been open ever since.
	Idle bool
	// Exposed says that a reader of the compacted copy has messages whose deletion it could have missed.
	Exposed bool
	// These are the Mode's.
	View, Trusting, Disposable bool
}

// An Outcome is the answer to a Question.
type Outcome int

const (
	// Intact means that nothing is missing.
	Intact Outcome = iota
	// Unknown means that something may be.
	Unknown
	// Lost means that messages are.
	Lost
	// Skipped means that the stream left out an entry that is still stored, as it
	// does when a TTL moves its cursor. A new stream will bring it.
	Skipped
)

// A Verdict is an Outcome and, for Unknown and Lost, the gap.
type Verdict struct {
	Outcome Outcome
	Reason  string
	// After and Before are the positions around the gap, or zero if there is none.
	After, Before mark.ID
	// Through is where reading goes on from.
	Through mark.ID
	// Stops says that a view cannot go on, though the gap is only unknown.
	Stops bool
}

// Gap reports whether there is something to tell.
func (v Verdict) Gap() bool { return v.Outcome == Unknown || v.Outcome == Lost }

// Judge returns the Verdict, or else the cheapest Fact that is lacking for one.
func Judge(e *Evidence) (v Verdict, need Fact) {
	if need = e.needs() &^ e.Has; need != 0 {
		return Verdict{}, need & -need
	}
	v.After = e.From.Through
	if e.To != nil {
		v.Before = e.To.ID
	}
	switch e.Question {
	case Jump:
		v.Outcome, v.Reason = e.jump()
		v = e.underCompaction(v)
	case StartTime:
		// Nothing can show that messages were there, so they are never lost.
		if !e.reachesBack() && !e.Storage.Untrimmed {
			v = Verdict{Outcome: Unknown, Before: e.Oldest.ID, Reason: "nothing as old as " +
				time.UnixMilli(e.From.NotBefore).UTC().Format(time.RFC3339Nano) + " is stored, and nothing shows whether there ever was"}
		}
	case Replay:
		if !holds(e.Oldest.ID, e.From.Replay.Ledger()) {
			v.Outcome, v.After, v.Reason = Unknown, e.From.Replay.Previous(), "a chunked message may have begun in what is no longer stored"
		}
	case Beginning:
		if e.skipped() {
			v.Outcome = Skipped
		}
	case Deleted:
		if v.Outcome, v.Reason = Unknown, "the topic was deleted"; !e.Seen.IsZero() {
			v.Outcome = Lost
		}
		v.Stops = e.Reading.Disposable && e.From.Published != 0
	}
	if !v.Gap() {
		return Verdict{Outcome: v.Outcome}, 0
	}
	if v.Outcome == Unknown && e.NoStorage != nil {
		v.Reason += " (" + e.NoStorage.Error() + ")"
	}
	if v.Through = v.Before.FirstEntry().Previous(); v.Before.IsZero() && v.Outcome == Lost {
		// Pass the evidence too, or the same loss would be found again.
		if v.Through = e.Seen; e.Storage.Confirmed.Ledger() == e.From.Through.Ledger() && e.Seen.Compare(e.Storage.Confirmed) < 0 {
			v.Through = e.Storage.Confirmed
		}
	}
	if e.Reading.View && e.Question == Jump {
		// The snapshot of a gap may take in only what has been trimmed, and so compacted.
		if next := mark.Earlier(v.Before, e.Oldest.ID); !next.IsZero() {
			v.Through = next.FirstEntry().LedgerStart()
		} else {
			v.Through = mark.Later(v.Through, e.Passing)
		}
	}
	return v, 0
}

// needs is what the verdict depends on, as far as the facts so far can tell.
func (e *Evidence) needs() (need Fact) {
	switch {
	case e.Question == Deleted:
		return 0
	case e.Question == StartTime && !e.reachesBack():
		return Oldest | Storage
	case e.Question != Jump:
		return Oldest
	case e.To == nil:
		need = Head
	case e.From.Through.IsZero():
		need = Oldest // which is what follows the start
	default:
		need = Following
	}
	if e.Reading.Exposed && !e.skipped() {
		need |= Removed
	}
	if e.skipped() || e.kept() && !e.mayLackLedger() {
		return need
	} else if e.kept() {
		if _, known := e.missing(); known && e.onlyMessages() {
			need |= Holes
		}
		if len(e.Between()) > 0 {
			need |= Lacking
		}
		return need | Storage
	}
	if missing, known := e.missing(); !known || missing != 0 {
		need |= Oldest
	}
	if r := e.Reading; r.View && !r.Compacted && e.To != nil && e.From.Published != 0 && e.mayGoOn() {
		need |= Survivor
	}
	return need | Storage
}

// minProof is how many entries must be gone to count as lost messages: a single
// one may be the marker of a partition's first transaction.
const minProof = 2

// jump is the table of docs/guarantees.md. The first row that fits counts.
func (e *Evidence) jump() (Outcome, string) {
	from := e.From
	// Compaction may have removed what is gone, and a time to come may have passed over it.
	wanted := !e.Reading.Compacted && from.NotBefore == 0
	missing, known := e.missing()
	switch {
	case e.skipped():
		return Skipped, ""
	case from.Created != 0 && e.Storage.Created != 0 && from.Created != e.Storage.Created:
		return Lost, "the topic was deleted, and created again at " + time.UnixMilli(e.Storage.Created).UTC().Format(time.RFC3339)
	case e.kept():
		return e.betweenLedgers()
	case e.indexRestarted():
		return Lost, "the entry index has started again, so the topic was deleted and created again"
	case wanted && !e.Seen.IsZero() && !e.retains(e.Seen.Ledger()):
		return Lost, fmt.Sprintf("message %s has not been read, and is not stored", e.Seen)
	case known && missing == 0:
		return Intact, ""
	case known && missing >= minProof && wanted && e.onlyMessages():
		return Lost, fmt.Sprintf("at least %d were stored, and are gone before they were read", missing)
	case from.Through.IsZero() && from.NotBefore == 0 && !e.Reading.Owed:
		return Intact, "" // the earliest is whatever is still there
	case known && missing > 0:
		return Unknown, fmt.Sprintf("%d entries are gone, which may have been only markers or chunks", missing)
	}
	return Unknown, "what came before is no longer stored, and nothing shows whether there was more"
}

// underCompaction is the second table of docs/guarantees.md: what a verdict means for deletions.
func (e *Evidence) underCompaction(v Verdict) Verdict {
	from, r := e.From, e.Reading
	switch base := mark.Later(from.Through, from.Snapshot); {
	case r.Exposed && v.Outcome == Intact && base.After().Before(e.Removed.After()):
		v.Outcome, v.Reason = Unknown, "compaction has removed messages that were not read, so a deletion may have been missed"
	case r.Exposed && v.Outcome == Intact && !holds(e.InLog, base.Ledger()):
		v.Outcome, v.Reason = Unknown, "the original log is no longer stored, so a deletion may have been missed"
	case !r.View || v.Outcome != Unknown || !r.Compacted && e.kept():
	case r.Compacted, r.Idle:
		v.Outcome = Intact
	case !e.Survivor.IsZero():
		v.Outcome, v.Reason = Lost, fmt.Sprintf("the original log no longer has message %s, and the compacted copy does not show deletions", e.Survivor)
	default:
		v.Stops = !e.mayGoOn()
		v.Reason += ", and the compacted copy does not show deletions (a projection's Hold keeps the log)"
	}
	return v
}

// mayGoOn reports whether a view may pass an unknown gap. Before its first message it has nothing to delete.
func (e *Evidence) mayGoOn() bool {
	from := e.From
	untouched := from.Through.IsZero() || from.Through.Entry() < 0
	return untouched && from.Published == 0 || e.Reading.Trusting && (untouched || from.Through.After() == from.Snapshot.After())
}

// mayLackLedger reports whether a whole ledger may lie between From and To. A broker with
// autoSkipNonRecoverableData passes over one that it cannot read, and tells nobody.
func (e *Evidence) mayLackLedger() bool {
	missing, known := e.missing()
	return e.To != nil && e.To.ID.FirstEntry().Ledger()-e.From.Through.Ledger() > 1 && !e.Reading.Compacted && !e.Reading.Prompt && (!known || missing > 0)
}

func (e *Evidence) isBetween(ledger int64) bool {
	return e.From.Through.Ledger() < ledger && ledger < e.To.ID.FirstEntry().Ledger()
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

// betweenLedgers is the verdict on a jump that retention cannot have made. Markers and
// aborted messages leave the same jump in the index, so that alone proves no loss.
func (e *Evidence) betweenLedgers() (Outcome, string) {
	const cause = "a ledger that the broker cannot read, and passes over under autoSkipNonRecoverableData"
	_, counted := e.missing()
	switch {
	case !e.mayLackLedger():
	case e.Lacking:
		return Lost, "they were in " + cause
	case e.Storage.Lists(e.From.Through.Ledger()) && len(e.Between()) == 0:
	case len(e.Between()) > 0 && !e.From.Sparse, e.isBetween(e.Seen.Ledger()), counted && e.onlyMessages():
		return Unknown, "entries are stored and were not sent: they are markers, or in " + cause
	}
	return Intact, ""
}

// reachesBack reports whether the oldest entry is from before the start time, or the first ever.
func (e *Evidence) reachesBack() bool {
	first, counted := e.Oldest.FirstIndex()
	return e.Oldest.Published > 0 && e.Oldest.Published < e.From.NotBefore || counted && first == 0
}

// skipped reports whether an entry between From and To is still stored.
func (e *Evidence) skipped() bool {
	stored := e.Following
	if e.From.Through.IsZero() && e.To != nil && !e.Oldest.ID.IsZero() {
		stored = []mark.ID{e.Oldest.ID}
	}
	for _, id := range stored {
		if end := id.WithSlot(mark.Whole, 0).After(); e.From.Through.After().Before(end) && end.Before(e.To.End()) {
			return true
		}
	}
	return false
}

// kept reports whether retention has yet to reach From.
func (e *Evidence) kept() bool { return !e.From.Through.IsZero() && e.retains(e.From.Through.Ledger()) }

// retains also asks Storage, which knows of ledgers that show a reader nothing.
func (e *Evidence) retains(ledger int64) bool {
	return holds(e.Head, ledger) || holds(e.Oldest.ID, ledger) || e.Storage.Lists(ledger) ||
		slices.ContainsFunc(e.Following, func(id mark.ID) bool { return holds(id, ledger) })
}

// holds reports whether a stored message shows that a ledger is stored too.
// Retention takes whole ledgers, oldest first.
func holds(stored mark.ID, ledger int64) bool {
	return !stored.IsZero() && stored.FirstEntry().Ledger() <= ledger
}

func (e *Evidence) indexRestarted() bool {
	if e.To == nil || !e.From.Indexed {
		return false
	}
	first, counted := e.To.FirstIndex()
	return counted && first <= e.From.Index
}

// onlyMessages reports whether nothing hints that what is gone was markers or chunks.
func (e *Evidence) onlyMessages() bool {
	return !e.Reading.Prompt && !e.From.Sparse && !e.Holes && !e.From.Through.IsZero() &&
		(e.To == nil || !e.To.Sparse && e.To.ID.Entry() == 0 && e.To.ID.FirstChunk().IsZero())
}

// missing counts the index values, or failing that the entries, that lie in the jump.
func (e *Evidence) missing() (count int64, known bool) {
	from, confirmed := e.From.Through, e.Storage.Confirmed
	if e.To == nil {
		count = confirmed.Entry() - from.Entry()
		return count, count >= 0 && !confirmed.IsZero() && !from.IsZero() && confirmed.Ledger() == from.Ledger() && from.EndsEntry()
	}
	first, counted := e.To.FirstIndex()
	// Each entry that its ledger holds before it, unshown, took one value or more.
	if count = int64(first) - e.To.ID.Entry(); !from.IsZero() {
		count -= int64(e.From.Index) + 1
	}
	return count, counted && (e.From.Indexed || from.IsZero())
}
