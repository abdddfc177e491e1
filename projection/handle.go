package projection

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/pulsarseek/pulsarseek/reader"
)

// handle returns nil once each message has been applied or skipped.
func (s *session) handle(ctx context.Context, messages []reader.Message) error {
	for attempts := 1; ; attempts++ {
		err := s.call(ctx, messages)
		if err == nil {
			s.noteHandled(len(messages))
			return nil
		}
		again, abandoned := s.retry(attempts, err)
		switch {
		case abandoned != nil:
			return abandoned
		case again:
			continue
		case len(messages) == 1:
			return s.giveUp(messages[0], attempts, err)
		}
		for i := range messages {
			if ctx.Err() != nil {
				return errAbandoned
			}
			if err := s.handle(ctx, messages[i:i+1:i+1]); err != nil {
				return err
			}
		}
		return nil
	}
}

func (s *session) call(ctx context.Context, messages []reader.Message) (err error) {
	if s.opts.Flush != nil {
		s.gate.RLock()
		defer s.gate.RUnlock()
	}
	defer catch(&err)
	if s.opts.Handle != nil {
		return s.opts.Handle(ctx, messages[0])
	}
	return s.opts.HandleBatch(ctx, messages)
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
	if s.opts.Hooks.Failed != nil {
		s.opts.Hooks.Failed(err)
	}
	s.p.log.Warn("the handler failed", "attempt", attempts, "error", err)
	wait, again := s.opts.Retry(attempts, err)
	if s.live.Err() != nil || again && !sleep(s.live, wait) {
		return false, errAbandoned
	}
	return again, nil
}

// giveUp returns nil if the user skips the message.
func (s *session) giveUp(m reader.Message, attempts int, cause error) error {
	err := &HandlerError{Partition: m.Topic(), Position: m.Position(), Message: m, Attempts: attempts, Err: cause}
	if s.opts.SkipFailed == nil || !s.opts.SkipFailed(err) {
		return err
	}
	s.noteSkip(err)
	return nil
}

func (s *session) noteHandled(messages int) {
	if s.opts.Hooks.Handled != nil {
		s.opts.Hooks.Handled(messages)
	}
}

func (s *session) noteSkip(err error) {
	s.p.log.Warn("skipping", "error", err)
	if s.opts.Hooks.Skipped != nil {
		s.opts.Hooks.Skipped(err)
	}
}
