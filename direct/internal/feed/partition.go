package feed

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pulsarseek/pulsarseek/direct/internal/link"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// errUnwritten means that a topic exists, and that this partition of it is yet to be made.
var errUnwritten = errors.New("nothing has been written to the partition")

type partition struct {
	*directSource
	*origin
	finding chan struct{} // held while a standby is being made
	claims  atomic.Int32  // subscriptions being made that others give way to
	limited atomic.Bool   // the broker has refused one for want of room

	mu       sync.Mutex
	owner    *link.Conn      // as of the last lookup
	streams  []*subscription // which Last may ask
	standby  *subscription   // for Last, when there is no stream
	attached []*subscription // all, and some that are over
	closed   bool
}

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
	if errors.Is(err, source.ErrNotFound) {
		if declared, askErr := p.isDeclared(ctx, p.name); askErr != nil {
			return askErr
		} else if declared {
			return errUnwritten
		}
	}
	return err
}

func (p *partition) attach(ctx context.Context, sub *subscription) error {
	p.mu.Lock()
	conn := p.owner
	p.mu.Unlock()
	if conn != nil && conn.Err() == nil {
		err := sub.attach(ctx, conn, &p.config)
		if moved := link.Refused(err, wire.ServiceNotReady); !moved {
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
	if p.owner = conn; err != nil && !errors.Is(err, source.ErrLimit) {
		p.owner = nil
	}
	return err
}

// offer lets Last use a stream's subscription, which makes a standby needless.
func (p *partition) offer(sub *subscription) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.streams = append(slices.DeleteFunc(p.streams, (*subscription).isOver), sub)
	p.dropStandbyLocked()
}

func (p *partition) dropStandbyLocked() {
	if p.standby != nil {
		p.standby.close()
		p.standby = nil
	}
}

func (p *partition) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.dropStandbyLocked()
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
		end, err := sub.askEnd(ctx)
		p.mu.Lock()
		closed := p.closed
		if closed {
			p.dropStandbyLocked()
		}
		p.mu.Unlock()
		if err == nil {
			if end.last == start {
				return mark.ID{}, nil
			}
			return p.id(end.last).WithSlot(end.slot, end.slot+1), nil
		}
		// The subscription's owner may have closed it meanwhile, which is no failure of this call.
		if replaced := sub.isClosed() || existed && sub.isOver(); !replaced || closed || ctx.Err() != nil {
			return mark.ID{}, err
		}
	}
}

func (p *partition) anySubscription(ctx context.Context) (sub *subscription, existed bool, err error) {
	if sub := p.liveSubscription(); sub != nil {
		return sub, true, nil
	}
	select {
	case p.finding <- struct{}{}:
		defer func() { <-p.finding }()
	case <-ctx.Done():
		return nil, false, context.Cause(ctx)
	}
	if sub := p.liveSubscription(); sub != nil {
		return sub, true, nil
	}
	sub = &subscription{role: forStandby, from: latest, compacted: p.config.ReadCompacted}
	if err = p.subscribe(ctx, sub); errors.Is(err, link.ErrMigrated) {
		sub = &subscription{role: forStandby, from: start, compacted: p.config.ReadCompacted} // with a backlog it may stay
		err = p.subscribe(ctx, sub)
	}
	if err != nil {
		return nil, false, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropStandbyLocked()
	p.standby = sub
	return sub, false, nil
}

func (p *partition) liveSubscription() *subscription {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.streams = slices.DeleteFunc(p.streams, (*subscription).isOver); len(p.streams) > 0 {
		return p.streams[len(p.streams)-1]
	}
	if p.standby != nil && !p.standby.isOver() {
		return p.standby
	}
	return nil
}
