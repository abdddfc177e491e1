package projection

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// holdPace is the least time between two moves of a hold.
const holdPace = 250 * time.Millisecond

var errHoldSilent = errors.New("moving the hold: the broker does not answer")

// ReleaseHold removes the retention hold of the named view from its topics, so
// that the broker may delete what it kept. It is no error if there is none. It
// fails while the view runs with Hold, and the next such run makes a new hold.
//
// It is meant for tools: the Pulsar client never ends three idle goroutines of a
// consumer that has unsubscribed, so each call leaves those for each partition.
func ReleaseHold(ctx context.Context, client pulsar.Client, name string, topics []string) error {
	if client == nil || name == "" {
		return errors.New("releasing a hold needs a client and the view's name")
	}
	partitions, err := listPartitions(ctx, client, topics)
	if err != nil {
		return fmt.Errorf("releasing the hold of %q: %w", name, err)
	}
	h, err := openHold(ctx, client, name, partitions)
	if err != nil {
		return fmt.Errorf("releasing the hold of %q: %w", name, err)
	}
	defer h.close(ctx)
	if err := h.each(ctx, func(_ string, c pulsar.Consumer) error { return c.Unsubscribe() }); err != nil {
		return fmt.Errorf("releasing the hold of %q, which must not be running: %w", name, err)
	}
	return nil
}

// A hold is a durable subscription that follows the saved checkpoint. The broker
// takes an acknowledgement from any of its consumers, active or not, so it must
// only ever be given what the store has confirmed.
type hold struct {
	*subscription

	mu    sync.Mutex
	acked map[string]mark.ID
}

func openHold(ctx context.Context, client pulsar.Client, name string, partitions []string) (*hold, error) {
	h := &hold{acked: map[string]mark.ID{}, subscription: newSubscription(client, func(string) pulsar.ConsumerOptions {
		return pulsar.ConsumerOptions{
			SubscriptionName: subscriptionName(name, "hold"), SubscriptionInitialPosition: pulsar.SubscriptionPositionEarliest,
			AckWithResponse: true, BackOffPolicyFunc: newRedial,
		}
	})}
	if err := h.enter(ctx, partitions); err != nil {
		h.close(ctx)
		return nil, fmt.Errorf("holding retention: %w", err)
	}
	return h, nil
}

// restartHold is for a view with no checkpoint: a hold that outlived a deleted
// one stands past what the view needs now.
func (p *Projection) restartHold(ctx context.Context, partitions []string) error {
	if !p.opts.Hold {
		return nil
	}
	// The broker refuses while another process that is starting does the same.
	const attempts = 6
	for failures := 1; ; failures++ {
		h, err := openHold(ctx, p.client, p.opts.Name, partitions)
		if err == nil {
			err = h.retreat(ctx)
			h.close(ctx)
		}
		if err == nil || !p.opts.Shared || failures == attempts || !sleep(ctx, pauseAfter(failures)) {
			return err
		}
	}
}

// follow moves the hold after each save, until ctx ends.
func (h *hold) follow(ctx context.Context, p *Projection, partitions []string) {
	for sleep(ctx, holdPace) {
		now, _ := p.snapshot()
		// A call that is given up would go on, and the next one pile up behind it.
		overdue := time.AfterFunc(callTimeout, func() { p.update(func() { p.holdErr = errHoldSilent }) })
		err := errors.Join(h.enter(ctx, partitions), h.advance(ctx, now.saved))
		if late := !overdue.Stop(); ctx.Err() == nil && (late || err != nil || now.holdErr != nil) {
			p.update(func() { p.holdErr = err })
		}
	}
}

func (h *hold) advance(ctx context.Context, saved mark.Set) error {
	return h.each(ctx, func(partition string, c pulsar.Consumer) error {
		part, _ := saved.Get(partition)
		id := releasable(part)
		h.mu.Lock()
		unmoved := id.Compare(h.acked[partition]) <= 0
		h.mu.Unlock()
		if unmoved {
			return nil
		}
		_, index, _ := mark.SplitPartition(partition)
		if err := c.AckIDCumulative(id.WithPartition(index).MessageID()); err != nil {
			return fmt.Errorf("moving the hold: %w", err)
		}
		h.mu.Lock()
		h.acked[partition] = id
		h.mu.Unlock()
		return nil
	})
}

// releasable is the last entry that a resume from part does not need. The entry
// at the checkpoint stays: it may have later slots, and finding it again is what
// proves that nothing after it is lost.
func releasable(part mark.Progress) mark.ID {
	needed := part.Through.FirstEntry()
	if !part.Replay.IsZero() && part.Replay.Compare(needed) < 0 {
		needed = part.Replay.FirstEntry()
	}
	return needed.Previous()
}

// retreat moves the hold to the oldest entry that the broker still has.
func (h *hold) retreat(ctx context.Context) error {
	return h.each(ctx, func(partition string, c pulsar.Consumer) error {
		_, index, _ := mark.SplitPartition(partition)
		if err := c.Seek(pulsar.NewMessageID(-1, -1, mark.Whole, index)); err != nil {
			return fmt.Errorf("moving the hold back: %w", err)
		}
		return nil
	})
}
