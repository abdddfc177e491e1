package durable

import (
	"context"
	"slices"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/durable/entries"
	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// Consumers are attached to one subscription, one for each partition, and receive nothing.
type Consumers interface {
	Each(ctx context.Context, partitions []string, f func(partition string, c pulsar.Consumer) error) error
}

// A Follower keeps a subscription just behind a Set, so that the broker keeps what a
// resume from there reads. It is for one goroutine at a time.
type Follower struct {
	Consumers Consumers
	// at is the Set that it was last moved to.
	at mark.Set
}

// Advance moves those of the partitions that have further to go. It never moves one back.
func (f *Follower) Advance(ctx context.Context, partitions []string, to mark.Set) error {
	releasable := func(set mark.Set, partition string) entries.ID {
		place, _ := set.Get(partition)
		return entries.Of(entries.Releasable(place))
	}
	moved := slices.DeleteFunc(slices.Clone(partitions), func(name string) bool { return !releasable(f.at, name).Before(releasable(to, name)) })
	err := f.Consumers.Each(ctx, moved, func(name string, c pulsar.Consumer) error {
		return c.AckIDCumulative(releasable(to, name).In(name).MessageID())
	})
	if err == nil {
		f.at = to
	}
	return err
}

// Retreat moves the partitions to the oldest entry that the broker still has.
func (f *Follower) Retreat(ctx context.Context, partitions []string) error {
	f.at = mark.Set{}
	return f.Consumers.Each(ctx, partitions, func(partition string, c pulsar.Consumer) error {
		_, index, _ := mark.SplitPartition(partition)
		return c.Seek(pulsar.NewMessageID(-1, -1, mark.Whole, index))
	})
}
