package projection

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/projection/internal/dispatch"
	"github.com/pulsarseek/pulsarseek/reader"
)

// apply returns nil once each message has been applied or skipped.
func (s *session) apply(ctx context.Context, batch []reader.Message, through mark.Set) error {
	if s.opts.HandleIn != nil {
		return s.commit(ctx, batch, through)
	}
	for attempts := 1; ; attempts++ {
		err := s.call(ctx, batch)
		if err == dispatch.ErrAbandoned { //nolint:errorlint // never wrapped, and out of a handler's reach
			return err
		}
		if err == nil {
			tell(s.opts.Hooks.Handled, len(batch))
			return nil
		}
		again, abandoned := s.retry(attempts, err)
		switch {
		case abandoned != nil:
			return abandoned
		case again:
			continue
		case len(batch) == 1:
			return s.giveUp(batch[0], attempts, err)
		}
		for i := range batch {
			if ctx.Err() != nil {
				return dispatch.ErrAbandoned
			}
			if err := s.apply(ctx, batch[i:i+1:i+1], through); err != nil {
				return err
			}
		}
		return nil
	}
}

func (s *session) call(ctx context.Context, batch []reader.Message) (err error) {
	if s.buffers() {
		s.gate.RLock()
		defer s.gate.RUnlock()
	}
	if err := s.lease.beforeHandling(ctx); err != nil {
		return err
	}
	defer s.lease.afterHandling(ctx, batch)
	defer catch(&err)
	if s.opts.Handle != nil {
		return s.opts.Handle(ctx, batch[0])
	}
	return s.opts.HandleBatch(ctx, batch)
}

// catch, when deferred, turns a panic into an error.
func catch(err *error) {
	switch value := recover().(type) {
	case nil:
	case error:
		*err = fmt.Errorf("panic: %w\n%s", value, debug.Stack())
	default:
		*err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
	}
}

// retry notes a failed attempt, and waits for the next if the policy allows one.
// During a stop the failure may be the stop's own doing, so the message is
// neither retried nor skipped: the next run gets it.
func (s *session) retry(attempts int, err error) (again bool, abandoned error) {
	tell(s.opts.Hooks.Failed, err)
	s.log.Warn("the handler failed", "attempt", attempts, "error", err)
	var wait time.Duration
	if !errors.As(err, new(permanent)) {
		wait, again = s.opts.Retry(attempts, err)
	}
	if s.live.Err() != nil || again && !retry.Sleep(s.live, wait) {
		return false, dispatch.ErrAbandoned
	}
	return again, nil
}

// giveUp returns nil if the user skips the message.
func (p *Projection) giveUp(m reader.Message, attempts int, cause error) error {
	err := &HandlerError{Partition: m.Topic(), Position: m.Position(), Message: m, Attempts: attempts, Err: cause}
	if !skips(p, p.opts.SkipFailed, err) {
		return err
	}
	return nil
}

// skipOr goes on past a gap or an unreadable entry if the user says so, and otherwise returns err.
func (p *Projection) skipOr(r *reader.Reader, err error) error {
	if skips(p, p.opts.SkipLost, err) || skips(p, p.opts.SkipUnreadable, err) {
		return r.Skip(err)
	}
	return err
}

// skips asks the user about err, if it is of the kind that ask takes.
func skips[E error](p *Projection, ask func(E) bool, err error) bool {
	var kind E
	if ask == nil || !errors.As(err, &kind) || !ask(kind) {
		return false
	}
	p.log.Warn("skipping", "error", err)
	tell(p.opts.Hooks.Skipped, err)
	return true
}

func tell[T any](hook func(T), value T) {
	if hook != nil {
		hook(value)
	}
}
