package projection

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/seek"
)

// stepBack is how long a fenced owner gives the broker to tell it so too.
const stepBack = time.Second

// A runner is one call of Run. Only that call's goroutine uses it.
type runner struct {
	*Projection
	claim claim
	// until is Options.Until, fixed for all the sessions.
	until seek.Target
	// shared is nil unless the view is Shared.
	shared *shared
	// refusals are by partition.
	refusals map[layout.Name]refusal
	// finished says that the last session has handled all before Until, and has saved that.
	finished bool
}

func (r *runner) run(ctx context.Context) error {
	if err := r.prepare(ctx); err != nil {
		return unlessEnded(ctx, err)
	}
	var background sync.WaitGroup
	watching, stop := context.WithCancel(ctx)
	if r.shared != nil {
		defer r.shared.leave()
		background.Go(func() { r.shared.pollStore(watching) })
		background.Go(func() { r.shared.member.Keep(watching, r.shared.relist, r.shared.noteHead) })
	}
	if r.opts.Until.IsZero() {
		background.Go(func() { r.watch(watching) })
	}
	defer background.Wait()
	defer stop()
	return r.runSessions(ctx)
}

// prepare does what a Run does only once.
func (r *runner) prepare(ctx context.Context) (err error) {
	r.until, err = r.fixUntil(ctx)
	if err != nil {
		return err
	}
	if err := r.adoptTopics(ctx); err != nil {
		return err
	}
	if r.opts.Shared {
		return r.join(ctx)
	}
	return nil
}

// runSessions is the one loop. Whatever goes wrong, the remedy is the same:
// end the session, and start another from the stored checkpoint.
func (r *runner) runSessions(ctx context.Context) error {
	started := r.opts.Shared // it has joined
	backoff := retry.Work()
	for ctx.Err() == nil {
		began := time.Now()
		s, err := r.begin(ctx)
		switch {
		case err == nil:
			started = true
			err = r.countRefusal(s.run(ctx))
			r.finished = s.finished && err == nil
		case ctx.Err() != nil:
			return nil
		case started:
			err = r.classify(err)
		}
		switch {
		case started && errors.Is(err, checkpoint.ErrMismatch):
			return fmt.Errorf("%w: %w", errOvertaken, err)
		case !isSetback(err):
			return err
		case errors.Is(err, errReassigned):
			retry.Sleep(ctx, pollInterval)
			continue
		case time.Since(began) > callTimeout:
			backoff.Reset()
		}
		r.log.Warn("restarting from the checkpoint", "error", err)
		r.update(func(s *state) { s.errs.run = err })
		if errors.Is(err, checkpoint.ErrFenced) {
			retry.Sleep(ctx, stepBack)
		}
		backoff.Wait(ctx)
	}
	return nil
}

// unlessEnded drops the error of a start that the caller itself cut short.
func unlessEnded(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
