package projection

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection/internal/dispatch"
	"github.com/pulsarseek/pulsarseek/reader"
)

// leaseTime is how long a process may go on writing after it has asked the store about its
// claim, and so how long the next owner waits. All processes of a view must agree on it.
const leaseTime = 2 * time.Second

// A lease keeps two processes of a Shared view from writing for one partition at the same time,
// where the store cannot refuse the handler's writes. Its methods do nothing on a nil one.
//
// A write begins only within leaseTime of a confirmed claim. One that ends later is in doubt until
// the claim is confirmed again. If the partition is another's by then, the run stops with an error.
type lease struct {
	session *session
	// confirmed is when the last check of the claim that succeeded was begun, or nil.
	confirmed atomic.Pointer[time.Time]
	// renewing lets one goroutine at a time ask the store.
	renewing chan struct{}

	mu sync.Mutex
	// buffered has what the handler was given since the last Flush, and doubtful what was written after the lease ran out.
	buffered, doubtful firstMessages
}

// firstMessages has the first of some messages for each partition, by its Key.
type firstMessages map[layout.Name]position.Position

func (f firstMessages) note(partition layout.Name, at position.Position) {
	first, known := f[partition.Key()]
	if !known || at.Compare(first) < 0 {
		f[partition.Key()] = at
	}
}

// needsLease is false for a view that is not Shared: its old owner stops with an error in any case.
func (o Options) needsLease() bool { return o.Shared && o.HandleIn == nil }

func newLease(s *session) *lease {
	return &lease{session: s, renewing: make(chan struct{}, 1), buffered: firstMessages{}, doubtful: firstMessages{}}
}

// extendToNewClaims comes before any message of a partition that has just been claimed.
// The last check of the claim did not ask about that one.
func (l *lease) extendToNewClaims(ctx context.Context) error {
	if l == nil {
		return nil
	}
	select {
	case l.renewing <- struct{}{}:
		defer func() { <-l.renewing }()
		return l.confirm(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// left is how long the lease has to run. The monotonic clock stands still while a machine is suspended, so the wall clock counts too.
func (l *lease) left() time.Duration {
	confirmed := l.confirmed.Load()
	if confirmed == nil {
		return 0
	}
	now := time.Now()
	return leaseTime - max(now.Sub(*confirmed), now.Round(0).Sub(confirmed.Round(0)))
}

// beforeHandling waits until the handler may be called. If the session stops first, it returns dispatch.ErrAbandoned.
func (l *lease) beforeHandling(ctx context.Context) error {
	if l == nil || l.left() > leaseTime/2 {
		return nil
	}
	s := l.session
	for backoff := retry.Work(); ; {
		err := l.renew(ctx)
		if retry.Permanent(err) {
			return dispatch.ErrAbandoned
		}
		if l.left() > 0 {
			return nil
		}
		if err == nil {
			err = fmt.Errorf("the store took longer than %v", leaseTime)
		}
		s.update(func(now *state) { now.errs.save = while("handling waits for the store to confirm the claim", err) })
		if !backoff.Wait(s.live) {
			return dispatch.ErrAbandoned
		}
	}
}

// afterHandling is for a call that has failed too, as that may have written something.
func (l *lease) afterHandling(ctx context.Context, batch []reader.Message) {
	if l == nil {
		return
	}
	late, buffers := l.left() <= 0, l.session.buffers()
	if !late && !buffers {
		return
	}
	l.mu.Lock()
	for _, m := range batch {
		if buffers {
			l.buffered.note(layout.Of(m.Topic()), m.Position())
		}
		if late {
			l.doubtful.note(layout.Of(m.Topic()), m.Position())
		}
	}
	l.mu.Unlock()
	if late {
		_ = l.renew(ctx) // if that fails, the doubt stays
	}
}

// flush calls Flush, unless that would write for a partition that may be another's. No handler runs meanwhile.
func (l *lease) flush(ctx context.Context, flush func(context.Context) error) error {
	if l == nil {
		return flush(ctx)
	}
	buffered, _ := l.pending()
	if buffered {
		if err := l.beforeFlushing(ctx); err != nil {
			return err
		}
	}
	err := flush(ctx)
	late := l.left() <= 0
	l.mu.Lock()
	if late {
		for partition, first := range l.buffered {
			l.doubtful.note(partition, first)
		}
	}
	if err == nil {
		clear(l.buffered)
	}
	l.mu.Unlock()
	_, doubtful := l.pending()
	if doubtful {
		_ = l.renew(ctx) // if that fails, the doubt stays
	}
	return err
}

func (l *lease) beforeFlushing(ctx context.Context) error {
	err := l.renew(ctx)
	if l.left() > 0 {
		return nil
	}
	var fenced *checkpoint.FencedError
	if errors.As(err, &fenced) {
		return l.judge(l.buffered, fenced, "what Flush has yet to write must be dropped, as it would overwrite newer work")
	}
	if err == nil {
		err = fmt.Errorf("the store took longer than %v", leaseTime)
	}
	return while("confirming the claim", err)
}

func (l *lease) pending() (buffered, doubtful bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.buffered) > 0, len(l.doubtful) > 0
}

// renew asks the store once, unless the lease is fresh. It ends the session if the claim is lost.
func (l *lease) renew(ctx context.Context) error {
	select {
	case l.renewing <- struct{}{}:
		defer func() { <-l.renewing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if l.left() <= leaseTime/2 {
		if err := l.confirm(ctx); err != nil {
			return err
		}
	}
	// No other process can have begun while the lease runs, so all that was written so far was in time.
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.left() > 0 {
		clear(l.doubtful)
	}
	return nil
}

func (l *lease) confirm(ctx context.Context) error {
	s, asked := l.session, time.Now()
	err := s.claim.confirm(ctx)
	var fenced *checkpoint.FencedError
	if errors.As(err, &fenced) && l.judge(l.doubtful, fenced, "a write may have landed after the new owner's") == nil {
		l.mu.Lock()
		clear(l.doubtful) // those partitions are still ours
		l.mu.Unlock()
	}
	if err == nil {
		l.confirmed.Store(&asked)
	} else if retry.Permanent(err) {
		s.end(s.classify(err))
	}
	return err
}

// errLateWrite is no setback: only handling the messages again, in order, mends the view.
var errLateWrite = retry.NewPermanent("another process took the partition over while this one was frozen, or cut off and slow")

// judge fails the run if any of the messages is of a partition that has been lost.
func (l *lease) judge(messages firstMessages, fenced *checkpoint.FencedError, harm string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var places []string
	for _, partition := range fenced.Partitions {
		first, found := messages[layout.Of(partition).Key()]
		if found {
			places = append(places, fmt.Sprintf("%s from message %s", partition, first))
		}
	}
	if len(places) == 0 {
		return nil
	}
	err := fmt.Errorf("%w, and %s: restart it; if the order of writes matters, first stop all the view's processes and Rewind %q",
		errLateWrite, harm, places)
	l.session.end(err)
	return err
}

// settle is for a session that has stopped. Nothing may be left in doubt, or for Flush to write, when the next one
// begins with other partitions. So it waits for the store and for Flush, unless the run is over anyway.
func (l *lease) settle(ctx context.Context) {
	if l == nil {
		return
	}
	s := l.session
	for backoff := retry.Work(); s.failure.Load() == nil; {
		buffered, doubtful := l.pending()
		if !buffered && !doubtful {
			return
		}
		attempt, cancel := s.afterStop(ctx)
		var err error
		if doubtful {
			err = l.renew(attempt)
		} else if ctx.Err() == nil {
			err = s.flush(attempt)
		}
		cancel()
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			s.update(func(now *state) { now.errs.save = err })
			backoff.Wait(ctx)
		}
	}
}
