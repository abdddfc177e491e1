package feed

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pulsarseek/pulsarseek/direct/internal/link"
	"github.com/pulsarseek/pulsarseek/direct/internal/tail"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// errUnwritten means that a topic exists, and that this partition of it is yet to be made.
var errUnwritten = errors.New("nothing has been written to the partition")

// attachments are the subscriptions that one reader has on a partition, through any handle.
type attachments struct {
	*directSource
	*origin
	claims  atomic.Int32 // subscriptions being made that others give way to
	limited atomic.Bool  // the broker has refused one for want of room

	mu       sync.Mutex
	owner    *link.Conn      // as of the last lookup
	attached []*subscription // all, and some that are over
	load     *load           // of the newest subscription
}

// A partition is a handle on the compacted topic, or on the original log.
type partition struct {
	*attachments
	compacted bool
	finding   chan struct{} // held while a standby is being made

	// These are under mu.
	closed bool
	// asked is the last answer to Last. While that stays the same, so do the ends of an empty log.
	asked answer
	ends  *[2]tail.Place
}

type answer struct {
	sub *subscription
	end tail.Answer
}

func (a *attachments) handle(compacted bool) *partition {
	return &partition{attachments: a, compacted: compacted, finding: make(chan struct{}, 1)}
}

func (p *partition) Log() source.Partition { return p.handle(false) }

// subscribe attaches sub, under a new name unless it has one. It never creates the topic.
func (p *partition) subscribe(ctx context.Context, sub *subscription) error {
	if sub.name == "" {
		sub.name = p.config.SubscriptionPrefix + "-" + rand.Text()[:16]
	}
	sub.origin = p.origin
	if sub.wake == nil {
		sub.wake = make(signal, 1)
	}
	err := p.attachInTurn(ctx, sub)
	if !errors.Is(err, source.ErrNotFound) {
		return err
	}
	declared, askErr := p.isDeclared(ctx, p.name)
	if askErr != nil {
		return askErr
	}
	if declared {
		return errUnwritten
	}
	return err
}

func (p *partition) attach(ctx context.Context, sub *subscription) error {
	p.mu.Lock()
	conn := p.owner
	p.mu.Unlock()
	if conn != nil && conn.Err() == nil {
		err := sub.attach(ctx, conn, &p.config)
		moved := link.Refused(err, wire.ServiceNotReady)
		if !moved {
			return p.noteOwner(conn, err)
		}
	}
	conn, err := p.pool.Owner(ctx, p.name)
	if err == nil {
		err = sub.attach(ctx, conn, &p.config)
	}
	return p.noteOwner(conn, err)
}

// noteOwner keeps a connection for the next subscription if it served this one.
func (p *partition) noteOwner(conn *link.Conn, err error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.owner = conn
	if err != nil && !errors.Is(err, source.ErrLimit) {
		p.owner = nil
	}
	return err
}

// dropStandbysLocked closes the standbys of this handle's kind, or of both.
func (p *partition) dropStandbysLocked(both bool) {
	for _, sub := range p.attached {
		if sub.role == forStandby && (both || sub.compacted == p.compacted) {
			sub.close()
		}
	}
	p.attached = slices.DeleteFunc(p.attached, (*subscription).isOver)
}

func (p *partition) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.dropStandbysLocked(false)
}

func (p *partition) Terminated() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.asked.sub == nil {
		return false
	}
	return p.asked.sub.status().Terminated
}

func (p *partition) Ends(ctx context.Context) (first, confirmed mark.ID, err error) {
	p.mu.Lock()
	asked, ends := p.asked, p.ends
	p.mu.Unlock()
	if ends == nil {
		ends, err = p.askEnds(ctx)
		if errors.Is(err, errUnwritten) {
			return first, confirmed, nil
		} else if err != nil {
			return first, confirmed, err
		}
		p.mu.Lock()
		if p.asked == asked {
			p.ends = ends
		}
		p.mu.Unlock()
	}
	// The broker may have moved the first cursor on within its ledger before it was asked.
	return p.id(tail.At(ends[0].Ledger, -1)), p.id(ends[1]), nil
}

// askEnds says where the broker puts a cursor at the earliest, and then one at the latest. If entries
// seem to lie between the two, it makes sure that no trim came between the questions.
func (p *partition) askEnds(ctx context.Context) (*[2]tail.Place, error) {
	first, err := p.askBareCursor(ctx, tail.Start)
	for err == nil {
		var last, firstAgain tail.Answer
		last, err = p.askBareCursor(ctx, tail.Latest)
		if err != nil || !first.Passed.Before(last.Passed) {
			return &[2]tail.Place{first.Passed, last.Passed}, err
		}
		firstAgain, err = p.askBareCursor(ctx, tail.Start)
		if firstAgain.Passed.Ledger == first.Passed.Ledger {
			return &[2]tail.Place{first.Passed, last.Passed}, err
		}
		first = firstAgain
	}
	return nil, err
}

// askCursor says where the broker puts a subscription that lasts only for the question.
func (p *partition) askCursor(ctx context.Context, sub *subscription) (tail.Answer, error) {
	sub.oneQuestion = true
	if err := p.subscribe(ctx, sub); err != nil {
		return tail.Answer{}, err
	}
	defer sub.close()
	return p.askTrueEnd(ctx, sub, false)
}

// askBareCursor is askCursor with the broker's answer as it was given.
func (p *partition) askBareCursor(ctx context.Context, from tail.Place) (tail.Answer, error) {
	sub := &subscription{from: from}
	if err := p.subscribe(ctx, sub); err != nil {
		return tail.Answer{}, err
	}
	defer sub.close()
	return sub.askEnd(ctx)
}

func (p *partition) Last(ctx context.Context) (mark.ID, error) {
	for {
		sub, existed, err := p.anySubscription(ctx)
		if errors.Is(err, errNeedless) {
			continue
		} else if errors.Is(err, errUnwritten) {
			return mark.ID{}, nil
		} else if err != nil {
			return mark.ID{}, err
		}
		end, err := p.askTrueEnd(ctx, sub, true)
		p.mu.Lock()
		closed := p.closed
		if closed && !existed {
			sub.close()
		}
		now := answer{sub, end}
		if now != p.asked { // trimming moves a cursor over what it has not read
			p.asked, p.ends = now, nil
		}
		p.mu.Unlock()
		if err == nil {
			hasBacklog := end.Last != tail.Start && end.Passed.Before(end.Last)
			if sub.role == forStandby && hasBacklog {
				sub.consumer.Acknowledge(end.Last) // the broker tells of a termination only where there is no backlog
			}
			return end.LastID(p.index), nil
		}
		// The subscription's owner may have closed it meanwhile, which is no failure of this call.
		status := sub.status()
		replaced := status.Closed || existed && status.Over
		if !replaced || closed || ctx.Err() != nil {
			return mark.ID{}, err
		}
	}
}

func (p *partition) anySubscription(ctx context.Context) (sub *subscription, existed bool, err error) {
	sub = p.liveSubscription()
	if sub != nil {
		return sub, true, nil
	}
	select {
	case p.finding <- struct{}{}:
		defer func() { <-p.finding }()
	case <-ctx.Done():
		return nil, false, context.Cause(ctx)
	}
	sub = p.liveSubscription()
	if sub != nil {
		return sub, true, nil
	}
	role := forStandby
	p.mu.Lock()
	if p.closed {
		role = forScan // which does not wait for a stream to end
	}
	p.mu.Unlock()
	sub = &subscription{role: role, from: tail.Latest, compacted: p.compacted}
	err = p.subscribe(ctx, sub)
	if errors.Is(err, link.ErrMigrated) {
		sub = &subscription{role: role, from: tail.Start, compacted: p.compacted} // with a backlog it may stay
		err = p.subscribe(ctx, sub)
	}
	return sub, false, err
}

// liveSubscription returns the newest stream's of this handle's kind, or else a standby.
func (p *partition) liveSubscription() *subscription {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, sub := range slices.Backward(p.attached) {
		if sub.role >= forStream && sub.compacted == p.compacted && !sub.isOver() {
			return sub
		}
	}
	return nil
}
