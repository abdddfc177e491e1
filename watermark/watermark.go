// Package watermark tracks how far a stream has been processed when its work
// finishes out of order.
//
// Tell a [Watermark] of each piece of work, in stream order, with
// [Watermark.Observe], and of its end, in any order, with [Watermark.Finish].
// The floor is then the highest position at or below which all is finished,
// which makes it the place to save and to resume from.
//
// A position is anything with an order: a Pulsar position, a NATS revision, a
// PostgreSQL LSN. Positions may be sparse. Observe and Finish take amortised
// constant time, and memory is held only for what lies above the floor.
//
// Observe and Finish together take 64 ns and do not allocate. Finish alone takes
// 18 ns in order and 7.5 ns shuffled with 1,000 in flight, and 23 and 12 ns with
// 1,000,000. With int positions and keys, each piece of work above the floor holds
// 64 bytes, and 110 kB remain once a million have finished. These are this package's
// benchmarks, on 2 cores of an AMD EPYC with Go 1.26.
package watermark

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// Match these with errors.Is.
var (
	// ErrReset ends a Wait that a Reset overtook.
	ErrReset = errors.New("the watermark was reset during the wait")
	// ErrOutOfOrder means that Observe was given a position that is not above the highest.
	ErrOutOfOrder = errors.New("positions must be observed in ascending order")
)

// A Ticket stands for one piece of work. The zero Ticket is void, as is one
// from before a Reset or from another Watermark.
type Ticket struct{ era, seq uint64 }

// State is one consistent reading of a Watermark.
type State[P any, K comparable] struct {
	// Floor is the position at or below which all is finished, if HasFloor.
	// Highest is the highest position seen, if HasHighest.
	Floor, Highest       P
	HasFloor, HasHighest bool
	// Time is the commit time that the floor covers: no unfinished work is known
	// to have been committed before it. It is the last commit time given at or
	// below the floor, or an older one given above it, so it can go back if commit
	// times do. Zero means not known.
	Time time.Time
	// Unfinished counts the work that has been observed and not finished.
	Unfinished int
	// Oldest is the work that holds the floor back, if Unfinished is above 0.
	Oldest Work[P, K]
}

// Work describes a piece of unfinished work.
type Work[P any, K comparable] struct {
	Position P
	Key      K
	// Age is the time since it was observed.
	Age time.Duration
}

// eras numbers the stretches between Resets, over all Watermarks, from 1.
var eras atomic.Uint64

// A Watermark tracks work at positions of type P, with keys of type K. Make one
// with New. It is safe for concurrent use.
type Watermark[P any, K comparable] struct {
	compare func(a, b P) int
	born    time.Time // ages count from here, which needs only the monotonic clock

	mu         sync.Mutex
	era        uint64
	floor      P
	hasFloor   bool
	floorTime  time.Time
	above      queue[P, K] // all above the floor; its first item is unfinished
	unfinished int
	commits    commits
	keys       keyIndex[K] // nil until FinishKey needs it
	waiters    []waiter[P] // ascending, and all above the floor
}

// New returns an empty Watermark. Compare orders positions as cmp.Compare does,
// and must not call the Watermark. Work that has no keys can use struct{} for K.
func New[P any, K comparable](compare func(a, b P) int) *Watermark[P, K] {
	if compare == nil {
		panic("watermark.New: compare is nil; pass cmp.Compare or the position type's own")
	}
	return &Watermark[P, K]{compare: compare, born: time.Now(), era: eras.Add(1)}
}

// Observe records work at p, which must be above every position so far. Commit
// is when the work entered the stream, or zero if that is not known.
func (w *Watermark[P, K]) Observe(p P, key K, commit time.Time) (Ticket, error) {
	now := time.Since(w.born)
	w.mu.Lock()
	defer w.mu.Unlock()
	if highest := w.highest(); highest != nil && w.compare(p, *highest) <= 0 {
		return Ticket{}, fmt.Errorf("%w: %v is not above %v; drop a repeat, or call Reset to go back", ErrOutOfOrder, p, *highest)
	}
	seq, it := w.above.push()
	it.position, it.key, it.observed, it.commit = p, key, now, w.commits.note(seq, commit)
	w.unfinished++
	if w.keys != nil {
		w.index(seq)
	}
	return Ticket{w.era, seq}, nil
}

// Finish ends one piece of work. A void or repeated Ticket does nothing.
func (w *Watermark[P, K]) Finish(t Ticket) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if t.era != w.era || !w.above.finish(t.seq) {
		return
	}
	w.unfinished--
	if t.seq == w.above.first {
		w.raiseFloor()
	}
}

// Advance passes over a stretch, up to p, that holds no work. The floor gets
// there once all earlier work is finished. Commit is as for Observe.
//
// A p below the highest position is ignored. One that compares equal replaces
// it, and so does a commit time that is not zero, which lets an idle stream
// stay fresh. Advances in a row take no more memory than one.
func (w *Watermark[P, K]) Advance(p P, commit time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	order := 1
	if highest := w.highest(); highest != nil {
		order = w.compare(p, *highest)
	}
	switch {
	case order < 0:
	case w.above.empty():
		w.floor, w.hasFloor, w.floorTime = p, true, w.commits.noteAtFloor(commit)
		w.wake()
	default:
		seq := w.above.end - 1
		if order > 0 && !w.above.finished(seq) {
			seq, _ = w.above.push()
			w.above.finish(seq)
		}
		it := w.above.at(seq)
		it.position, it.commit = p, w.commits.note(seq, commit)
	}
}

// Reset starts again with the given floor, which may be lower than before. It
// voids all tickets, forgets commit times, and ends each Wait with ErrReset.
func (w *Watermark[P, K]) Reset(floor P) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.era = eras.Add(1)
	w.floor, w.hasFloor, w.floorTime = floor, true, time.Time{}
	w.above, w.unfinished, w.commits, w.keys = queue[P, K]{}, 0, commits{}, nil
	w.release(len(w.waiters), ErrReset)
}

// State reads the floor, the time that it covers and what holds it back, all as
// of one moment.
func (w *Watermark[P, K]) State() State[P, K] {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := State[P, K]{Floor: w.floor, HasFloor: w.hasFloor, Time: w.commits.covered(w.floorTime), Unfinished: w.unfinished}
	if highest := w.highest(); highest != nil {
		s.Highest, s.HasHighest = *highest, true
	}
	if !w.above.empty() {
		it := w.above.at(w.above.first)
		s.Oldest = Work[P, K]{Position: it.position, Key: it.key, Age: time.Since(w.born) - it.observed}
	}
	return s
}

// highest is nil if no position has been seen.
func (w *Watermark[P, K]) highest() *P {
	switch {
	case !w.above.empty():
		return &w.above.at(w.above.end - 1).position
	case w.hasFloor:
		return &w.floor
	}
	return nil
}

// raiseFloor moves the floor over the finished items at the front of the queue.
func (w *Watermark[P, K]) raiseFloor() {
	next := w.above.firstUnfinished()
	if next == w.above.first {
		return
	}
	last := w.above.at(next - 1)
	w.floor, w.hasFloor, w.floorTime = last.position, true, last.commit
	w.commits.dropBefore(next)
	if w.keys != nil {
		w.unindexBefore(next)
	}
	if shrank := w.above.dropBefore(next); shrank {
		// A Go map never gives memory back, so the index is built afresh.
		w.keys = nil
	}
	w.wake()
}
