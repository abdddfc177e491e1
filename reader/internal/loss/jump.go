package loss

import (
	"fmt"
	"time"
)

// minProof is how many entries must be gone to count as lost messages: a single
// one may be the marker of a partition's first transaction.
const minProof = 2

// jump stops a reader only once it has looked for a ledger that shows no entry, as one of markers does.
func (e *Evidence) jump() ruling {
	r := e.jumpTable()
	stops := r.outcome == Unknown || r.outcome == Lost
	if stops && e.Mode.Direct && e.To != nil && !e.kept() && e.lacks(OldestLedger) {
		return ruling{need: OldestLedger}
	}
	return r
}

// jumpTable is the table of docs/guarantees.md. The first row that fits counts.
func (e *Evidence) jumpTable() ruling {
	if need := e.jumpFacts(); e.lacks(need) {
		return ruling{need: need}
	}
	// Compaction may have removed what is gone, and a start time may have passed over it.
	wanted := !e.Reading.InCopy && !e.From.AwaitsStart()
	missing, counted := e.missing()
	switch {
	case e.skipped():
		return ruling{outcome: Skipped}
	case e.recreated():
		return lost("the topic was deleted, and created again at " + time.UnixMilli(e.Storage.Created).UTC().Format(time.RFC3339))
	case e.kept():
		return e.betweenLedgers()
	case e.indexRestarted():
		return lost("the entry index has started again, so the topic was deleted and created again")
	case wanted && e.seenIsGone():
		return lost(fmt.Sprintf("message %s has not been read, and is not stored", e.Seen))
	case e.provenByCount(), e.tooEarly():
		return intact
	case counted && missing >= minProof && wanted && e.onlyMessages() && !e.beginsWithMarkers():
		return lost(fmt.Sprintf("at least %d were stored, and are gone before they were read", missing))
	case e.Since().IsZero() && e.From.NotBefore == 0 && e.Reading.Origin == Stored:
		return intact // the earliest is whatever is still there
	case e.Reading.Missed && !e.Reading.InCopy:
		return likely("an entry that had to be fetched again is no longer stored")
	case e.Sequence == SequenceJumps:
		return likely("a producer's sequence IDs skip some, and what came before is no longer stored")
	case counted && missing > 0 && !e.sparse() && !e.Reading.Idle:
		return likely(fmt.Sprintf("%d entries are gone, which may have been only markers or chunks", missing))
	}
	return e.withoutProof()
}

// jumpFacts are those that the rows of jump depend on, as far as the facts so far can tell.
func (e *Evidence) jumpFacts() Fact {
	need := Following
	switch {
	case e.To == nil:
		need = Head
	case e.From.Through.IsZero():
		need = Oldest // which is what follows the start
	}
	switch {
	case e.skipped(), e.kept() && !e.mayLackLedger():
		return need
	case e.kept():
		return need | e.ledgerFacts()
	case e.Head.IsZero():
		return need | Storage | EmptyLog
	case e.provenByCount():
		return need | Storage
	}
	return need | Storage | Oldest
}

func (e *Evidence) ledgerFacts() Fact {
	need := Storage
	if _, counted := e.missing(); counted && e.onlyMessages() {
		need |= Holes
	}
	if len(e.Between()) > 0 {
		need |= Lacking
	}
	return need
}

func (e *Evidence) provenByCount() bool {
	missing, counted := e.missing()
	return counted && missing == 0
}

func (e *Evidence) seenIsGone() bool { return !e.Seen.IsZero() && !e.retains(e.Seen.Ledger()) }

// withoutProof is for a place that has been trimmed, where nothing shows what followed it.
// Under zero retention that is every change of ledger, so it goes by how the reader stood.
func (e *Evidence) withoutProof() ruling {
	const reason = "what came before is no longer stored, and nothing shows whether there was more"
	r := e.Reading
	if e.Sequence == SequenceRunsOn {
		r.Lagging = false // the producer's numbers show that to lag has cost none of its messages
	}
	hasPlace := r.Origin != Appeared && !e.Since().IsZero()
	switch {
	case e.seenIsGone():
		return likely(fmt.Sprintf("message %s has not been read, and is not stored", e.Seen))
	case r.Idle, hasPlace && r.keptUp(e.Mode):
		return intact
	case r.Origin == Appeared:
		return e.fromTheOrigin()
	case e.Mode.Held && e.lacks(Hold):
		return ruling{need: Hold}
	case e.held():
		return intact
	case e.hasNoPlace():
		return e.fromTheOrigin()
	case !e.Mode.Direct:
		return unknown(reason + " (a client from direct.NewClient can often tell)")
	case e.untouched():
		// It knows no producer yet, so only the oldest entries can hint at messages in the gap.
		if origin := e.fromTheOrigin(); origin.need != 0 || origin.likely {
			return origin
		}
	}
	return unknown(reason)
}

// hasNoPlace reports whether only a sign of trimming should stop a reader that has had no message.
//
// The broker drops an empty ledger whenever it loads a topic, so after any outage such a reader's
// place is gone. To lose a message in the outage and be empty again with no trace, the topic
// would have had to be loaded twice. After a brief one, that is no reason to stop.
func (e *Evidence) hasNoPlace() bool {
	brief := e.Reading.Presence <= BrieflyAway
	switch {
	case !e.untouched():
		return false
	case !e.Since().IsZero():
		return brief && e.Head.IsZero()
	case e.Mode.Direct:
		return true
	}
	// A stock client sees no sequence IDs, so without the admin API it would find no sign.
	return brief || e.Reading.Origin == Stored || e.Storage.Untrimmed
}

// betweenLedgers is the verdict on a jump that retention cannot have made. Markers and
// aborted messages leave the same jump in the index, so that alone proves no loss.
func (e *Evidence) betweenLedgers() ruling {
	const cause = "a ledger that the broker cannot read, and passes over under autoSkipNonRecoverableData"
	if !e.mayLackLedger() {
		return intact
	}
	_, counted := e.missing()
	listed := len(e.Between()) > 0
	switch {
	case e.Lacking:
		return lost("they were in " + cause)
	case e.Storage.Lists(e.Since().Ledger()) && !listed:
		return intact
	case listed && !e.From.Sparse, e.isBetween(e.Seen.Ledger()), counted && e.onlyMessages():
		return likely("entries are stored and were not sent: they are markers, or in " + cause)
	}
	return intact
}
