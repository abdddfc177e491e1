// Package retry says which failures are worth another attempt, and how long to
// wait for it.
package retry

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// A Backoff gives waits that double from Min to Max. A pointer to one is also a
// backoff.Policy of the Pulsar client.
type Backoff struct {
	Min, Max time.Duration
	// Jitter shortens each wait by up to half, so that many do not come back together.
	Jitter bool

	failures int
}

// Broker paces requests to a broker. The client's own waits climb to a minute,
// which is long for a broker that is back.
func Broker() *Backoff {
	return &Backoff{Min: 20 * time.Millisecond, Max: 5 * time.Second, Jitter: true}
}

// Work paces a handler, a store, and a view that starts again.
func Work() *Backoff { return &Backoff{Min: 100 * time.Millisecond, Max: 5 * time.Second} }

// After is the wait after so many failures in a row, before any jitter.
func (b *Backoff) After(failures int) time.Duration {
	const enough = 30 // doublings to reach any Max, and too few to overflow
	return min(b.Min<<min(max(failures-1, 0), enough), b.Max)
}

// Next counts a failure, and returns the wait.
func (b *Backoff) Next() time.Duration {
	b.failures++
	wait := b.After(b.failures)
	if b.Jitter {
		wait -= rand.N(wait / 2)
	}
	return wait
}

// Wait counts a failure, and reports whether the wait passed before ctx ended.
func (b *Backoff) Wait(ctx context.Context) bool { return Sleep(ctx, b.Next()) }

// IsMaxBackoffReached reports whether the waits have stopped growing.
func (b *Backoff) IsMaxBackoffReached() bool { return b.After(b.failures) == b.Max }

// Reset forgets the failures.
func (b *Backoff) Reset() { b.failures = 0 }

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

var permanent []error

// NewPermanent makes a sentinel error that no retry can mend. Call it only to
// initialise a package's variable.
func NewPermanent(text string) error {
	err := errors.New(text)
	permanent = append(permanent, err)
	return err
}

// Permanent reports whether err matches an error of NewPermanent.
func Permanent(err error) bool {
	return err != nil && slices.ContainsFunc(permanent, func(kind error) bool { return errors.Is(err, kind) })
}

// Forever is the patience of a call that only its context ends.
const Forever time.Duration = 1<<63 - 1

// For repeats a request to a broker until it succeeds, fails for good, fails
// after patience has passed, or ctx ends.
func For(ctx context.Context, patience time.Duration, attempt func() error) error {
	var cause error
	for began, backoff := time.Now(), Broker(); ; {
		err := attempt()
		if err == nil || Permanent(err) || time.Since(began) > patience && ctx.Err() == nil {
			return err
		}
		if ctx.Err() == nil {
			cause = err
		}
		if !backoff.Wait(ctx) {
			return GaveUp(ctx, cause)
		}
	}
}

// GaveUp is the error of an ended context, with what was going wrong, if anything.
func GaveUp(ctx context.Context, cause error) error {
	if cause == nil {
		return ctx.Err()
	}
	return fmt.Errorf("%w; the last attempt failed: %w", ctx.Err(), cause)
}

// Detach calls f, which cannot be interrupted, and stops waiting for it when ctx ends.
func Detach(ctx context.Context, f func() error) error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
