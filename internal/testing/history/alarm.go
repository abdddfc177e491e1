package history

import "slices"

// checkAlarm requires of a *LostError that something was missing, or that the client could not know.
func (l *log) checkAlarm(gap *Event, s stance) *Violation {
	var known string
	switch {
	case l.topic.grant(MarkersOrLoss, l.looksPassedOver(gap) || l.indexCountsMarkers(gap)):
		return nil
	case l.placeIsStored(gap):
		known = "the ledger of its position was still stored"
	case l.nothingWentUnseen(gap, s):
		known = "it had no position, and nothing that was due had been trimmed"
	case l.holdWasUnmoved(gap, s):
		known = "nobody else had moved its hold"
	case l.hasAnythingIn(gap):
		return nil
	case l.endIsStillKnown(gap, s):
		known = "nothing had been written since, and the topic had not been loaded again"
	case l.indexRunsOn(gap, s):
		known = "the entry index ran on"
	case l.stayedLevel(gap, s):
		if l.topic.grant(Restarted, s.view && l.mayHaveRestarted(gap, s)) {
			return nil
		}
		known = "it had all that there was, and kept its connection"
	default:
		l.topic.excused[NothingShows] = true
		return nil
	}
	return violation(NoFalseAlarm, gap, gap.Partition, "an error for the gap between %s and %s, though %s", gap.After, gap.Before, known)
}

// looksPassedOver is for a ledger that is still stored. One that the broker cannot read, and passes
// over, shows only as a jump in the index or as a head that is never sent. So do markers and hidden chunks.
func (l *log) looksPassedOver(gap *Event) bool {
	inGap := func(entry Place) bool { return gap.holds(entry, entry) }
	betweenLedgers := gap.Before != None && gap.After.Ledger < gap.Before.Ledger
	markers := l.topic.Indexed && slices.ContainsFunc(l.markers, inGap)
	chunks := l.topic.Stock && slices.ContainsFunc(l.abandoned, inGap)
	return betweenLedgers && l.placeIsStored(gap) && (markers || chunks)
}

// indexCountsMarkers reports whether the entry index jumps over markers in an earlier ledger than the
// next message's. The broker does not say how many entries that ledger has, so they may be messages that have gone.
func (l *log) indexCountsMarkers(gap *Event) bool {
	return l.topic.Indexed && gap.Before != None && slices.ContainsFunc(l.markers, func(marker Place) bool {
		return gap.holds(marker, marker) && marker.Ledger < gap.Before.Ledger
	})
}

// mayHaveRestarted reports whether a view may have opened a new reader, too late for that to find its ledger still stored.
func (l *log) mayHaveRestarted(gap *Event, s stance) bool {
	level := s.level
	// A Shared view is caught up by its checkpoint before it has a share, and takes its share again after an unload.
	last := l.entryOf(s.given)
	hadShare := last >= 0 && s.since < l.entries[last].send.Begin
	if l.topic.Shared && (!hadShare || overlap(l.topic.unloads, level.Begin, gap.End)) {
		return true
	}
	// A table that misses a message resumes all its other partitions.
	mayHaveMissed := func(other *log) bool {
		return other != l && slices.ContainsFunc(other.messages, func(m stored) bool {
			return level.Begin < m.send.End && other.trimmed(m.First, gap.End)
		})
	}
	return l.topic.Table && slices.ContainsFunc(l.topic.partitions, mayHaveMissed)
}

// mayBeHidden reports whether a stock client does not show an entry as a message of its own.
func (l *log) mayBeHidden(entry Place, now Tick) bool {
	if l.topic.Stock && l.trimmed(entry, now) && l.expired(entry.Ledger, now) {
		return true // it really is missing, and can no longer be looked into
	}
	whole := slices.ContainsFunc(l.messages, func(m stored) bool { return m.First == m.At && m.At.sameEntry(entry) })
	return l.topic.grant(HiddenEntry, l.topic.Stock && l.entryOf(entry) >= 0 && !whole)
}

func (l *log) placeIsStored(gap *Event) bool {
	if gap.After == None || l.trimmed(gap.After, gap.End) {
		return false
	}
	// A stock client learns of a ledger only from a message that is in it, or before it.
	return !l.topic.Stock || slices.ContainsFunc(l.messages, func(m stored) bool {
		return m.At.Ledger <= gap.After.Ledger && !l.trimmed(m.First, gap.End)
	})
}

// nothingWentUnseen is for a gap at the very start. That needs a sign of trimming, and a
// start at the earliest needs a trim that came after it.
func (l *log) nothingWentUnseen(gap *Event, s stance) bool {
	if gap.After != None {
		return false
	}
	if overlap(l.deletions, 0, gap.End) {
		return false
	}
	// A reader that saw the partition empty knows at most its ledger, which the next load drops.
	// If it was away at that time, only the entry index shows that nothing came and went.
	starting := s.floatedUntil > 0 && overlap(l.topic.loads, s.origin, s.floatedUntil) || s.begun > 0 && overlap(l.topic.loads, s.since, s.begun)
	wasAway := s.resumed || starting || overlap(l.topic.cuts, s.since, gap.End)
	lostItsLedger := l.topic.Stock || overlap(l.topic.loads, s.origin, gap.End)
	counted := l.topic.Indexed && gap.Before != None && l.entryOf(gap.Before) == 0
	if wasAway && lostItsLedger && !counted {
		return false
	}
	return !slices.ContainsFunc(l.entries, func(e storedEntry) bool {
		goneBeforeStart := s.floatedUntil > 0 && l.added < s.origin && l.trimOf(e.At.Ledger).End < s.origin
		return l.trimmed(e.At, gap.End) && !goneBeforeStart
	})
}

func (l *log) holdWasUnmoved(gap *Event, s stance) bool {
	return s.holds(gap.Begin) && !l.trimmed(gap.After, s.held) && !l.expired(gap.After.Ledger, gap.End)
}

// hasAnythingIn reports whether a message or any other entry may have been in the gap.
func (l *log) hasAnythingIn(gap *Event) bool {
	message := slices.ContainsFunc(l.messages, func(m stored) bool { return m.send.Begin < gap.End && gap.holds(m.First, m.At) })
	entry := slices.ContainsFunc(l.entries, func(e storedEntry) bool { return e.send.Begin < gap.End && gap.holds(e.At, e.At) })
	return message || entry
}

// standsAtGiven reports whether the gap begins at the message that was given last, whose index and batch the reader knows.
func (s stance) standsAtGiven(gap *Event) bool {
	return s.given != None && s.given.sameEntry(gap.After)
}

func (l *log) endIsStillKnown(gap *Event, s stance) bool {
	if l.topic.Stock || gap.Before != None || !s.standsAtGiven(gap) {
		return false
	}
	return !l.reloaded(l.trimOf(gap.After.Ledger).Begin, gap.End)
}

func (l *log) indexRunsOn(gap *Event, s stance) bool {
	// A stock client shows the index only with a message.
	shown := !l.topic.Stock || slices.ContainsFunc(l.messages, func(m stored) bool { return m.At.sameEntry(gap.Before) })
	return l.topic.Indexed && gap.Before != None && shown && s.standsAtGiven(gap) && !overlap(l.deletions, 0, gap.End)
}

// stayedLevel reports whether the reader was waiting at the start of the gap, and was
// connected from then on. Only a direct client can tell that an unload is no cut.
func (l *log) stayedLevel(gap *Event, s stance) bool {
	if s.level == nil || !l.topic.Steady || gap.After == None {
		return false
	}
	since := s.level.Begin
	if trim := l.trimOf(gap.After.Ledger); trim.Begin < s.level.End && since < trim.End {
		return false // it may still have been behind when the ledger went
	}
	if newest := l.storedBy(since) - 1; l.topic.Stock && newest >= 0 && l.trimmed(l.messages[newest].At, s.level.End) {
		return false // the broker named no head, so messages may still have been on their way
	}
	wasWaiting := !slices.ContainsFunc(l.entries, func(e storedEntry) bool { return !gap.After.before(e.At) && since < e.send.End })
	// The head can be had before the stream is back, so only a message shows that a cut is over.
	streaming := s.since
	if last := l.entryOf(s.given); last >= 0 {
		streaming = max(streaming, l.entries[last].send.Begin)
	}
	disturbed := overlap(l.topic.cuts, min(since, streaming), gap.End) || overlap(l.expiries, since, gap.End) || overlap(l.deletions, since, gap.End)
	// An unload that the reader cannot see is a cut to it.
	unloaded := overlap(l.topic.unloads, min(since, streaming), gap.End)
	// An abandoned chunk passes for the start of a message, which a new stream has to read again.
	unfinished := slices.ContainsFunc(l.abandoned, func(chunk Place) bool { return !gap.After.before(chunk) })
	seesUnloads := !l.topic.Stock && !unfinished && !l.hasCutAMessageShort(gap, s)
	return wasWaiting && !disturbed && (!unloaded || seesUnloads)
}

// hasCutAMessageShort reports whether an earlier gap of the same reader began among the chunks of a
// message. To the reader, the chunks that it got before that are the same as abandoned ones.
func (l *log) hasCutAMessageShort(gap *Event, s stance) bool {
	return slices.ContainsFunc(l.errors, func(earlier *Event) bool {
		isOwn := earlier.Outcome == Lost && s.since < earlier.End && earlier.End < gap.Begin
		return isOwn && slices.ContainsFunc(l.messages, func(m stored) bool {
			return !earlier.After.before(m.First) && earlier.After.before(m.At)
		})
	})
}
