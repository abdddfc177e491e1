package subscription

import (
	"context"

	"github.com/pulsarseek/pulsarseek/internal/durable"
	"github.com/pulsarseek/pulsarseek/internal/durable/entries"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// A look is one partition's cursor, and its head just after that.
type look struct {
	entries.Cursor
	partition layout.Name
	head      mark.ID
	// stats are set by lookClosely.
	stats durable.Stats
}

// end is the last entry that a consumer could get. Beyond it are markers, and what an open transaction hides.
func (l look) end() entries.ID { return entries.Of(l.head) }

func (l look) backlog() entries.Set { return l.Open.Within(entries.Start, l.end()) }

func (l look) position() mark.Progress { return l.Position(l.partition, l.head) }

func (s *Subscription) look(ctx context.Context, partition layout.Name) (l look, err error) {
	l.partition = partition
	l.Cursor, err = s.cursor(ctx, partition)
	if err == nil {
		l.head, err = s.head(ctx, partition)
	}
	return l, err
}

// lookClosely is look for those who need the holes right. The broker reads the mark-delete
// position and then the single acknowledgements, so those that it passes in between are in neither.
func (s *Subscription) lookClosely(ctx context.Context, partition layout.Name) (look, error) {
	l, err := s.look(ctx, partition)
	if err == nil {
		l.stats, err = s.stats(ctx, partition)
	}
	if err != nil || l.stats.Consumers == 0 || len(l.backlog()) == 0 {
		return l, err
	}
	later, err := s.cursor(ctx, partition)
	if err == nil && l.MarkDelete.Before(later.MarkDelete) {
		l.MarkDelete, l.Open = later.MarkDelete, l.Open.Within(later.MarkDelete.Plus(1), entries.End)
	}
	return l, err
}

func (s *Subscription) cursor(ctx context.Context, partition layout.Name) (entries.Cursor, error) {
	return insist(ctx, s, partition, func() (entries.Cursor, error) { return s.admin.Cursor(ctx, partition, s.opts.Name) })
}

func (s *Subscription) head(ctx context.Context, partition layout.Name) (mark.ID, error) {
	return insist(ctx, s, partition, func() (mark.ID, error) { return s.topics.Head(ctx, partition) })
}

func (s *Subscription) stats(ctx context.Context, partition layout.Name) (durable.Stats, error) {
	return insist(ctx, s, partition, func() (durable.Stats, error) { return s.admin.Stats(ctx, partition, s.opts.Name) })
}
