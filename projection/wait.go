package projection

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection/internal/caughtup"
	"github.com/pulsarseek/pulsarseek/reader"
)

const (
	// pollInterval is how often a wait looks again at what gives no signal, such as
	// the progress of other processes.
	pollInterval = 100 * time.Millisecond
	restartGrace = time.Second
)

// WaitCaughtUp waits until the view is caught up. Its errors are those of WaitFor.
func (p *Projection) WaitCaughtUp(ctx context.Context) error {
	if !p.opts.Until.IsZero() {
		return errors.New("a projection with an Until is never caught up: wait for Run to return")
	}
	err := p.poll(ctx, func(now state) (bool, error) { return now.verdict == caughtup.CaughtUp, nil })
	now, _ := p.snapshot()
	return p.explain(ctx, now.head, true, err)
}

// WaitFor waits until the view has processed all of set, and flushed it if there
// is a Flush. It may be called before Run has begun. If an earlier Run has
// returned, it gives the next one a second to begin.
//
// If ctx ends first the error is a *LaggingError, and if Run returns first it is
// ErrStopped. A set that does not fit the topics is reader.ErrBadTarget.
func (p *Projection) WaitFor(ctx context.Context, set position.Set) error {
	want := mark.Set(set)
	for part := range want.All() {
		name := part.Partition
		if !p.topics.Covers(name) && !p.topics.Covers(name.Partition(0)) {
			return fmt.Errorf("%w: view %q does not read %s", reader.ErrBadTarget, p.opts.Name, part.Partition)
		}
	}
	if want.HasLedgerStart() {
		head, err := p.takeHead(ctx)
		if err != nil {
			return p.explain(ctx, want, p.buffers(), err)
		}
		want = want.WithoutEmptyLedgers(head.Set)
	}
	return p.explain(ctx, want, p.buffers(), p.await(ctx, want, p.buffers()))
}

// WaitForID is WaitFor for the ID that a producer got from a send to topic.
func (p *Projection) WaitForID(ctx context.Context, topic string, id pulsar.MessageID) error {
	set, err := position.SetOf(topic, id)
	if err != nil {
		return err
	}
	return p.WaitFor(ctx, set)
}

// WaitForHead is WaitFor for everything that the topics hold now.
func (p *Projection) WaitForHead(ctx context.Context) error {
	head, err := p.reachHead(ctx, p.buffers())
	return p.explain(ctx, head, p.buffers(), err)
}

// await waits until want is processed, or saved. It asks for the save itself.
func (p *Projection) await(ctx context.Context, want mark.Set, saved bool) error {
	err := p.poll(ctx, func(now state) (bool, error) { return now.reaches(ctx, want, saved) })
	if err == nil {
		return nil
	}
	now, _ := p.snapshot()
	if caughtup.Covers(now.progress(saved), want) {
		return nil // though ctx had ended
	}
	return err
}

// reaches is one round of await. It waits for the partitions that this process reads, and asks about the others.
func (s state) reaches(ctx context.Context, want mark.Set, saved bool) (bool, error) {
	missing := caughtup.Missing(s.saved, want)
	if missing.Len() == 0 {
		return true, nil
	}
	var own mark.Set
	if s.session != nil {
		own = missing.Filter(func(part mark.Progress) bool { return s.session.roster.reads(part.Partition) })
	}
	if own.Len() > 0 {
		err := s.session.reader.WaitFor(ctx, position.Set(own))
		if errors.Is(err, reader.ErrBadTarget) {
			return false, err
		}
		if err != nil {
			return false, nil //nolint:nilerr // the session skips it, or stops
		}
		if saved {
			s.session.saveNow.send()
		}
	}
	allOwn := own.Len() == missing.Len()
	if s.shared != nil && !allOwn {
		s.shared.reload.send()
	}
	return allOwn && !saved, nil
}

// poll calls check with each new state, until it says yes or fails.
func (p *Projection) poll(ctx context.Context, check func(state) (bool, error)) error {
	first, changed := p.snapshot()
	for now, began := first, time.Now(); ; now, changed = p.snapshot() {
		done, err := check(now)
		if done || err != nil {
			return err
		}
		// A Run that had returned before the wait began may be about to have a successor.
		earlier := first.phase == stopped && first.calls == now.calls
		if now.phase == stopped && (!earlier || time.Since(began) >= restartGrace) {
			return now.stopErr()
		}
		select {
		case <-changed:
		case <-time.After(pollInterval):
		case <-ctx.Done():
		}
		if ctx.Err() != nil && now.phase == stopped {
			return now.stopErr()
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

func (s state) stopErr() error {
	if s.errs.run == nil {
		return ErrStopped
	}
	return fmt.Errorf("%w: %w", ErrStopped, s.errs.run)
}

// explain turns the end of a wait's context into a *LaggingError.
func (p *Projection) explain(ctx context.Context, want mark.Set, saved bool, err error) error {
	if err == nil || err != ctx.Err() { //nolint:errorlint // Run's error may wrap another context's
		return err
	}
	now, _ := p.snapshot()
	return &LaggingError{Want: position.Set(want), Have: position.Set(now.progress(saved)), Err: err}
}

// progress is how far the whole view is processed, or saved.
func (s state) progress(saved bool) mark.Set {
	if saved || s.session == nil {
		return s.saved
	}
	return s.saved.Merge(mark.Set(s.session.reader.Watermark()))
}
