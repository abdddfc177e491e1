package reader

import (
	"context"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// limits are Options.Until, resolved. They outlast seeks, and are guarded by Reader.mu.
type limits struct {
	target mark.Spec
	skew   int64
	// known has the bounds of each partition that has been met.
	known map[string]bounds
	// fixed says that a partition that appears from now on is outside the range.
	fixed bool
}

// of returns a partition's bounds. One that is new has none but a time still to come.
func (l *limits) of(partition string) bounds {
	b, ok := l.known[partition]
	if !ok {
		b = timeBounds(forNewcomer(l.target, partition), l.skew)
		b.bounded = !b.timed && forNewcomer(l.target, partition).Kind != mark.NotGiven
		l.known[partition] = b
	}
	return b
}

func timeBounds(target mark.Spec, skew int64) bounds {
	return bounds{until: target.Time.UnixMilli(), timed: target.Kind == mark.Time, skew: skew}
}

// due is when a time bound has passed, skew and all, and the head can stand for it.
func (b bounds) due() time.Time { return time.UnixMilli(b.until + b.skew) }

// pendingUntil is the last time bound of target that is still to come, and whether target bounds every partition.
func pendingUntil(target mark.Spec, skew int64) (due time.Time, total bool) {
	switch target.Kind {
	case mark.NotGiven:
		return time.Time{}, false
	case mark.Time:
		return timeBounds(target, skew).due(), true
	case mark.PerPartition:
		if target.Others != nil {
			due, total = pendingUntil(*target.Others, skew)
		}
		for _, each := range target.Each {
			d, t := pendingUntil(each, skew)
			if total = total && t; d.After(due) {
				due = d
			}
		}
		return due, total
	}
	return time.Time{}, true
}

// settle fixes the time bounds that had passed when the heads of partitions were asked for.
func (l *limits) settle(partitions []*partition, askedAt time.Time) {
	all := len(partitions) > 0 && l.target.Kind == mark.PerPartition
	for _, p := range partitions {
		if b := l.known[p.name]; b.timed && !b.bounded && !askedAt.Before(b.due()) {
			b.last, b.bounded = p.lastInBroker, true
			l.known[p.name] = b
			if !p.bounded {
				p.last, p.bounded = b.last, true
			}
		}
		all = all && l.known[p.name].bounded
	}
	for name, b := range l.known {
		if b.timed && !b.bounded && !askedAt.Before(b.due()) { // the partition is gone
			b.bounded = true
			l.known[name] = b
		}
	}
	due, total := pendingUntil(l.target, l.skew)
	l.fixed = l.fixed || all || total && !askedAt.Before(due)
}

// nextDue is when settle has more to do, or zero.
func (l *limits) nextDue() (next time.Time) {
	if l.fixed {
		return time.Time{}
	}
	if due, total := pendingUntil(l.target, l.skew); total {
		next = due
	}
	for _, b := range l.known {
		if b.timed && !b.bounded && (next.IsZero() || b.due().Before(next)) {
			next = b.due()
		}
	}
	return next
}

// locateEnd turns one partition's Until into bounds, given its head as of askedAt.
func (c *cluster) locateEnd(ctx context.Context, name string, target mark.Spec, head mark.ID, askedAt time.Time) (bounds, error) {
	b := timeBounds(target, c.skew())
	var err error
	switch {
	case target.Kind == mark.NotGiven, b.timed && askedAt.Before(b.due()):
	case b.timed:
		// Reading ends at the first message that is late enough. To look that up first
		// would skip the gap check of a range that retention has wholly removed.
		b.last, b.bounded = head, true
	default:
		var place mark.Progress
		place, err = c.locate(ctx, name, target, head)
		b.last, b.bounded = noLaterThan(head, place.Through), true
	}
	return b, err
}
