package history

import "slices"

// An Excuse is a reason why no client could have known whether something was missed.
type Excuse string

// The excuses.
const (
	NoSign        Excuse = "a start with no position, and no sign of trimming"
	HoldMoved     Excuse = "an expiry moved the hold to the end of a ledger that was then trimmed"
	CameAndWent   Excuse = "a whole ledger came and went between an unload and the reader's return"
	DeletionGone  Excuse = "compaction removed a deletion, and another partition has an older value"
	JustNow       Excuse = "a start at a time that was at most 2 ms old"
	OutOfOrder    Excuse = "a message was trimmed before a start at a time, and only its own date was in range"
	StillOnItsWay Excuse = "HasNext on a stock client was false while a trimmed message was on its way"
	Restarted     Excuse = "a new share or a table's reload made a view resume just as its ledger went"
	Newcomer      Excuse = "the only producer known wrote nothing in the gap, and another did"
	MarkersOrLoss Excuse = "markers or hidden chunks between stored ledgers looked like an unreadable ledger"
	HiddenEntry   Excuse = "a stock client could not tell a marker or a chunk from an entry that it drops"
	NothingShows  Excuse = "an error for a gap that held nothing, where nothing could show that"
)

// A stance is how a reader or a view stood to one partition.
type stance struct {
	// since is when the present reader or run began, and origin when its line of resumes did.
	since, origin Tick
	// begun is when the call that began a reader returned, or 0 for a view.
	begun Tick
	// resumed says that it may have begun from a saved place, and view that it is a view.
	resumed, view bool
	// floatedUntil is the end of the call that began with whatever was stored, or 0.
	floatedUntil Tick
	// placed says that it has a position, or has seen a message.
	placed bool
	// given is the last message that it was given, or None.
	given Place
	// level is the last call in which it had all that there was, or nil.
	level *Event
	// held is by when it had a hold. For one that has none it is 0 or never.
	held Tick
}

func (s stance) holds(now Tick) bool { return s.held > 0 && s.held < now }

// excuse reports whether no client could have known by now that it had missed message i, and records why.
func (l *log) excuse(i int, s stance, now Tick) bool {
	ledger := l.messages[i].First.Ledger
	switch {
	case l.topic.grant(NoSign, !s.placed && l.mayShowNoTrimming(ledger, s.since, now)):
		return true
	case l.numbersShowGap(ledger, s):
		return false
	case l.topic.grant(HoldMoved, l.topic.Holds && l.expiredToAnEnd(ledger, now)):
		return true
	}
	return l.topic.grant(CameAndWent, l.mayHaveComeAndGone(ledger, s, now)) || l.topic.grant(Newcomer, l.onlyANewcomerWrote(ledger, s, now))
}

// onlyANewcomerWrote reports whether a reader that was not cut off has had entries of one producer
// alone since its last error, and that producer's next entry is the first after a ledger that has gone.
func (l *log) onlyANewcomerWrote(ledger int64, s stance, now Tick) bool {
	last := l.entryOf(s.given)
	trim := l.trimOf(ledger)
	if last < 0 || ledger < s.given.Ledger || trim.End < s.since || l.topic.Stock || l.topic.Indexed {
		return false
	}
	since, known := s.since, l.entries[last].Producer
	for _, e := range l.errors {
		if e.End < now {
			since = max(since, e.End)
		}
	}
	other := func(e storedEntry) bool { return e.Producer != known && e.Producer != "" && since < e.send.Begin }
	next := slices.IndexFunc(l.entries[last+1:], func(e storedEntry) bool { return e.Producer == known })
	runsOn := next >= 0 && l.entries[last+1+next].At.Ledger > ledger
	return runsOn && !slices.ContainsFunc(l.entries[:last], other) && !overlap(l.topic.cuts, trim.Begin, trim.End)
}

// outOfOrder reports whether message i may have gone before a start at a time was found,
// and is dated later than what followed it or than the clock.
func (l *log) outOfOrder(i int, from int64, found Tick) bool {
	m := l.messages[i]
	if from == 0 || !l.trimmed(m.First, found) {
		return false
	}
	earlierFollows := slices.ContainsFunc(l.entries, func(later storedEntry) bool {
		return m.At.before(later.At) && later.Published < from && later.send.Begin < found
	})
	return l.topic.grant(OutOfOrder, m.Postdated || earlierFollows)
}

// justNow reports whether message i may have gone before a start at a recent time was looked for.
func (l *log) justNow(i int, search *Event) bool {
	return l.topic.grant(JustNow, search.Target.Recent && l.trimmed(l.messages[i].First, search.End))
}

// stillOnItsWay reports whether message i may have been sent to a stock reader that had yet to get it.
// The broker names no last message once all is trimmed, and that client shows nothing else of the log's end.
func (l *log) stillOnItsWay(i int, since Tick, call *Event) bool {
	trim := l.trimOf(l.messages[i].First.Ledger)
	connected := since < trim.End && !overlap(l.topic.cuts, trim.Begin, call.Begin)
	newest := l.messages[l.storedBy(call.Begin)-1]
	return l.topic.grant(StillOnItsWay, l.topic.Stock && connected && l.trimmed(newest.At, call.End))
}

// grant records an excuse if it applies, and returns that.
func (t *truth) grant(excuse Excuse, applies bool) bool {
	if applies {
		t.excused[excuse] = true
	}
	return applies
}

// mayShowNoTrimming reports whether, at some moment between two and with a ledger
// gone, the log may have looked like one that had never been trimmed.
func (l *log) mayShowNoTrimming(ledger int64, since, now Tick) bool {
	for l.trimOf(ledger).Begin < now {
		trim, oldest := l.trimOf(ledger), l.entryAfter(endOf(ledger))
		// Until the broker loads it again, an empty log names its last entry to a direct client.
		emptyShowsNothing := l.topic.Stock || l.reloaded(trim.Begin, now)
		if oldest == nil {
			return emptyShowsNothing
		}
		if emptyShowsNothing && oldest.send.End > max(trim.Begin, since) {
			return true
		}
		wasOldest := oldest.send.Begin < now && since < l.trimOf(oldest.At.Ledger).End
		isMarker := oldest.Producer == "" // which is never sent
		byIndex := l.topic.Indexed && !isMarker && !overlap(l.deletions, 0, oldest.send.Begin) && !l.hidesIndex(oldest.At)
		bySequence := !l.topic.Stock && oldest.Sequence > 0
		if wasOldest && !byIndex && !bySequence {
			return true
		}
		ledger = oldest.At.Ledger
	}
	return false
}

// hidesIndex reports whether a stock client's first message from an entry on ends in another
// ledger. Its index then counts chunks, and nothing says how many.
func (l *log) hidesIndex(from Place) bool {
	i := slices.IndexFunc(l.messages, func(m stored) bool { return !m.First.before(from) })
	return l.topic.Stock && i >= 0 && l.messages[i].First.Ledger != l.messages[i].At.Ledger
}

// numbersShowGap reports whether the entry index or a producer's sequence IDs must have jumped,
// from the message that was given last to the oldest entry that was left once a ledger had gone.
func (l *log) numbersShowGap(ledger int64, s stance) bool {
	last, trim := l.entryOf(s.given), l.trimOf(ledger)
	next := l.entryAfter(endOf(trim.After.Ledger))
	// The reader may have come back to an empty log, or to one whose next entry had gone too.
	if last < 0 || next == nil || next.send.End > max(trim.Begin, s.since) || l.trimmed(next.At, never) {
		return false
	}
	if l.topic.Indexed {
		return true
	}
	// A reader trusts a producer's IDs once it has seen them begin at 0, or run on.
	from, before := l.entries[last], l.entries[max(last-1, 0)]
	ranOn := before.Producer == from.Producer && before.send.Begin > max(s.origin, s.floatedUntil)
	jumps := slices.ContainsFunc(l.entries[last+1:], func(e storedEntry) bool { return e.Producer == from.Producer && e.At.before(next.At) })
	return !l.topic.Stock && from.Producer == next.Producer && jumps && (from.Sequence == 0 || ranOn)
}

// entryOf returns the index of the entry that holds a place, or -1.
func (l *log) entryOf(p Place) int {
	return slices.IndexFunc(l.entries, func(e storedEntry) bool { return e.At.sameEntry(p) })
}

// expiredToAnEnd reports whether the cursors may have been moved past a ledger, to
// the last entry of one that has gone too. A hold then stands as if it had caught up.
func (l *log) expiredToAnEnd(ledger int64, now Tick) bool {
	return slices.ContainsFunc(l.expiries, func(e *Event) bool {
		next := l.entryAfter(e.After)
		atEnd := next == nil || next.At.Ledger != e.After.Ledger
		return atEnd && ledger <= e.After.Ledger && l.trimmed(e.After, now)
	})
}

// mayHaveComeAndGone reports whether all of a ledger may have been written and
// trimmed while the reader was coming back after an unload.
func (l *log) mayHaveComeAndGone(ledger int64, s stance, now Tick) bool {
	present := s.since // it is known to have had a stream after this
	// A stock reader needs no stream to find that an empty log has nothing for it.
	if s.level != nil && s.level.End < l.trimOf(ledger).Begin && !l.topic.Stock {
		present = max(present, s.level.Begin)
	}
	if last := l.entryOf(s.given); last >= 0 {
		present = max(present, l.entries[last].send.Begin)
	}
	first := l.entryAfter(Place{Ledger: ledger, Entry: -1})
	return first != nil && overlap(l.topic.unloads, present, min(first.send.Begin, now))
}
