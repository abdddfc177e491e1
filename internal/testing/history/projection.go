package history

import (
	"cmp"
	"maps"
	"slices"
)

// A view is what a projection has done so far, over all its runs.
type view struct {
	*truth
	run   *Event
	parts []*viewPart
	// first is when the first run began, and started by when the view had begun to read, or never.
	first, started Tick
	// level is the last wait for the head that succeeded, since the last claim.
	level *Event
}

type viewPart struct {
	*log
	durable  map[int]bool
	settled  int            // this many are durable or excused
	saved    int            // this many are covered by a save that succeeded
	finished map[int]bool   // handled, and not to be handled again
	newest   map[string]int // the last message of each key handled since the last claim
	handled  map[int]bool   // ever
	held     Tick           // by when the view had its hold, or never
	// unheldIn is a run that stopped at a gap after an expiry. It removes a hold that was moved, and makes one again after a save.
	unheldIn *Event
	// unheldGap is the last gap that such a run met with no hold. If no save has passed it, the next run meets it too.
	unheldGap *Event
}

// checkProjection takes each claim as of its beginning, and each fact as of its end.
func checkProjection(t *truth, events []Event) *Violation {
	if !slices.ContainsFunc(events, func(e Event) bool { return e.Kind == Claim || e.Kind == Durable }) {
		return nil
	}
	w := &view{truth: t, started: never}
	for _, l := range t.partitions {
		w.parts = append(w.parts, &viewPart{log: l, durable: map[int]bool{}, finished: map[int]bool{}, handled: map[int]bool{}, held: never})
	}
	type moment struct {
		at    Tick
		event *Event
		check func(*Event) *Violation
	}
	var moments []moment
	for i := range events {
		switch e := &events[i]; e.Kind {
		case Run:
			moments = append(moments, moment{e.Begin, e, w.begin})
		case Claim:
			moments = append(moments, moment{e.Begin, e, w.claim})
		case Handle:
			moments = append(moments, moment{e.Begin, e, w.handle})
		case Durable:
			moments = append(moments, moment{e.End, e, w.save})
		case Save:
			moments = append(moments, moment{e.Begin, e, w.saving}, moment{e.End, e, w.saved})
		case CaughtUp:
			moments = append(moments, moment{e.Begin, e, w.caughtUp})
		case Trim:
			moments = append(moments, moment{e.End, e, w.trim})
		case Stop:
			moments = append(moments, moment{e.End, e, w.stop})
		case WaitHead, WaitUp:
			moments = append(moments, moment{e.End, e, w.waited})
		default:
		}
	}
	slices.SortStableFunc(moments, func(a, b moment) int { return cmp.Compare(a.at, b.at) })
	for _, m := range moments {
		if v := m.check(m.event); v != nil {
			return v
		}
	}
	return nil
}

func (w *view) begin(e *Event) *Violation {
	w.run, w.first = e, cmp.Or(w.first, e.Begin)
	return nil
}

// reads records that the view is reading a partition by now, and so holds it if it is to.
func (w *view) reads(part *viewPart, now Tick) {
	w.started = min(w.started, now)
	if w.Holds {
		part.held = min(part.held, now)
	}
}

// stance is how the view stood to what follows the first n messages.
func (w *view) stance(part *viewPart, n int) stance {
	s := stance{view: true, resumed: true, origin: w.first, floatedUntil: w.started, given: None, level: w.level, held: part.held}
	for i := range n {
		if part.handled[i] {
			s.placed, s.given = true, part.messages[i].At
		}
	}
	if w.run != nil {
		s.since = w.run.Begin
	}
	return s
}

func (w *view) stop(e *Event) *Violation {
	part := w.parts[e.Partition]
	s := w.stance(part, part.through(e.After))
	isUnheld := part.unheldIn != nil && part.unheldIn == w.run
	isMetAgain := part.unheldGap != nil && part.unheldGap.After.sameEntry(e.After)
	if isUnheld || isMetAgain {
		s.held = never
		part.unheldGap = e
	}
	if overlap(part.expiries, 0, e.End) {
		part.unheldIn = w.run
	}
	return part.checkAlarm(e, s)
}

// trim requires that the hold had let go of all that went.
func (w *view) trim(e *Event) *Violation {
	part := w.parts[e.Partition]
	if part.unheldIn != nil && part.unheldIn == w.run {
		return nil
	}
	for _, m := range part.messages[part.saved:] {
		wasHeld := !part.trimmed(m.First, part.held) && !part.expired(m.First.Ledger, e.End)
		if wasHeld && part.held < e.Begin && m.First.Ledger <= e.After.Ledger {
			return violation(HoldKeeps, e, e.Partition, "%s was trimmed before a checkpoint covered it", m.At)
		}
	}
	return nil
}

func (w *view) claim(e *Event) *Violation {
	w.level = nil
	for _, part := range w.parts {
		part.newest = map[string]int{}
		if e.Outcome != OK {
			maps.DeleteFunc(part.finished, func(i int, _ bool) bool { return i >= part.saved })
		}
	}
	return nil
}

func (w *view) handle(e *Event) *Violation {
	part, got := w.parts[e.Partition], e.Messages[0]
	i, v := part.find(e, got)
	switch {
	case v != nil:
		return v
	case i < part.saved:
		return violation(NoRepeat, e, e.Partition, "%s was handled, though the checkpoint covers it", got.At)
	case part.finished[i]:
		return violation(NoRepeat, e, e.Partition, "%s was handled again, with no crash between", got.At)
	case i < part.newest[got.Key]:
		return violation(InOrder, e, e.Partition, "%s was handled after a later message of key %q", got.At, got.Key)
	}
	part.finished[i], part.newest[got.Key] = true, i
	part.handled[i] = true
	w.reads(part, e.End)
	return nil
}

func (w *view) save(e *Event) *Violation {
	part := w.parts[e.Partition]
	for _, m := range e.Messages {
		part.durable[part.through(m.At)-1] = true
	}
	return nil
}

// settle requires that the first upTo(p) messages of each partition are durable, or excused.
func (w *view) settle(e *Event, check Check, upTo func(p int) int) *Violation {
	for p, part := range w.parts {
		n := upTo(p)
		for i := part.settled; i < n; i++ {
			switch m := part.messages[i]; {
			case part.durable[i]:
			case !part.trimmed(m.First, e.End):
				return violation(check, e, p, "%s passed %s, which was not durable", e.Kind, m.At)
			case m.send.Begin < w.started && !part.deliveredBefore(i, part.finished): // it was gone before reading began
			case part.reported(i, 0, e.End, -1):
			case !part.excuse(i, w.stance(part, i), e.End):
				return violation(GapIsReported, e, p, "%s passed %s, which was trimmed, with no error", e.Kind, m.At)
			}
		}
		if e.Kind == Save {
			part.settled = max(part.settled, n)
		}
	}
	return nil
}

func (w *view) saving(e *Event) *Violation {
	return w.settle(e, SavedIsDurable, func(p int) int { return w.parts[p].through(e.Set.get(p)) })
}

func (w *view) saved(e *Event) *Violation {
	for p, part := range w.parts {
		if e.Outcome == OK {
			part.saved = max(part.saved, part.through(e.Set.get(p)))
		}
	}
	return nil
}

func (w *view) caughtUp(e *Event) *Violation {
	for p, part := range w.parts {
		if n := part.through(e.Set.get(p)); n > part.saved && !part.trimmed(part.messages[n-1].First, e.End) {
			return violation(CaughtUpIsTrue, e, p, "no saved checkpoint covers %s", part.messages[n-1].At)
		}
	}
	if v := w.checkHead(CaughtUpIsTrue, e, w.run.Begin); v != nil {
		return v
	}
	return w.settle(e, CaughtUpIsTrue, func(p int) int { return w.parts[p].storedBy(w.run.Begin) })
}

func (w *view) waited(e *Event) *Violation {
	if e.Outcome != OK {
		return nil
	}
	asOf := e.Begin
	if e.Kind == WaitUp {
		asOf = w.run.Begin
	} else {
		w.level = e
	}
	for _, part := range w.parts {
		if part.added < w.run.Begin {
			w.reads(part, e.End)
		}
	}
	return w.settle(e, CaughtUpIsTrue, func(p int) int { return w.parts[p].storedBy(asOf) })
}
