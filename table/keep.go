package table

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/reader"
)

const (
	// firstLoads is how often Open tries after a loss, which compaction at the wrong moment can cause.
	firstLoads = 3
	// maxPause is the longest wait between loads that keep failing.
	maxPause = time.Minute
	// tidyInterval is how often a load lets go of what it no longer needs.
	tidyInterval = 10 * time.Second
)

// errKeysMoved ends a first load that has to read the whole log after all.
var errKeysMoved = errors.New("keys may have moved among the partitions")

// keep runs one load after another until the table is closed, or cannot open.
func (t *Table[V]) keep(first *load[V]) {
	defer close(t.ended)
	defer t.end()
	l, cause := t.open(first)
	if l != nil {
		t.reload(l, cause)
	}
}

// open runs first loads until one is shown. It returns that one when it has ended, and why it has.
func (t *Table[V]) open(l *load[V]) (shown *load[V], cause error) {
	var wholeLog bool
	for losses := 0; ; {
		cause = t.run(l)
		switch {
		case t.life.Err() != nil:
			return nil, nil
		case l == t.shown:
			return l, cause
		case errors.Is(cause, errKeysMoved):
			wholeLog = true
		case errors.As(cause, new(*reader.LostError)) && losses+1 < firstLoads:
			losses++
		default:
			t.change(func() { t.err = cause })
			return nil, nil
		}
		t.opts.Reader.Logger.Info("loading the table from the start", "view", t.opts.Name, "reason", cause)
		l, _ = t.firstLoad(wholeLog) // the options have passed once
		t.change(func() { t.latest = l })
	}
}

// reload follows l, which cause has ended, with one load after another.
func (t *Table[V]) reload(l *load[V], cause error) {
	backoff := retry.Backoff{Min: 100 * time.Millisecond, Max: maxPause, Jitter: true}
	restarted := map[layout.Name]bool{} // since a load last kept going
	for t.life.Err() == nil {
		t.change(func() { t.err = cause })
		if errors.Is(cause, reader.ErrClosed) {
			return
		}
		t.opts.Reader.Logger.Warn("loading the table again", "view", t.opts.Name, "error", cause)
		next, partitions, err := t.nextLoad(l, cause)
		if err != nil {
			t.change(func() { t.err = err })
			return
		}
		for _, partition := range partitions {
			if !restarted[partition] {
				backoff.Reset() // it is no repeat of the last failure
			}
			restarted[partition] = true
		}
		l = next
		t.change(func() { t.latest = l })
		backoff.Wait(t.life)

		began := time.Now()
		cause = t.run(l)
		if time.Since(began) > maxPause {
			backoff.Reset()
			clear(restarted)
		}
	}
}

// run returns why a load has ended. Nothing changes its contents after that.
func (t *Table[V]) run(l *load[V]) error {
	defer l.end()
	var tidying sync.WaitGroup
	tidying.Go(func() {
		for retry.Sleep(l.running, tidyInterval) {
			t.tidy(l)
		}
	})
	err := l.view.Run(l.running)
	cause := cmp.Or(context.Cause(l.running), err)
	l.stop(nil)
	tidying.Wait()

	// A reader that closes does not wait for a call of dropEnded.
	t.applying.Lock()
	defer t.applying.Unlock()
	return cause
}
