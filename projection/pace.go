package projection

import (
	"context"
	"time"
)

// callTimeout bounds one call to the store or the broker, so that a silent
// connection becomes a failure that is shown and retried.
const callTimeout = 30 * time.Second

// pauseAfter is the wait after so many failures in a row.
func pauseAfter(failures int) time.Duration {
	return min(100*time.Millisecond<<min(max(failures-1, 0), 6), 5*time.Second)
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

// A bell wakes one goroutine. Rings that it has not yet heard count as one.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// detach calls f, which cannot be interrupted, and stops waiting for it when ctx ends.
func detach(ctx context.Context, f func() error) error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// afterStop gives one step of a stop its own time, as ctx has ended by then.
func (p *Projection) afterStop(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), p.opts.StopTimeout)
}
