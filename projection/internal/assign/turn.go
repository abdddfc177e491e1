package assign

import (
	"context"
	"errors"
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
type Turn []source.Cursor

// TakeTurn waits for the partitions' last owners. It goes on without those that take longer than patience.
func TakeTurn(ctx context.Context, broker source.CursorProvider, subscription string, partitions []layout.Name, patience time.Duration) (Turn, error) {
	turn := make(Turn, len(partitions))
	deadline := time.Now().Add(patience)
	err := topics.Each(ctx, partitions, func(ctx context.Context, i int, partition layout.Name) error {
		for {
			var err error
			turn[i], err = broker.OpenCursor(ctx, source.CursorOptions{
				Partition: partition, Subscription: subscription, Consumer: topics.ConsumerName(), Latest: true,
			})
			switch {
			case err == nil, errors.Is(err, source.ErrNotFound):
				return nil
			case !errors.Is(err, source.ErrCursorBusy):
				return topics.Named(partition, err)
			case time.Now().After(deadline):
				return nil
			case !retry.Sleep(ctx, turnPoll):
				return ctx.Err()
			}
		}
	})
	if err != nil {
		turn.End()
		return nil, err
	}
	return turn, nil
}

// End does not block.
func (t Turn) End() {
	for _, cursor := range t {
		if cursor != nil {
			cursor.Close()
		}
	}
}
