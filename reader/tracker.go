package reader

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader/internal/cursor"
	"github.com/pulsarseek/pulsarseek/watermark"
)

// A tracker is one partition's watermark. That holds whole entries, so that most messages
// cost it nothing, and only the oldest unfinished one is ever looked into. Its methods run
// under the reader's lock, but for wait and check.
type tracker struct {
	entries *watermark.Watermark[cursor.Point, *work]
	*counter
	newest *work
	begun  int64 // messages
	// published is the publish time of newest, and ordered where those times last went back.
	published int64
	ordered   mark.Cut

	mu   sync.Mutex
	wake chan struct{} // set with counter.soonest, and closed when that is reached
}

// A counter is the part of a tracker that its messages point to. It does not
// lead back, so that a message which is kept does not keep its reader.
type counter struct {
	owner    *owner
	tracker  weak.Pointer[tracker]
	finished atomic.Int64
	// soonest is the first place that anyone waits for, or nil.
	soonest atomic.Pointer[mark.Cut]
}

// An owner stands for a reader. It has a size, so that no two have the same address.
type owner struct{ _ byte }

// A work is an entry that has been handed out, in part at least.
type work struct {
	*counter
	cursor.Entry
	ticket watermark.Ticket
	end    mark.Cut
	left   atomic.Int32
	done   []atomic.Uint64 // a bit for each slot
	few    [2]atomic.Uint64
	// open is nil once all are done, so that entries behind a stuck one keep no payloads.
	open atomic.Pointer[openWork]
}

type openWork struct {
	cursor.Slots
	// handed says when each stretch of the slots was handed out. It is under the reader's lock.
	handed []handing
	first  [1]handing
}

type handing struct {
	slot int32
	at   time.Duration // since epoch
}

var epoch = time.Now()

func newTracker(o *owner) *tracker {
	t := &tracker{entries: watermark.New[cursor.Point, *work](cursor.Compare), ordered: mark.Start}
	t.counter = &counter{owner: o, tracker: weak.Make(t)}
	return t
}

// begin is for the slots that are next, before any of them is handed out.
func (t *tracker) begin(next cursor.Slots) (*work, error) {
	w, now := t.newest, time.Since(epoch)
	if w != nil && !w.end.Before(next.Last()) {
		open := w.open.Load()
		if now-open.handed[len(open.handed)-1].at > time.Millisecond {
			open.handed = append(open.handed, handing{next.From, now})
		}
		return w, nil
	}
	open, end := &openWork{Slots: next, first: [1]handing{{next.From, now}}}, next.After(next.End()-1)
	w, open.handed = &work{counter: t.counter, Entry: next.Entry(), end: end.Cut()}, open.first[:]
	w.done = w.few[:]
	if int(next.End()) > 64*len(w.few) {
		w.done = make([]atomic.Uint64, next.End()/64+1)
	}
	w.left.Store(next.Count())
	w.open.Store(open)
	var err error
	w.ticket, err = t.entries.Observe(end, w, time.UnixMilli(end.Published()))
	if err == nil {
		if t.newest != nil && end.Published() < t.published {
			t.ordered = w.end
		}
		t.newest, t.published = w, end.Published()
	}
	return w, err
}

// finish needs no lock.
func (w *work) finish(slot int32) {
	bit := uint64(1) << (slot % 64)
	if w.done[slot/64].Or(bit)&bit != 0 {
		return
	}
	w.finished.Add(1)
	whole := w.left.Add(-1) == 0
	soonest := w.soonest.Load()
	if !whole && (soonest == nil || w.end.Before(*soonest)) {
		return
	}
	t := w.tracker.Value()
	if t != nil {
		if whole {
			t.entries.Finish(w.ticket)
			w.open.Store(nil)
		}
		t.check()
	}
}

// advance passes over a stretch that holds nothing.
func (t *tracker) advance(to cursor.Point) {
	t.entries.Advance(to, time.Time{})
	t.check()
}

// progress is the watermark, to the message.
type progress struct {
	floor cursor.Point
	time  time.Time
	// oldest has the first slot that is not done, which may not have been handed out. It is nil if there is none.
	oldest *openWork
	slot   int32
}

func (t *tracker) progress() progress {
	for {
		state := t.entries.State()
		p := progress{floor: state.Floor, time: state.Time}
		if state.Unfinished == 0 {
			return p
		}
		w := state.Oldest.Key
		p.oldest = w.open.Load()
		if p.oldest == nil {
			continue // it has been finished meanwhile
		}
		last := int32(-1)
		for p.slot = p.oldest.From; p.slot < p.oldest.End(); p.slot++ {
			if p.oldest.Message(p.slot) == nil {
				continue
			} else if w.done[p.slot/64].Load()>>(p.slot%64)&1 == 0 {
				break
			}
			last = p.slot
		}
		if last >= 0 {
			p.floor = p.oldest.After(last)
		}
		return p
	}
}

// status fills in what only a tracker knows, and returns the floor.
func (t *tracker) status(s *PartitionStatus, dequeued mark.Cut) cursor.Point {
	p := t.progress()
	s.AsOf = p.time
	if p.oldest != nil && t.ordered.Before(p.floor.Cut()) && p.floor.Published() > s.AsOf.UnixMilli() {
		s.AsOf = time.UnixMilli(p.floor.Published())
	}
	if p.oldest != nil && p.slot < p.oldest.End() && p.floor.Cut().Before(dequeued) {
		at := slices.IndexFunc(p.oldest.handed, func(h handing) bool { return h.slot > p.slot })
		if at < 0 {
			at = len(p.oldest.handed)
		}
		s.Unfinished = max(int(t.begun-t.finished.Load()), 1)
		s.Oldest = &Unfinished{
			Position: position.Position(p.oldest.Entry().ID(p.slot)), Key: p.oldest.Message(p.slot).Key(),
			Age: time.Since(epoch) - p.oldest.handed[at-1].at,
		}
	}
	return p.floor
}

// wait returns nil once the floor has reached cut, or else the context's error.
func (t *tracker) wait(ctx context.Context, cut mark.Cut) error {
	for t.progress().floor.Cut().Before(cut) {
		t.mu.Lock()
		soonest := t.soonest.Load()
		if soonest == nil {
			t.wake = make(chan struct{})
			t.soonest.Store(&cut)
		} else if cut.Before(*soonest) {
			t.soonest.Store(&cut)
		}
		wake := t.wake
		t.mu.Unlock()
		t.check()
		waitOn(ctx, wake)
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// check wakes all who wait, if any of them is done.
func (t *tracker) check() {
	soonest := t.soonest.Load()
	if soonest != nil && !t.progress().floor.Cut().Before(*soonest) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.soonest.Swap(nil) != nil {
			close(t.wake)
		}
	}
}
