package assign

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
)

// turnPoll is how often a process asks whether the last owner of a partition has finished.
const turnPoll = 100 * time.Millisecond

// A Turn is an exclusive subscription on each partition that a process is working on. The broker
// gives a partition away at once when another process joins, and the Turn makes that one wait
// until the work in hand is finished and saved. It is lost with the connection, so it is no proof of anything.
type Turn struct {
	broker       source.CursorProvider
	subscription string

	mu      sync.Mutex
	cursors map[layout.Name]source.Cursor
}

// NewTurn has no partition yet.
func NewTurn(broker source.CursorProvider, subscription string) *Turn {
	return &Turn{broker: broker, subscription: subscription, cursors: map[layout.Name]source.Cursor{}}
}

// Take adds partitions, and waits for their last owners. It goes on without those that take longer than patience.
// After a failure the Turn may have some of them.
func (t *Turn) Take(ctx context.Context, partitions []layout.Name, patience time.Duration) error {
	deadline := time.Now().Add(patience)
	return topics.Each(ctx, partitions, func(ctx context.Context, _ int, partition layout.Name) error {
		for {
			err := t.subscribe(ctx, partition)
			switch {
			case err == nil, errors.Is(err, source.ErrNotFound):
				return nil
			case !errors.Is(err, source.ErrCursorBusy):
				return topics.Named(partition, err)
			case time.Now().After(deadline):
				return nil
			}
			if !retry.Sleep(ctx, turnPoll) {
				return ctx.Err()
			}
		}
	})
}

func (t *Turn) subscribe(ctx context.Context, partition layout.Name) error {
	cursor, err := t.broker.OpenCursor(ctx, source.CursorOptions{
		Partition: partition, Subscription: t.subscription, Consumer: topics.ConsumerName(), Latest: true,
	})
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cursors[partition] = cursor
	return nil
}

// Remove lets the next owner have a partition. It does not block.
func (t *Turn) Remove(partition layout.Name) {
	t.mu.Lock()
	defer t.mu.Unlock()
	cursor := t.cursors[partition]
	if cursor != nil {
		cursor.Close()
		delete(t.cursors, partition)
	}
}

// End removes all partitions. It does not block.
func (t *Turn) End() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, cursor := range t.cursors {
		cursor.Close()
	}
	clear(t.cursors)
}
