package history

import (
	"maps"
	"slices"
)

// checkReader looks for a moment within each Seek at which it could have taken
// effect, such that every call fits the epoch that it then falls in. If there is
// none, it returns the violation of the choice that explained the most calls.
func checkReader(t *truth, events []Event) *Violation {
	epochs, calls := epochsOf(t, events)
	starts := []int{0} // the calls with which the present epoch may begin
	for n, ep := range epochs {
		// The epoch has all calls before must, and none from may on.
		must, may := len(calls), len(calls)
		if n+1 < len(epochs) {
			next := epochs[n+1].began
			must = countWhile(calls, func(e *Event) bool { return e.End < next.Begin })
			may = countWhile(calls, func(e *Event) bool { return e.Begin < next.End })
		}
		var furthest *Violation
		ends := map[int]bool{}
		for _, start := range starts {
			fitted, v := newModel(t, ep).play(calls[start:max(start, may)])
			for end := max(start, must); end <= start+fitted; end++ {
				ends[end] = true
			}
			if v != nil && (furthest == nil || v.Event.End > furthest.Event.End) {
				furthest = v
			}
		}
		if len(ends) == 0 {
			return furthest
		}
		starts = slices.Sorted(maps.Keys(ends))
	}
	return checkInHand(events)
}

func countWhile(calls []*Event, holds func(*Event) bool) int {
	if n := slices.IndexFunc(calls, func(e *Event) bool { return !holds(e) }); n >= 0 {
		return n
	}
	return len(calls)
}

// checkInHand requires a message from the Next that follows a true HasNext, if
// no Seek came between. The runner cuts the reader off from the broker for that
// Next, and gives it a long deadline.
func checkInHand(events []Event) *Violation {
	var promise *Event
	var seekEnded Tick
	for i := range events {
		switch e := &events[i]; e.Kind {
		case Open, Seek:
			promise, seekEnded = nil, e.End
		case HasNext:
			if promise = nil; e.Outcome == OK && seekEnded < e.Begin {
				promise = e
			}
		case Next:
			if promise != nil && e.Outcome != OK {
				return violation(TrueIsInHand, e, -1, "HasNext was true, and then Next was %s %s", e.Outcome, e.Note)
			}
			promise = nil
		default:
		}
	}
	return nil
}

// A model is what one epoch has done so far.
type model struct {
	*epoch
	cursors    []*cursor
	unfinished map[Tick]delivery // by the Begin of their Next
}

type delivery struct{ partition, index int }

// A cursor follows one partition through an epoch.
type cursor struct {
	*log
	window
	partition int
	next      span // the message to come
	last      int  // the last one delivered, or -1
	delivered map[int]bool
	claimed   int // a watermark or a position has passed this many
	claimedBy Check
}

func newModel(t *truth, ep *epoch) *model {
	m := &model{epoch: ep, unfinished: map[Tick]delivery{}}
	for p, w := range ep.windows {
		m.cursors = append(m.cursors, &cursor{log: t.partitions[p], window: w, partition: p, next: w.start, last: -1, delivered: map[int]bool{}})
	}
	return m
}

// play returns how many of the calls fit, and what is wrong with the one after.
func (m *model) play(calls []*Event) (int, *Violation) {
	for i, e := range calls {
		if v := m.step(e, calls[i+1:]); v != nil {
			return i, v
		}
	}
	return len(calls), nil
}

func (m *model) step(e *Event, later []*Event) *Violation {
	switch {
	case e.Outcome == EOF && m.opened.Until.Kind == "":
		return violation(FalseIsTheEnd, e, -1, "a reader with no bound gave EOF")
	case e.Outcome == False || e.Outcome == EOF:
		return m.each(func(c *cursor) *Violation {
			return m.pass(c, e, min(c.storedBy(e.Begin), c.end.low), FalseIsTheEnd)
		})
	case e.Outcome != OK || e.Kind == HasNext:
		return nil
	case e.Kind == Next:
		return m.deliver(e, later)
	case e.Kind == Done:
		delete(m.unfinished, e.Ref)
		return nil
	}
	return m.each(func(c *cursor) *Violation { return m.claim(c, e) })
}

func (m *model) each(check func(*cursor) *Violation) *Violation {
	for _, c := range m.cursors {
		if v := check(c); v != nil {
			return v
		}
	}
	return nil
}

// pass requires an excuse for each undelivered message among the first n.
func (m *model) pass(c *cursor, e *Event, n int, check Check) *Violation {
	for i := c.next.high; i < n; i++ {
		switch skipped := c.messages[i]; {
		case c.cuts(c.log, i):
		case !c.trimmed(skipped.First, e.End):
			return violation(check, e, c.partition, "%s passed over %s, which the broker had", e.Kind, skipped.At)
		case check == FalseIsTheEnd && m.opened.Until.Kind == "": // the gap is due by the next delivery
		case !c.deliveredBefore(i, c.delivered) && (c.floating || c.trimmed(skipped.First, c.emptyUntil)):
		case skipped.First.before(c.resumed) && c.trimmed(skipped.First, c.floatedUntil): // its beginning was gone before reading began
		case skipped.First.before(c.resumed) && c.reported(i, c.origin, e.End, c.last):
		case !c.reported(i, m.began.Begin, e.End, c.last):
			return violation(GapIsReported, e, c.partition, "%s passed over %s, which was trimmed, and no gap holds it", e.Kind, skipped.At)
		}
	}
	return nil
}

func (m *model) deliver(e *Event, later []*Event) *Violation {
	c, got := m.cursors[e.Partition], e.Messages[0]
	i, v := c.find(e, got)
	switch {
	case v != nil:
		return v
	case c.delivered[i]:
		return violation(NoRepeat, e, c.partition, "%s came again", got.At)
	case i < c.start.low:
		return violation(SeekIsWhole, e, c.partition, "%s is before the target", got.At)
	case i < c.last:
		return violation(InOrder, e, c.partition, "%s came after %s", got.At, c.messages[c.last].At)
	case i < c.claimed:
		return violation(c.claimedBy, e, c.partition, "%s came after it had been passed", got.At)
	case i >= c.end.high:
		return violation(WithinBound, e, c.partition, "%s is past the bound", got.At)
	}
	if v := m.pass(c, e, i, NoLoss); v != nil {
		return m.nameSkip(c, v, later)
	}
	c.next, c.last, c.delivered[i] = exactly(i+1), i, true
	if m.opened.Tracked {
		m.unfinished[e.Begin] = delivery{c.partition, i}
	}
	return nil
}

// nameSkip tells a loss from the faults that first show as one.
func (m *model) nameSkip(c *cursor, v *Violation, later []*Event) *Violation {
	skipped := c.messages[c.next.high].At
	comesLater := slices.ContainsFunc(later, func(e *Event) bool {
		return e.Kind == Next && e.Outcome == OK && e.Partition == c.partition && e.Messages[0].At == skipped
	})
	switch {
	case v.Check != NoLoss:
	case c.last < 0 && m.began.Kind == Seek:
		v.Check = SeekIsWhole
	case comesLater:
		v.Check = InOrder
	}
	return v
}

// claim checks a Position, a Watermark, or the set of a WaitFor that returned.
func (m *model) claim(c *cursor, e *Event) *Violation {
	place, check := e.Set.get(c.partition), WatermarkIsDone
	n, least := c.through(place), c.start.low
	if e.Kind == Position {
		check, least = PositionIsExact, c.next.low
	} else {
		for _, d := range m.unfinished {
			if d.partition == c.partition && d.index < n {
				return violation(check, e, c.partition, "%s passed %s, which was not done", place, c.messages[d.index].At)
			}
		}
	}
	// A resume from the set must not bring back what is behind the reader.
	// A bounded reader need not know of a partition that is newer than its bound.
	_, known := e.Set[c.partition]
	if e.Kind != WaitFor && (known || c.end.low > 0) && max(n, c.notBefore) < least {
		if behind := c.messages[least-1]; c.delivered[least-1] || !c.trimmed(behind.First, e.End) {
			return violation(PositionIsExact, e, c.partition, "the %s is %s, but the reader is past %s", e.Kind, place, behind.At)
		}
	}
	if n > c.claimed {
		c.claimed, c.claimedBy = n, check
	}
	return m.pass(c, e, n, check)
}
