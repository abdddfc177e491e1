package history

import (
	"slices"
	"sort"
)

// truth is what the broker held, from its receipts and the trims.
type truth struct {
	partitions []*log
	limits     Limits
}

// A log is all that a partition ever held. Messages go by their index in it.
type log struct {
	messages           []stored
	markers, abandoned []Place
	trims, gaps        []*Event
	added              Tick // by when it existed; 0 if it always has
}

type stored struct {
	Message
	send *Event
}

func newTruth(events []Event, limits Limits) *truth {
	t := &truth{limits: limits}
	for i := range events {
		e := &events[i]
		switch l := t.partition(e.Partition); e.Kind {
		case Send:
			for _, m := range e.Messages {
				l.messages = append(l.messages, stored{m, e})
			}
			l.markers, l.abandoned = append(l.markers, e.Markers...), append(l.abandoned, e.Abandoned...)
		case Trim:
			l.trims = append(l.trims, e)
		case Grow:
			l.added = e.End
		case Gap:
			l.gaps = append(l.gaps, e)
		default:
		}
	}
	return t
}

func (t *truth) partition(index int) *log {
	for len(t.partitions) <= index {
		t.partitions = append(t.partitions, &log{})
	}
	return t.partitions[index]
}

// checkHead requires that e's set covers what was stored before a moment, and is still there.
func (t *truth) checkHead(check Check, e *Event, asOf Tick) *Violation {
	for p, l := range t.partitions {
		if _, known := e.Set[p]; !known && e.Until.Kind != "" {
			continue // a bounded reader does not look for new partitions
		}
		if n := l.storedBy(asOf); n > l.through(e.Set.get(p)) && !l.trimmed(l.messages[n-1].First, e.End) {
			return violation(check, e, p, "the head is %s, but %s was stored before", e.Set.get(p), l.messages[n-1].At)
		}
	}
	return nil
}

// count is the number of messages before the first for which reached is true.
func (l *log) count(reached func(stored) bool) int {
	return sort.Search(len(l.messages), func(i int) bool { return reached(l.messages[i]) })
}

// through counts the messages at or before a place.
func (l *log) through(p Place) int { return l.count(func(m stored) bool { return p.before(m.At) }) }

// storedBy counts the messages that were certainly stored before a moment.
func (l *log) storedBy(now Tick) int {
	return l.count(func(m stored) bool { return m.send.End > now })
}

// begunBy counts those that may have been.
func (l *log) begunBy(now Tick) int {
	return l.count(func(m stored) bool { return m.send.Begin > now })
}

// lastWhole counts the messages before the last n that were stored before e. A
// chunked message whose beginning may have been trimmed is not one of the n.
func (l *log) lastWhole(n int, e *Event) int {
	i := l.storedBy(e.Begin)
	for ; i > 0 && n > 0; i-- {
		if m := l.messages[i-1]; m.First == m.At || !l.trimmed(m.First, e.End) {
			n--
		}
	}
	return i
}

// earlier counts the messages published before a time.
func (l *log) earlier(millis int64) int {
	return l.count(func(m stored) bool { return m.Published >= millis })
}

// find returns the index of the message that e received.
func (l *log) find(e *Event, got Message) (int, *Violation) {
	i := l.through(got.At) - 1
	if i < 0 || l.messages[i].At != got.At || l.messages[i].Body != got.Body || l.messages[i].Key != got.Key {
		return 0, violation(AsSent, e, e.Partition, "%q with key %q was not sent to %s", got.Body, got.Key, got.At)
	}
	return i, nil
}

// trimmed reports whether a place may have been trimmed by a moment.
func (l *log) trimmed(p Place, now Tick) bool {
	return slices.ContainsFunc(l.trims, func(trim *Event) bool { return trim.Begin < now && p.Ledger <= trim.After.Ledger })
}

// deliveredBefore reports whether one of the delivered messages began before message i did.
func (l *log) deliveredBefore(i int, delivered map[int]bool) bool {
	for j := range delivered {
		if l.messages[j].First.before(l.messages[i].First) {
			return true
		}
	}
	return false
}

// holds reports whether a gap takes in some of the stretch from first to last.
func (gap *Event) holds(first, last Place) bool {
	return gap.After.before(last) && (gap.Before == None || first.before(gap.Before))
}

// reported says whether message i lies in a gap that was reported between two
// moments. A gap with no end lasts only until the next delivery, which was of
// message delivered, or -1.
func (l *log) reported(i int, since, now Tick, delivered int) bool {
	return slices.ContainsFunc(l.gaps, func(gap *Event) bool {
		outlived := gap.Before == None && l.through(gap.After) <= delivered
		return since < gap.End && gap.End < now && !outlived && gap.holds(l.messages[i].First, l.messages[i].At)
	})
}

// lostIn reports whether a gap was rightly called lost. Nobody can tell a
// trimmed abandoned chunk from a message, nor, by the entry index alone, two
// trimmed markers from a message and one marker.
func (l *log) lostIn(gap *Event, limits Limits) bool {
	gone := func(first, last Place) bool { return gap.holds(first, last) && l.trimmed(first, gap.End) }
	markers := 0
	for _, p := range l.markers {
		if gone(p, p) {
			markers++
		}
	}
	return limits.Indexed && markers >= 2 ||
		slices.ContainsFunc(l.abandoned, func(p Place) bool { return gone(p, p) || limits.HidesChunks && l.hiddenThrough(p, gap) }) ||
		slices.ContainsFunc(l.messages, func(m stored) bool { return gone(m.First, m.At) })
}

// hiddenThrough reports whether a gap holds the chunk p, and all that was retained
// through p's ledger may have been hidden. That ledger then looks trimmed.
func (l *log) hiddenThrough(p Place, gap *Event) bool {
	return gap.holds(p, p) && !slices.ContainsFunc(l.messages, func(m stored) bool {
		return m.First.Ledger <= p.Ledger && !l.trimmed(m.First, gap.End)
	})
}
