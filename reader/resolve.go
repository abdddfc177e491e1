package reader

import (
	"context"
	"fmt"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/seek"
)

// Resolve says where t is just now in each partition of the topics: the Set
// that a reader's Position would be after a Seek to t.
func Resolve(ctx context.Context, client pulsar.Client, topics []string, t seek.Target) (position.Set, error) {
	s, err := newSettings(Options{Topics: topics})
	if err != nil {
		return position.Set{}, err
	}
	if t.IsZero() {
		return position.Set{}, errNoTarget
	}
	c, err := newCluster(client, s)
	if err != nil {
		return position.Set{}, err
	}
	defer c.close()
	names, err := c.firstList(ctx)
	if err != nil {
		return position.Set{}, err
	}
	targets, err := assign(t, names)
	if err != nil {
		return position.Set{}, err
	}
	places := make([]mark.Progress, len(names))
	err = each(ctx, names, func(ctx context.Context, i int, name string) error {
		return named(name, retryAWhile(ctx, func() error {
			head, err := c.partition(name).Last(ctx)
			if err == nil {
				places[i], err = c.locate(ctx, name, targets[i], head)
			}
			return err
		}))
	})
	if err != nil {
		return position.Set{}, err
	}
	return position.Set(mark.NewSet(places...)), nil
}

// locate turns one partition's target into a place, given its head.
func (c *cluster) locate(ctx context.Context, name string, target mark.Spec, head mark.ID) (mark.Progress, error) {
	src := c.partition(name)
	_, index, _ := mark.SplitPartition(name)
	place := mark.Progress{Head: head}
	var err error
	switch target.Kind {
	case mark.Latest:
		place.Through = head
	case mark.After:
		place.Through, err = target.ID, c.checkWithin(target.ID, head)
	case mark.At:
		id := target.ID
		place.Through, place.Replay, err = id.Previous(), id.FirstChunk(), c.checkWithin(id, head)
		if c.path == PathStock && id.Slot() == mark.Whole && place.Replay.IsZero() && id.Entry() > 0 {
			place.Replay = source.LookBack(id) // it may be a chunked message
		}
	case mark.Time:
		place.NotBefore = max(target.Time.UnixMilli(), 0)
		place.Through, err = findTime(ctx, src, place.NotBefore-c.skew(), head)
	case mark.Last:
		place.Through, place.Replay, err = findLast(ctx, src, target.N, head)
	case mark.Resume:
		place, _ = target.Set.Get(name)
		if err = c.checkWithin(place.Through, head); err == nil {
			err = c.checkFingerprint(ctx, src, place, head)
		}
	}
	// The slots must match too: a head that is a whole entry compares equal to its first slot.
	if place.Through.Compare(head) == 0 && place.Through.Slot() == head.Slot() && !place.Through.EndsEntry() && !c.ReadCompacted {
		place.Through = head // which is known to end its entry
	}
	place.Partition = name
	for _, id := range []*mark.ID{&place.Through, &place.Replay, &place.Head} {
		if !id.IsZero() {
			*id = id.WithPartition(index)
		}
	}
	return place, err
}

// findTime never goes past head, so that the result is a place that the broker is known to have.
func findTime(ctx context.Context, src source.Partition, millis int64, head mark.ID) (mark.ID, error) {
	if head.IsZero() || millis <= 0 {
		return mark.ID{}, nil
	}
	passed, err := src.FindTime(ctx, time.UnixMilli(millis))
	return noLaterThan(head, passed), err
}

func noLaterThan(head, id mark.ID) mark.ID {
	if head.After().Before(id.After()) {
		return head
	}
	return id
}

// checkWithin refuses a position past the end, which the broker would take for
// the latest. Trimming can empty a partition and compaction can lower its end,
// so neither of those shows a position to be wrong.
func (c *cluster) checkWithin(id, head mark.ID) error {
	if head.IsZero() || c.ReadCompacted || id.Compare(head) <= 0 {
		return nil
	}
	return fmt.Errorf("%w: position %s is past the last message, %s; check that it is from this topic, partition and cluster",
		ErrBadTarget, id, head)
}

// checkFingerprint refuses a saved position whose message is not the one that was read.
func (c *cluster) checkFingerprint(ctx context.Context, src source.Partition, saved mark.Progress, head mark.ID) error {
	if saved.Fingerprint == 0 || head.IsZero() {
		return nil
	}
	want := saved.Through
	var found, differs bool
	err := source.Scan(ctx, src, want.FirstEntry(), noLaterThan(head, want), func(e source.Entry) bool {
		if found = e.ID.Ledger() == want.Ledger() && e.ID.Entry() == want.Entry(); !found {
			return true
		}
		if slot := int(max(want.Slot(), 0)); slot >= len(e.Messages) {
			differs = len(e.Messages) > 0 && e.Messages[0] != nil && e.Messages[0].GetEncryptionContext() == nil
		} else if m := e.Messages[slot]; m != nil && m.GetEncryptionContext() == nil {
			differs = fingerprint(m, e.Published) != saved.Fingerprint
		}
		return false
	})
	if err == nil && !found && !c.ReadCompacted {
		// Retention takes the oldest first, so it cannot have taken this one and left an older.
		var oldest source.Entry
		oldest, err = source.First(ctx, src, mark.ID{}, head)
		differs = !oldest.ID.IsZero() && oldest.ID.Ledger() <= want.FirstEntry().Ledger()
	}
	if err == nil && differs {
		return fmt.Errorf("%w: the message at saved position %s is not the one that was read there, so the position is "+
			"from another cluster or an earlier topic of this name; start from a time or the earliest instead", ErrBadTarget, want)
	}
	return err
}
