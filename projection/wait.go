package projection

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
)

// pollInterval is how often a wait looks again at what gives no signal, such as
// the progress of other processes.
const pollInterval = 100 * time.Millisecond

// WaitCaughtUp waits until the view is caught up. Its errors are those of WaitFor.
func (p *Projection) WaitCaughtUp(ctx context.Context) error {
	if !p.opts.Until.IsZero() {
		return errors.New("a projection with an Until is never caught up: wait for Run to return")
	}
	err := p.poll(ctx, func(now state) (bool, error) { return now.caughtUp, nil })
	now, _ := p.snapshot()
	return p.explain(ctx, now.head, true, err)
}

// WaitFor waits until the view has processed all of set, and flushed it if there
// is a Flush. It may be called before Run has begun.
//
// If ctx ends first the error is a *LaggingError, and if Run returns first it is
// ErrStopped. A set that does not fit the topics is reader.ErrBadTarget.
func (p *Projection) WaitFor(ctx context.Context, set position.Set) error {
	want := mark.Set(set)
	for part := range want.All() {
		if !p.reads(part.Partition) {
			return fmt.Errorf("%w: view %q does not read %s", reader.ErrBadTarget, p.opts.Name, part.Partition)
		}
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

// buffers reports whether a processed message may not show in the view until it is saved.
func (p *Projection) buffers() bool { return p.opts.Flush != nil }

func (p *Projection) reads(partition string) bool {
	whole, _, _ := mark.SplitPartition(partition)
	return slices.ContainsFunc(p.opts.Topics, func(topic string) bool {
		topic, _ = mark.Canonical(topic) // New has checked it
		return topic == whole || mark.Key(topic) == mark.Key(partition)
	})
}

// await waits until want is processed, or saved. It asks for the save itself.
func (p *Projection) await(ctx context.Context, want mark.Set, saved bool) error {
	return p.poll(ctx, func(now state) (bool, error) {
		if now.covers(want, saved) {
			return true, nil
		}
		if s := now.session; s != nil {
			own := s.own(want)
			if own.Len() > 0 {
				if err := s.reader.WaitFor(ctx, position.Set(own)); errors.Is(err, reader.ErrBadTarget) {
					return false, err
				} else if err != nil {
					return false, nil // the session skips it, or stops
				}
			}
			if saved && !now.covers(own, true) {
				s.saveNow.ring()
			}
		}
		if now.group != nil && (now.session == nil || now.session.own(want).Len() < want.Len()) {
			now.group.refresh(ctx)
		}
		return now.covers(want, saved), nil
	})
}

// poll calls check with each new state, until it says yes or fails.
func (p *Projection) poll(ctx context.Context, check func(state) (bool, error)) error {
	for {
		now, changed := p.snapshot()
		if done, err := check(now); done || err != nil {
			return err
		}
		if now.stopped != nil {
			return now.stopped
		}
		select {
		case <-changed:
		case <-time.After(pollInterval):
		case <-ctx.Done():
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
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

// covers wants even an empty partition to be there: only a record of it shows
// that the view has been started on it.
func (s state) covers(want mark.Set, saved bool) bool {
	have := s.progress(saved)
	for part := range want.All() {
		if got, ok := have.Get(part.Partition); !ok || !got.Covers(part) {
			return false
		}
	}
	return true
}
