package tail

// confirmations is how many second cursors must find nothing, as the first of them may have been moved too.
const confirmations = 2

// proof is what a stream knows of the end of the log. Silence proves nothing: only the broker's answers do.
type proof struct {
	goal     Place // the head that the present wait is for, or Start
	head     Place // the furthest head that the stream has asked for itself
	final    bool  // the topic is terminated, and head is its end
	proved   Place // nothing more will come up to here
	reported Place // the last head that the reader was told is passed

	// While Confirming, unsent ends the stretch that the cursor has passed, and peeks counts those that found nothing there.
	unsent Place
	peeks  int

	// maybeRemoved says that the cursor may stand before entries that compaction has removed. While
	// they count as backlog, the broker never says that the topic is terminated.
	maybeRemoved bool
	// logEnd, if hasLogEnd, is the last message of the original log, from FindingLogEnd.
	logEnd    Place
	hasLogEnd bool
}

// Proves reports whether a cursor that has sent all up to sent will send nothing more up to head.
func (a Answer) Proves(sent, head Place) bool {
	return !Later(sent, a.Passed).Before(Earlier(head, a.Last))
}

// hasReached reports whether nothing more will come up to head.
func (t *Tail) hasReached(head Place) bool {
	return !Later(t.progress.last, t.proof.proved).Before(head)
}

// hasPassed reports whether the reader has yet to hear that nothing more will come up to a head.
func (t *Tail) hasPassed(head Place) bool {
	shownByAnEntry := t.progress.begun && !t.progress.last.Before(head)
	return t.proof.reported.Before(head) && t.hasReached(head) && !shownByAnEntry
}

func (t *Tail) report(head Place) Report {
	t.proof.reported = head
	refused := t.progress.refused
	missed := refused != Start && !head.Before(refused)
	if missed {
		t.progress.refused = Start
	}
	return Report{Passed: true, Missed: missed}
}

func (t *Tail) learnHead(answer Answer) {
	t.proof.head = Later(t.proof.head, answer.Last)
}

// prove tries to show that nothing more will come up to the goal.
func (t *Tail) prove(answer Answer, sub Status) {
	p := &t.progress
	entryCame := sub.Queued > 0 || sub.Refused > 0
	if entryCame || !answer.Proves(p.last, t.proof.goal) {
		t.move(done)
		return
	}
	end := Earlier(t.proof.goal, answer.Last)
	if p.last.Before(end) {
		// The cursor is past entries that it has not sent. That may be the work of a filter, or
		// of a time to live, which moves cursors over entries that a new one would still be sent.
		t.proof.unsent = end
		t.proof.peeks = 0
		t.move(cursorPassed)
		return
	}
	ackedByBroker := answer.Passed.Ledger == p.last.Ledger && p.acked.Before(answer.Passed)
	if ackedByBroker && answer.Last == p.last {
		p.sparse = true // what it has acknowledged after the last message is no message
	}
	t.reachGoal()
}

// Unsent is the stretch that a second cursor is to read while Confirming.
func (t *Tail) Unsent() (from, through Place) { return t.progress.last.Next(), t.proof.unsent }

// Peeked says whether the second cursor was sent an entry of Unsent. The state stays the same if another is to try.
func (t *Tail) Peeked(found bool, sub Status) {
	t.proof.peeks++
	if !found && t.proof.peeks < confirmations {
		return
	}
	switch {
	case sub.Queued > 0:
		t.move(done)
	case found:
		t.replaceCursor(cursorUnusable)
	default:
		t.reachGoal()
	}
}

func (t *Tail) reachGoal() {
	t.proof.proved = t.proof.goal
	t.suspectRemoved()
	t.move(done)
}

// suspectRemoved notes that the cursor may have stood still while compaction went past it.
func (t *Tail) suspectRemoved() {
	t.proof.maybeRemoved = t.config.Compacted && !t.config.Probe
}

// FoundLogEnd takes the last message of the original log.
func (t *Tail) FoundLogEnd(last Place) {
	t.proof.logEnd = last
	t.proof.hasLogEnd = true
	t.move(done)
}

// passRemoved acknowledges the entries at the end that compaction has removed.
// The answer was asked for after the log's end, so it covers all up to there.
func (t *Tail) passRemoved(answer Answer) Orders {
	t.proof.hasLogEnd = false
	t.move(done)
	if t.progress.last.Before(answer.Last) {
		return Orders{} // a message is still to come, so the next silence tries again
	}
	t.proof.maybeRemoved = false
	return t.acknowledge(t.proof.logEnd)
}
