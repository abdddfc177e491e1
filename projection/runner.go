package projection

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/seek"
)

// stepBack is how long a fenced owner gives the broker to tell it so too.
const stepBack = time.Second

// A runner is one call of Run. Only that call's goroutine uses it.
type runner struct {
	*Projection
	// until is Options.Until, fixed for all the sessions.
	until seek.Target
	// shared is nil unless the view is Shared.
	shared *shared
	// tokens are those of the last claim, or nil while it is not known if a newer one of ours took effect.
	tokens checkpoint.Tokens
	// leaseBegins is when the last process that this one took a partition from must have stopped writing.
	leaseBegins time.Time
	// deleted are the pattern's partitions that the last session has seen the end of, and told of.
	deleted mark.Set
	// refusals are by partition.
	refusals map[layout.Name]refusal
	// finished says that the last session has handled all before Until, and has saved that.
	finished bool
}

// run is the one loop. Whatever changes or goes wrong, the remedy is the same:
// end the session, and start another from the stored checkpoint.
func (r *runner) run(ctx context.Context) (err error) {
	if r.until, err = r.fixUntil(ctx); err == nil {
		err = r.adoptTopics(ctx)
	}
	for err == nil && r.opts.Shared && r.shared == nil {
		if err = r.join(ctx); isSetback(err) && retry.Sleep(ctx, pollInterval) {
			err = nil
		}
	}
	if err != nil {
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

	for started, backoff := r.opts.Shared, retry.Work(); ctx.Err() == nil; {
		began := time.Now()
		s, err := r.begin(ctx)
		if err == nil {
			started, err = true, r.countRefusal(s.run(ctx))
			r.deleted, r.finished = s.deleted, s.finished && err == nil
		} else if err = unlessEnded(ctx, err); err != nil && started {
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
