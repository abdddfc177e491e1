package history

// An epoch lasts from an Open or a Seek that succeeded until the next.
type epoch struct {
	began   *Event
	opened  *Event // the Open of its reader
	windows []window
}

// A span is a count of messages that is known only within limits, because
// sends ran beside the call that fixed it.
type span struct{ low, high int }

func exactly(n int) span { return span{n, n} }

// A window is what an epoch should deliver of one partition.
type window struct {
	start, end span
	// floating says that the start is whatever is oldest when reading begins.
	floating bool
	// floatedUntil is the end of the last call that made such a start, in a line of resumes.
	floatedUntil Tick
	// emptyUntil, if set, is the end of a call that may have found the partition
	// empty. There is no position then, so what was trimmed by that moment leaves no trace.
	emptyUntil Tick
	// notBefore counts the messages that a time target holds back, also after a resume.
	notBefore int
	// cutThrough is the start that was asked for, before any resume. A chunked
	// message that began before it and ends after it may be left out.
	cutThrough span
	// resumed is the place that the epoch resumed from, or None, and origin when the
	// first epoch of that line of resumes began. A gap that the place has passed
	// was reported back then, and may hold the start of a message that ends after it.
	resumed Place
	origin  Tick
}

// epochsOf lists the epochs of a run, and the calls that are made within them.
func epochsOf(t *truth, events []Event) (epochs []*epoch, calls []*Event) {
	type saved struct {
		set Set
		in  *epoch
	}
	sets := map[Tick]saved{}
	var opened *Event
	for i := range events {
		switch e := &events[i]; e.Kind {
		case Open, Seek:
			if e.Outcome != OK {
				continue
			}
			if e.Kind == Open {
				opened = e
			}
			ep := &epoch{began: e, opened: opened}
			for p, l := range t.partitions {
				w := l.window(e, e.Target) // a partition that a set lacks starts at its earliest
				from := sets[e.Target.From]
				if through, resumed := from.set[p]; resumed {
					w = from.in.windows[p].resume(l, through, w.emptyUntil)
				}
				if w.floating {
					w.floatedUntil = e.End
				}
				if w.end = exactly(len(l.messages)); opened.Until.Kind != "" {
					w.end = l.window(opened, opened.Until).start
				}
				ep.windows = append(ep.windows, w)
			}
			epochs = append(epochs, ep)
		case Position, Watermark:
			sets[e.Begin] = saved{e.Set, epochs[len(epochs)-1]}
			calls = append(calls, e)
		case HasNext, Next, Done, WaitFor:
			calls = append(calls, e)
		default:
		}
	}
	return epochs, calls
}

// window resolves a target as of the call e.
func (l *log) window(e *Event, to Target) window {
	w := window{floating: l.added > e.Begin, resumed: None, origin: e.Begin} // a new partition starts at its earliest
	if n := l.storedBy(e.Begin); (n == 0 || l.trimmed(l.messages[n-1].At, e.End)) && to.Kind != At && to.Kind != After {
		w.emptyUntil = e.End
	}
	switch to.Kind {
	case Latest:
		w.start = span{l.storedBy(e.Begin), l.begunBy(e.End)}
	case Last:
		w.start = span{l.lastWhole(int(to.N), e), max(0, l.begunBy(e.End)-int(to.N))}
		w.floating = true
	case At:
		w.start = exactly(l.through(to.Place) - 1)
	case After:
		w.start = exactly(l.through(to.Place))
	case Time:
		w.notBefore = l.earlier(to.N)
		w.start = exactly(w.notBefore)
		return w // the chunks of one Send share a time, so this cuts through none
	default:
		w.floating = true
	}
	w.cutThrough = w.start
	return w
}

// resume is the window of a set that was taken in w.
func (w window) resume(l *log, through Place, emptyUntil Tick) window {
	w.start, w.resumed = exactly(max(l.through(through), w.notBefore)), through
	if through != None {
		w.floating, w.emptyUntil = false, 0
	} else if w.emptyUntil > 0 {
		w.emptyUntil = max(w.emptyUntil, emptyUntil) // it was empty then, and may be so now
	}
	return w
}

// cuts reports whether message i is chunked, and may have begun before the start.
func (w window) cuts(l *log, i int) bool {
	m := l.messages[i]
	if m.First == m.At || w.cutThrough.high == 0 {
		return false
	}
	for j := max(w.cutThrough.low-1, 0); j <= min(w.cutThrough.high, i); j++ {
		if l.messages[j].send == m.send {
			return true
		}
	}
	return false
}
