package feed

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// Where the broker limits a topic's subscriptions or consumers, those of one partition take
// turns, so that one is enough. A stream that has given way goes on later from where it stood.

// A role is a subscription's place in that order.
type role int

const (
	// forScan is short, never gives way, and may be for a stream or a probe that waits for it.
	forScan role = iota
	// forProbe gives way to a scan.
	forProbe
	// forStream gives way to any of these three, as a seek's new stream is one.
	forStream
	// forReturn is a stream that has given way. It waits until nothing else is going on.
	forReturn
	// forStandby waits too, and is closed for any other.
	forStandby
)

func (r role) givesWayTo(other role) bool {
	switch r {
	case forProbe:
		return other == forScan
	case forStream, forReturn:
		return other <= forStream
	default:
		return false
	}
}

// limitPatience bounds the wait for the partition's own probes.
const limitPatience = 30 * time.Second

// errNeedless ends the wait of a standby, when there is a stream to ask in its place.
var errNeedless = errors.New("a stream has subscribed")

// attachInTurn is attach within the topic's limits.
func (p *partition) attachInTurn(ctx context.Context, sub *subscription) error {
	waits := sub.role >= forReturn
	if !waits {
		p.claims.Add(1)
		defer p.claims.Add(-1)
	}
	backoff := retry.Backoff{Min: 2 * time.Millisecond, Max: 100 * time.Millisecond, Jitter: true}
	began := time.Now()
	lastOwn := began // when one of the partition's own subscriptions was last in the way
	for {
		if waits && p.mustWait(sub.role) {
			lastOwn = time.Now()
			if sub.role == forStandby && p.liveSubscription() != nil {
				return errNeedless
			}
		} else {
			err := p.attach(ctx, sub)
			if err == nil {
				p.note(sub)
			}
			if !errors.Is(err, source.ErrLimit) {
				return err
			}
			p.limited.Store(true)
			ownInTheWay := !waits && p.makeWay(sub.role)
			if ownInTheWay && time.Since(began) < limitPatience {
				lastOwn = time.Now()
			} else if time.Since(lastOwn) > source.LimitGrace {
				return err
			}
		}
		if !backoff.Wait(ctx) {
			return context.Cause(ctx)
		}
	}
}

// mustWait reports whether the topic has a limit, and another subscription is there or being made. It closes standbys.
func (p *partition) mustWait(waiting role) bool {
	if !p.limited.Load() {
		return false
	}
	return p.claims.Load() > 0 || p.makeWay(waiting)
}

// note records a new subscription. Last can ask a stream's, which makes a standby needless.
func (p *partition) note(sub *subscription) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.attached = slices.DeleteFunc(p.attached, (*subscription).isOver)
	sub.load.Store(p.loadLocked(sub.conn()))
	if sub.role >= forStream {
		p.dropStandbysLocked(false)
	}
	p.attached = append(p.attached, sub)
}

// makeWay closes the subscriptions that give way to a role, and reports whether there was any subscription at all.
func (p *partition) makeWay(to role) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.attached = slices.DeleteFunc(p.attached, (*subscription).isOver)
	found := len(p.attached) > 0
	p.dropStandbysLocked(true)
	for _, sub := range p.attached {
		if sub.role.givesWayTo(to) {
			sub.giveWay()
		}
	}
	return found
}
