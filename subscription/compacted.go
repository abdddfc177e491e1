package subscription

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/pulsarseek/pulsarseek/internal/durable/entries"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
)

// Up to the horizon, a consumer that reads compacted gets the copy in place of the log. The copy lacks
// messages that the cursor has open, and has others that are older than any entry of the log.

// Reads says what a subscription's consumers read of a compacted topic.
type Reads int

const (
	// ReadsUnknown is the default. Shared and Key_Shared consumers are known to read the log.
	ReadsUnknown Reads = iota
	// Log is for consumers without ReadCompacted.
	Log
	// Compacted is for consumers with it.
	Compacted
)

// copyAhead is how many entries of the copy are asked for at first.
const copyAhead = 16

// reads is Log wherever it makes no difference.
func (s *Subscription) reads(l look) Reads {
	if l.Horizon == entries.Start || l.stats.Shared {
		return Log
	}
	return s.opts.Reads
}

func dependsOnReads(fact string) error {
	return fmt.Errorf("%w, %s, and the broker does not show whether the consumers read compacted: "+
		"say so with Options.Reads (--reads)", ErrCompacted, fact)
}

// A portion is some of a partition's messages.
type portion struct {
	// trimmed is a part of the copy that the log no longer has. It comes first.
	trimmed stretch
	stored  entries.Set
}

// A stretch is all that the copy has from one entry through another. Unless found, that is nothing.
type stretch struct {
	found         bool
	from, through entries.ID
}

func (s *Subscription) backlogOf(ctx context.Context, l look) (portion, error) {
	trimmed, err := s.trimmedBacklog(ctx, l)
	return portion{trimmed: trimmed, stored: l.backlog()}, err
}

// trimmedBacklog is what consumers that read compacted have yet to process from before the log.
func (s *Subscription) trimmedBacklog(ctx context.Context, l look) (stretch, error) {
	switch {
	case l.Stored.Count(entries.Start, l.MarkDelete) > 0 || l.pastCopy():
		return stretch{}, nil
	case l.MarkDelete.Entry < 0:
		// From the start of a ledger, the broker begins each new connection with the whole copy.
		return s.trimmedFrom(ctx, l, entries.Start)
	}
	return s.trimmedFrom(ctx, l, l.MarkDelete.Plus(1))
}

// pastCopy reports whether the connected consumers are known to have none of the copy in hand or to come.
func (l look) pastCopy() bool {
	if l.stats.Consumers == 0 || !l.MarkDelete.Before(l.Read) || l.MarkDelete.Entry >= 0 {
		return false
	}
	sentNothing := l.Waiting && l.stats.Sent == 0
	acknowledgedInLog := l.stats.Times.Connected > 0 && l.stats.Times.Advanced >= l.stats.Times.Connected
	return sentNothing || acknowledgedInLog
}

// trimmedFrom is the part of the copy from an entry on that is older than the log, if consumers may read it.
func (s *Subscription) trimmedFrom(ctx context.Context, l look, from entries.ID) (stretch, error) {
	if s.reads(l) == Log {
		return stretch{}, nil
	}
	part := stretch{from: from, through: l.Horizon}
	if first, stored := l.Stored.Next(entries.Start); stored && !l.Horizon.Before(first) {
		part.through = first.Plus(-1)
	}
	err := s.scanCopy(ctx, l.partition, part.from, part.through, func(e source.Entry) bool {
		part.found = e.Count() > 0 || e.Err != nil
		return !part.found
	})
	return part, err
}

// scanCopy shows visit the copy's entries from one through another, until it returns false.
func (s *Subscription) scanCopy(ctx context.Context, partition layout.Name, from, through entries.ID, visit func(source.Entry) bool) error {
	if through.Before(from) {
		return nil
	}
	return retry.For(ctx, topics.OpenPatience(ctx), func() error {
		head, err := s.copies.Head(ctx, partition)
		if err != nil {
			return err
		}
		return source.ScanAhead(ctx, s.copies.Partition(partition), from.In(partition), head, copyAhead, func(e source.Entry) bool {
			at := entries.Of(e.ID)
			from = at.Plus(1) // for the next attempt
			return !through.Before(at) && visit(e) && at != through
		})
	})
}

// scanPortion is scanCopy for all that a portion has through the horizon.
func (s *Subscription) scanPortion(ctx context.Context, l look, of portion, visit func(source.Entry) bool) error {
	stored := of.stored.Within(entries.Start, l.Horizon)
	from, found := stored.Next(entries.Start)
	through := stored.Last()
	if of.trimmed.found {
		from = of.trimmed.from
	}
	if of.trimmed.found && !found {
		through = of.trimmed.through
	}
	return s.scanCopy(ctx, l.partition, from, through, func(e source.Entry) bool {
		at := entries.Of(e.ID)
		wanted := stored.Has(at) || of.trimmed.found && !of.trimmed.through.Before(at)
		return !wanted || visit(e)
	})
}

// readCompacted shows visit a portion as consumers that read compacted get it.
func (s *Subscription) readCompacted(ctx context.Context, l look, of portion, visit visitor) error {
	more := true
	err := s.scanPortion(ctx, l, of, func(e source.Entry) bool {
		if e.Err != nil {
			more = visit(reader.Message{}, &reader.UnreadableError{Partition: l.partition.String(), Position: position.Position(e.ID), Err: e.Err})
		}
		for _, m := range e.Messages {
			if more && m != nil {
				more = visit(reader.Message{Message: m}, nil)
			}
		}
		return more
	})
	if err != nil || !more {
		return err
	}
	return s.read(ctx, l, of.stored.Within(l.Horizon.Plus(1), entries.End), visit)
}

// oldestCompacted is oldest for consumers that read compacted.
func (s *Subscription) oldestCompacted(ctx context.Context, l look, of portion) (first *Unacknowledged, err error) {
	err = s.readCompacted(ctx, l, of, func(m reader.Message, err error) bool {
		first = unacknowledged(m, err)
		return first == nil
	})
	return first, err
}

// readCommon shows visit a portion for as long as both kinds of consumer get the same, and then returns ErrCompacted.
func (s *Subscription) readCommon(ctx context.Context, l look, of portion, visit visitor) error {
	if of.trimmed.found {
		return dependsOnReads("its copy has messages from before the subscription's position")
	}
	var failure error
	nextKept, stop := iter.Pull(func(yield func(source.Entry) bool) {
		if err := s.scanPortion(ctx, l, of, yield); err != nil {
			failure = err
		}
	})
	defer stop()
	kept, keptAt := source.Entry{}, entries.Start
	isKept := func(id mark.ID) bool {
		for more := true; more && keptAt.Before(entries.Of(id)); {
			kept, more = nextKept()
			keptAt = entries.Of(kept.ID)
		}
		slot := int(max(id.Slot(), 0))
		return keptAt == entries.Of(id) && slot < len(kept.Messages) && kept.Messages[slot] != nil
	}
	err := s.read(ctx, l, of.stored, func(m reader.Message, err error) bool {
		if err != nil {
			return visit(m, err)
		}
		id := mark.ID(m.Position())
		if l.Horizon.Before(entries.Of(id)) || isKept(id) {
			return visit(m, nil)
		}
		if failure == nil {
			failure = dependsOnReads(fmt.Sprintf("its copy lacks message %s", id))
		}
		return false
	})
	return errors.Join(err, failure)
}

// countAsRead is count for what the consumers get of a portion. If it is not known what they
// read, it counts the log, and gives the bound that is true of both kinds.
func (s *Subscription) countAsRead(ctx context.Context, c *counter, l look, of portion, sent entries.ID, budget *budget) (Count, error) {
	reads := s.reads(l)
	if reads == Compacted {
		return s.countCompacted(ctx, c, l, of, sent, budget)
	}
	count, err := s.count(ctx, c, l, of.stored, sent, budget)
	if reads == Log {
		return count, err
	}
	mayBeFewer := of.stored.Count(entries.Start, l.Horizon) > 0
	mayBeMore := of.trimmed.found
	switch {
	case mayBeFewer && (mayBeMore || count.Precision == AtLeast), mayBeMore && count.Precision == AtMost:
		return Count{}, cmp.Or(err, dependsOnReads("no bound on the count is true of both its copy and its log"))
	case mayBeFewer:
		count.Precision = AtMost
	case mayBeMore:
		count.Precision = AtLeast
	}
	return count, err
}

// countCompacted remembers only what lies beyond the horizon, as the next compaction changes the rest.
func (s *Subscription) countCompacted(ctx context.Context, c *counter, l look, of portion, sent entries.ID, budget *budget) (Count, error) {
	var inCopy int64
	complete := true
	// The broker keeps no acknowledgements for the trimmed part.
	mayBeAcknowledged := of.trimmed.found && l.stats.Consumers > 0 && sent != entries.Start
	err := s.scanPortion(ctx, l, of, func(e source.Entry) bool {
		if budget.spent() {
			complete = false
			return false
		}
		budget.bytes.Add(-int64(e.Bytes) - entryOverhead)
		inCopy += int64(e.Count())
		if e.Err != nil {
			inCopy++
			complete = false
		}
		if at := entries.Of(e.ID); len(e.Messages) > 1 && at.Before(sent) && of.stored.Has(at) {
			mayBeAcknowledged = true
		}
		return true
	})
	if err != nil {
		return Count{}, err
	}
	count, err := s.count(ctx, c, l, of.stored.Within(l.Horizon.Plus(1), entries.End), sent, budget)
	count.Messages += inCopy
	count.Entries = of.stored.Len()
	switch {
	case !complete:
		count.Precision = AtLeast
	case mayBeAcknowledged && count.Precision == Exact:
		count.Precision = AtMost
	}
	return count, err
}
