package loss

import (
	"fmt"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// An Outcome is the answer to a Question.
type Outcome int

const (
	// Intact means that nothing is missing.
	Intact Outcome = iota
	// Doubtful means that nothing shows whether there ever was more, and nothing hints at it. Reading goes on.
	Doubtful
	// Unknown means that messages could have been missed.
	Unknown
	// Lost means that they were.
	Lost
	// Skipped means that the stream left out an entry that is still stored, as it
	// does when a TTL moves its cursor. A new stream will bring it.
	Skipped
)

// A Verdict is an Outcome and, if there is one, the gap.
type Verdict struct {
	Outcome Outcome
	Reason  string
	// Likely says that something hints at messages in the gap, or proves them.
	Likely bool
	// After and Before are the positions around the gap, or zero if there is none.
	After, Before mark.ID
	// Through is where reading goes on from.
	Through mark.ID
}

// Gap reports whether there is something to tell.
func (v Verdict) Gap() bool { return v.Outcome == Doubtful || v.Stops() }

// Stops reports whether the reader must not go on until the gap is skipped.
func (v Verdict) Stops() bool { return v.Outcome == Unknown || v.Outcome == Lost }

// A ruling is the start of a Verdict, or else the facts that it has to wait for.
type ruling struct {
	outcome Outcome
	reason  string
	likely  bool
	need    Fact
}

var intact = ruling{outcome: Intact}

func lost(reason string) ruling    { return ruling{outcome: Lost, reason: reason, likely: true} }
func likely(reason string) ruling  { return ruling{outcome: Unknown, reason: reason, likely: true} }
func unknown(reason string) ruling { return ruling{outcome: Unknown, reason: reason} }

// doubtful is unknown to a strict reader.
func (e *Evidence) doubtful(reason string) ruling {
	if e.Mode.Strict {
		return unknown(reason)
	}
	return ruling{outcome: Doubtful, reason: reason}
}

// lacks reports whether any of the facts is still to be fetched.
func (e *Evidence) lacks(facts Fact) bool { return facts&^e.Has != 0 }

// Judge returns the Verdict, or else the next Fact that it needs for one.
func Judge(e *Evidence) (Verdict, Fact) {
	r := e.rule()
	if need := r.need &^ e.Has; need != 0 {
		return Verdict{}, need & -need
	}
	v := Verdict{Outcome: r.outcome, Reason: r.reason, Likely: r.likely}
	if !v.Gap() {
		return v, 0
	}
	if v.Outcome != Lost && e.NoStorage != nil {
		v.Reason += " (" + e.NoStorage.Error() + ")"
	}
	v.After, v.Before = e.around()
	v.Through = e.wayOn(v)
	return v, 0
}

func (e *Evidence) rule() ruling {
	switch e.Question {
	case StartTime:
		return e.startTime()
	case Replay:
		return e.replay()
	case Beginning:
		return e.beginning()
	case Deleted:
		return e.deleted()
	}
	return e.underCompaction(e.jump())
}

// around returns the positions on both sides of the gap.
func (e *Evidence) around() (after, before mark.ID) {
	if e.To != nil {
		before = e.To.ID
	}
	switch e.Question {
	case StartTime:
		return mark.ID{}, e.Oldest.ID
	case Replay:
		return e.From.Replay.Previous(), before
	}
	return e.From.Through, before
}

// wayOn is where reading goes on after a gap. It passes the evidence too, or the same gap would be found again.
func (e *Evidence) wayOn(v Verdict) mark.ID {
	viewsLog := e.Mode.View && e.Question == Jump
	switch {
	case viewsLog && !e.GapEnd().IsZero():
		return e.GapEnd() // the view takes from the copy only what has been trimmed, and so compacted
	case !v.Before.IsZero():
		return v.Before.FirstEntry().Previous()
	case !e.EmptyLog.Start.IsZero() && !e.Reading.InCopy:
		return e.EmptyLog.Start
	}
	var through mark.ID
	if v.Outcome == Lost {
		through = e.Seen
	}
	if v.Outcome == Lost && e.confirmedIsGone() {
		through = mark.Later(through, e.confirmed())
	}
	if viewsLog {
		through = mark.Later(through, e.Passing)
	}
	return through
}

func (e *Evidence) replay() ruling {
	switch {
	case e.lacks(Oldest):
		return ruling{need: Oldest}
	case holds(e.Oldest.ID, e.From.Replay.Ledger()):
		return intact
	}
	return likely("a chunked message may have begun in what is no longer stored")
}

func (e *Evidence) beginning() ruling {
	switch {
	case e.lacks(Oldest):
		return ruling{need: Oldest}
	case e.skipped():
		return ruling{outcome: Skipped}
	}
	return intact
}

func (e *Evidence) deleted() ruling {
	const reason = "the topic was deleted"
	switch {
	case !e.Seen.IsZero():
		return lost(reason)
	case !e.Reading.wasLevel():
		return unknown(reason + ", and nothing shows whether it had more")
	case e.Mode.Disposable && e.From.Published != 0:
		return unknown(reason)
	}
	return e.doubtful(reason)
}

// startTime never finds a loss, as nothing can show when the messages that are gone were published.
func (e *Evidence) startTime() ruling {
	switch {
	case e.lacks(Oldest):
		return ruling{need: Oldest}
	case e.reachesBack():
		return intact
	}
	return e.fromTheOrigin()
}

// fromTheOrigin is for a reader that has no place, and is due older messages than are stored, if there ever were any.
func (e *Evidence) fromTheOrigin() ruling {
	need := Oldest | Storage
	switch {
	case e.Storage.Untrimmed:
	case e.Head.IsZero():
		need |= EmptyLog
	case e.Oldest.Sequenced && !e.Oldest.Indexed && !e.Reading.InCopy:
		need |= Beheaded
	}
	subject := "the partition's first messages"
	if start := e.From.NotBefore; start != 0 {
		subject = "messages from " + time.UnixMilli(start).UTC().Format(time.RFC3339Nano) + " on"
	}
	switch {
	case e.lacks(need):
		return ruling{need: need}
	case e.Storage.Untrimmed || e.reachesBack():
		return intact
	case e.showsTrimming() && !e.Reading.InCopy:
		return likely("the oldest entries have been trimmed, and " + subject + " may have been among them")
	case e.Reading.Origin == Appeared && e.From.NotBefore == 0:
		return intact
	}
	return e.doubtful("nothing older is stored, and nothing shows whether " + subject + " were trimmed")
}

// underCompaction says what a ruling on a jump means for deletions, which the compacted copy does not show.
func (e *Evidence) underCompaction(r ruling) ruling {
	switch {
	case r.need != 0 || r.outcome == Skipped || r.outcome == Lost:
		return r
	case e.Reading.MayMissDeletion && r.outcome == Intact:
		return e.inTheCopy()
	case !e.Mode.View:
		return r
	case e.Reading.InCopy:
		return intact // the log goes on to replace or delete all that the copy has lost
	case e.kept() || e.Reading.Idle || e.provenByCount():
		return r
	case e.lacks(Survivor):
		return ruling{need: Survivor}
	case !e.Survivor.IsZero() && e.untouched():
		// Only what has been compacted is trimmed, and the view has nothing to delete yet.
		return e.doubtful("the original log no longer has the first messages, so they come from the compacted copy")
	case !e.Survivor.IsZero():
		return lost(fmt.Sprintf("the original log no longer has message %s, and the compacted copy does not show deletions", e.Survivor))
	case r.outcome == Unknown:
		r.reason += ", and the compacted copy does not show deletions"
	}
	return r
}

// inTheCopy is for a plain reader of the compacted copy, which has missed nothing that the copy has.
func (e *Evidence) inTheCopy() ruling {
	base := mark.Later(e.From.Through, e.From.Snapshot)
	first, last := e.Deletions.First, e.EmptyLog.Confirmed
	endsAtBase := !last.IsZero() && last.Entry() >= 0 && last.Compare(base.WithSlot(mark.Whole, 0)) <= 0
	switch {
	case e.lacks(Deletions):
		return ruling{need: Deletions}
	case e.Deletions.Removed:
		return likely("compaction has removed a deletion that was not read")
	case holds(first, base.Ledger()):
		return intact
	case first.IsZero() && e.lacks(EmptyLog):
		return ruling{need: EmptyLog}
	case first.IsZero() && endsAtBase:
		return intact
	case e.Reading.keptUp(e.Mode):
		return intact // it has caught up, and the log is gone after every compaction
	}
	return unknown("the original log is no longer stored, so a deletion may have been missed")
}
