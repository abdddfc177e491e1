package reader

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/apache/pulsar-client-go/pulsar/backoff"

	"github.com/pulsarseek/pulsarseek/internal/source"
)

const (
	minBackoff = 20 * time.Millisecond
	maxBackoff = 5 * time.Second
	// firstPatience is how long Open and Resolve try for the broker's first answer.
	firstPatience = 250 * time.Millisecond
	// openPatience is how long Open and Resolve keep trying, once the broker has answered at all.
	openPatience = 15 * time.Second
)

// jitteredBackoff is the default. The client's own climbs to a minute, which is long to wait for a broker that is back.
type jitteredBackoff struct{ ceiling time.Duration }

func newBackoff() backoff.Policy { return &jitteredBackoff{} }

func (b *jitteredBackoff) Next() time.Duration {
	b.ceiling = min(max(2*b.ceiling, minBackoff), maxBackoff)
	return b.ceiling/2 + rand.N(b.ceiling/2)
}

func (b *jitteredBackoff) IsMaxBackoffReached() bool { return b.ceiling == maxBackoff }
func (b *jitteredBackoff) Reset()                    { b.ceiling = 0 }

func permanent(err error) bool { return source.Permanent(err) || errors.Is(err, ErrBadTarget) }

// whileOpen makes an error about credentials one to retry, for a reader whose own were once accepted.
func whileOpen(err error) error {
	if errors.Is(err, source.ErrCredentials) {
		return errors.New(err.Error())
	}
	return err
}

// retry repeats attempt until it succeeds, fails for good, or ctx ends.
func retry(ctx context.Context, attempt func() error) error {
	return retryUntil(ctx, time.Time{}, attempt)
}

// retryAWhile is retry for a call that must fail when the broker stays away.
func retryAWhile(ctx context.Context, attempt func() error) error {
	return retryUntil(ctx, time.Now().Add(openPatience), attempt)
}

func retryUntil(ctx context.Context, deadline time.Time, attempt func() error) error {
	var policy jitteredBackoff
	var cause error
	for {
		err := attempt()
		if err == nil || permanent(err) || !deadline.IsZero() && time.Now().After(deadline) && ctx.Err() == nil {
			return err
		}
		if ctx.Err() == nil {
			cause = err
		}
		if !sleep(ctx, policy.Next()) {
			return gaveUp(ctx, cause)
		}
	}
}

// gaveUp is the error of an ended context, with what was going wrong, if anything.
func gaveUp(ctx context.Context, cause error) error {
	if cause == nil {
		return ctx.Err()
	}
	return fmt.Errorf("%w; the last attempt failed: %w", ctx.Err(), cause)
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
