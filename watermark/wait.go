package watermark

import (
	"context"
	"slices"
)

type waiter[P any] struct {
	position P
	result   chan error // has room for its one value
}

// Wait returns nil once the floor is at or above p, ErrReset if a Reset comes
// first, or else the context's error. The floor only ever stands on a position
// given to Observe, Advance or Reset: if p itself may never be observed, Advance
// to it when the stream is known to hold nothing more up to there.
func (w *Watermark[P, K]) Wait(ctx context.Context, p P) error {
	result := w.enlist(p)
	if result == nil {
		return nil
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	at := slices.IndexFunc(w.waiters, func(other waiter[P]) bool { return other.result == result })
	if at < 0 {
		return <-result
	}
	w.waiters = slices.Delete(w.waiters, at, at+1)
	return ctx.Err()
}

// enlist returns nil if the floor has reached p already.
func (w *Watermark[P, K]) enlist(p P) chan error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.hasFloor && w.compare(w.floor, p) >= 0 {
		return nil
	}
	at, _ := slices.BinarySearchFunc(w.waiters, p, func(other waiter[P], p P) int { return w.compare(other.position, p) })
	result := make(chan error, 1)
	w.waiters = slices.Insert(w.waiters, at, waiter[P]{p, result})
	return result
}

// wake ends the waits that the floor has reached.
func (w *Watermark[P, K]) wake() {
	n := 0
	for n < len(w.waiters) && w.compare(w.waiters[n].position, w.floor) <= 0 {
		n++
	}
	if n > 0 {
		w.release(n, nil)
	}
}

// release ends the first n waits.
func (w *Watermark[P, K]) release(n int, err error) {
	for _, waiter := range w.waiters[:n] {
		waiter.result <- err
	}
	clear(w.waiters[:n])
	w.waiters = w.waiters[n:]
}
