package checkpoint

import (
	"context"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/retry"
)

const (
	// pollInterval is the least time between two loads for those who watch.
	pollInterval = 100 * time.Millisecond
	// pollTimeout bounds one such load.
	pollTimeout = 30 * time.Second
)

// A watch shares loads among the callers of Watch.
type watch struct {
	// turn guards last, and is held during a load.
	turn turn
	last poll
}

// A poll is the outcome of one load.
type poll struct {
	// began is by the clock of the Tracker's knowledge.
	began  uint64
	ended  time.Time
	record Record
	err    error
}

// Watch calls look with the results of Load, again and again, until it is done or fails, or
// ctx ends. All who watch through t share at most ten loads a second, so look must not
// change the record. Its first one is from a load that began after the call.
//
// To wait until any process has saved a Set, be done once Saved covers it.
func (t *Tracker) Watch(ctx context.Context, look func(Record, error) (done bool, err error)) error {
	for {
		p, err := t.nextPoll(ctx)
		if err != nil {
			return err
		}
		done, err := look(p.record, p.err)
		if done || err != nil {
			return err
		}
	}
}

// nextPoll returns a load that began after the call. It fails only if ctx ends.
func (t *Tracker) nextPoll(ctx context.Context) (poll, error) {
	w, asked := &t.watch, t.now()
	if err := w.turn.take(ctx); err != nil {
		return poll{}, err
	}
	defer w.turn.end()
	if w.last.began > asked {
		return w.last, nil
	}
	if !retry.Sleep(ctx, pollInterval-time.Since(w.last.ended)) {
		return poll{}, ctx.Err()
	}
	brief, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	began := t.now()
	record, err := t.Load(brief)
	if err != nil && ctx.Err() != nil {
		w.last.ended = time.Now()
		return poll{}, ctx.Err()
	}
	w.last = poll{began, time.Now(), record, err}
	return w.last, nil
}
