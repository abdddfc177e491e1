package projection

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/backoff"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
)

const (
	// settleTime is how long a share must stand before it is claimed. The broker
	// tells of each partition apart, and the last owner needs a moment to save.
	settleTime = 250 * time.Millisecond
	// stepBack is how long a fenced owner gives the broker to tell it so too.
	stepBack = time.Second
)

// A group is this process's place among those that share a view. The broker
// makes one consumer active on each partition, and that is only advice: two
// processes may both think so for a while, and the store's fencing decides.
// The subscription is not durable, so it retains nothing.
type group struct {
	*subscription
	p     *Projection
	scout *scout
	moved bell

	// loading admits one refresh at a time, and guards loaded.
	loading chan struct{}
	loaded  time.Time

	mu     sync.Mutex
	active map[string]bool
}

// join makes sure that the view has a record, which fixes Options.From once for
// every process, and then asks the broker for a share.
func (p *Projection) join(ctx context.Context) (*group, error) {
	partitions, err := listPartitions(ctx, p.client, p.opts.Topics)
	if err != nil {
		return nil, err
	}
	var start position.Set
	isNew, err := p.isNew(ctx)
	if isNew {
		if err = p.restartHold(ctx, partitions); err == nil {
			start, err = p.resolve(ctx, p.opts.From)
		}
	}
	if err != nil {
		return nil, err
	}
	record, _, err := p.claim(ctx, nil, start)
	if err != nil {
		return nil, err
	}
	g := &group{p: p, moved: newBell(), loading: make(chan struct{}, 1), active: map[string]bool{}}
	g.scout = newScout(p.client, p.opts.Reader, p.log)
	// The broker deals partitions to consumers sorted by name, so one name for all
	// of ours makes the shares even.
	member := rand.Text()
	g.subscription = newSubscription(p.client, func(partition string) pulsar.ConsumerOptions {
		seat := seat{g, partition}
		return pulsar.ConsumerOptions{
			SubscriptionName: subscriptionName(p.opts.Name, "share"), SubscriptionMode: pulsar.NonDurable, Name: member,
			EventListener: seat, BackOffPolicyFunc: seat.disconnected,
		}
	})
	if err := g.enter(ctx, partitions); err != nil {
		g.leave(ctx)
		return nil, err
	}
	p.update(func() { p.group, p.saved = g, mark.Set(record.Set) })
	return g, nil
}

func (g *group) leave(ctx context.Context) {
	g.p.update(func() { g.p.group = nil })
	ctx, cancel := g.p.afterStop(ctx)
	defer cancel()
	g.close(ctx)
	g.scout.close()
}

// head asks for the head of the whole view, and enters partitions that are new.
// Where this process works on a partition, its own reader's word counts.
func (g *group) head(ctx context.Context, now state) (position.Set, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	others, err := g.scout.list(ctx, g.p.opts.Topics)
	if err == nil {
		err = g.enter(ctx, others)
	}
	var own position.Set
	if err == nil && now.session != nil {
		own, err = now.session.reader.Head(ctx)
		others = slices.DeleteFunc(others, now.session.owns)
	}
	if err != nil {
		return position.Set{}, err
	}
	heads, err := g.scout.heads(ctx, others)
	for i, head := range heads {
		// Retention may have emptied a partition whose owner still has work in hand.
		if saved, _ := now.saved.Get(head.Partition); head.Through.IsZero() && saved.Through.Compare(saved.Head) < 0 {
			heads[i].Through = saved.Head
		}
	}
	return position.Set(mark.NewSet(slices.AppendSeq(heads, mark.Set(own).All())...)), err
}

// A seat hears the broker's word on one partition.
type seat struct {
	group     *group
	partition string
}

func (s seat) BecameActive(pulsar.Consumer, string, int32)   { s.group.assign(s.partition, true) }
func (s seat) BecameInactive(pulsar.Consumer, string, int32) { s.group.assign(s.partition, false) }

// disconnected is called as each reconnect begins. The listener is not told of that.
func (s seat) disconnected() backoff.Policy {
	s.group.assign(s.partition, false)
	return newRedial()
}

func (g *group) assign(partition string, active bool) {
	g.mu.Lock()
	changed := g.active[partition] != active
	if active {
		g.active[partition] = true
	} else {
		delete(g.active, partition)
	}
	g.mu.Unlock()
	if changed {
		g.moved.ring()
		g.checkSession()
	}
}

func (g *group) assigned() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.SortedFunc(maps.Keys(g.active), mark.ComparePartitions)
}

// checkSession ends a session that has other partitions than the broker now gives us.
func (g *group) checkSession() {
	if now, _ := g.p.snapshot(); now.group == g && now.session != nil && !slices.Equal(now.session.partitions, g.assigned()) {
		now.session.end(setback{errReassigned})
	}
}

// share waits until this process has partitions, and they have stopped changing.
func (g *group) share(ctx context.Context) ([]string, error) {
	for {
		select {
		case <-g.moved:
		case <-time.After(settleTime):
			if g.orphaned.Load() {
				return nil, fmt.Errorf("%w: %w", reader.ErrClosed, source.ErrClientClosed)
			}
			if partitions := g.assigned(); len(partitions) > 0 {
				g.p.log.Info("taking a share", "partitions", partitions)
				return partitions, nil
			}
			g.p.update(func() { g.p.err, g.p.saveErr, g.p.holdErr = nil, nil, nil }) // a standby retries nothing
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// refresh reads the other processes' progress, at most once in pollInterval
// however many callers wait. A failure leaves what is known as it was.
func (g *group) refresh(ctx context.Context) {
	select {
	case g.loading <- struct{}{}:
		defer func() { <-g.loading }()
	case <-ctx.Done():
		return
	}
	if time.Since(g.loaded) < pollInterval {
		return
	}
	g.loaded = time.Now()
	p := g.p
	before, _ := p.snapshot()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	record, err := p.opts.Store.Load(ctx, p.opts.Name)
	if errors.Is(err, checkpoint.ErrNotFound) || err == nil && record.Check(p.opts.view()) != nil {
		record.Set = position.Set{} // deleted or rebuilt: what is there is not our view's progress
	} else if err != nil {
		return
	}
	p.update(func() {
		switch {
		case p.group != g:
		case p.saves == before.saves:
			p.saved = mark.Set(record.Set) // which is behind only after a rewind
		default:
			p.saved = advanced(p.saved, mark.Set(record.Set))
		}
	})
}
