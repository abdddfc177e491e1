// Package cursor is the direct implementation of source.Cursor: one consumer of a
// named subscription, which moves that subscription and says where it stands.
package cursor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pulsarseek/pulsarseek/direct/internal/link"
	"github.com/pulsarseek/pulsarseek/direct/internal/tail"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

type cursor struct {
	opts     source.CursorOptions
	consumer *link.Consumer
}

// Open is source.CursorProvider.OpenCursor.
func Open(ctx context.Context, pool *link.Pool, opts source.CursorOptions) (source.Cursor, error) {
	c, err := attach(ctx, pool, opts, false)
	if opts.CreatePartition && errors.Is(err, source.ErrNotFound) && isDeclared(ctx, pool, opts.Partition) {
		c, err = attach(ctx, pool, opts, true)
	}
	if err != nil {
		return nil, fmt.Errorf("subscribing as %q: %w", opts.Subscription, explain(err))
	}
	return c, nil
}

func attach(ctx context.Context, pool *link.Pool, opts source.CursorOptions, create bool) (*cursor, error) {
	conn, err := pool.Owner(ctx, opts.Partition)
	if err != nil {
		return nil, err
	}
	c := &cursor{opts: opts}
	c.consumer = conn.NewConsumer(c)
	if err := c.consumer.Subscribe(ctx, c.subscription(create)); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *cursor) subscription(create bool) *wire.Subscribe {
	m := &wire.Subscribe{
		ConsumerName: c.opts.Consumer,
		Topic:        c.opts.Partition.String(),
		Subscription: c.opts.Subscription,
		NonDurable:   !c.opts.Durable,
		NoCreate:     !create,
	}
	if c.opts.Failover {
		m.Kind = wire.Failover
	}
	if c.opts.Latest {
		return m
	}
	if c.opts.From.IsZero() {
		m.Initial = wire.Earliest
	}
	if !c.opts.Durable {
		m.Start = link.EntryID(tail.PlaceOf(c.opts.From))
	}
	return m
}

// isDeclared reports whether name is known to be a partition of a topic that exists.
func isDeclared(ctx context.Context, pool *link.Pool, name layout.Name) bool {
	if !name.IsPartition() {
		return false
	}
	mayCreate, err := pool.CountingMayCreate(ctx)
	if err != nil || mayCreate {
		return false
	}
	count, err := pool.CountPartitions(ctx, name.Topic())
	return err == nil && uint32(name.Index()) < count
}

// explain picks out the refusals that only a subscription with a chosen name meets. Their codes do not tell them apart.
func explain(err error) error {
	var refusal *source.Refusal
	if !errors.As(err, &refusal) {
		return err
	}
	switch {
	case strings.Contains(refusal.Message, "NonDurable subscription with the same name"):
		return errors.New("the broker has yet to forget a subscription of that name that was not durable")
	case strings.Contains(refusal.Message, "Durable subscription with the same name"):
		return source.ErrCursorDurable
	case link.Refused(err, wire.ConsumerBusy) && !errors.Is(err, source.ErrLimit):
		return source.ErrCursorBusy
	}
	return err
}

func (c *cursor) Position(ctx context.Context) (source.CursorPosition, error) {
	ctx, cancel := c.consumer.WhileAttached(ctx)
	defer cancel()
	answer, hasPassed, err := c.consumer.Position(ctx)
	if err != nil {
		return source.CursorPosition{}, err
	}
	if !hasPassed {
		return source.CursorPosition{}, fmt.Errorf("%w: it does not say where a subscription stands: upgrade the broker", source.ErrRejected)
	}
	index := c.opts.Partition.Index()
	return source.CursorPosition{MarkDelete: answer.Passed.ID(index), Last: answer.LastID(index)}, nil
}

func (c *cursor) Backlog(ctx context.Context) (int64, error) {
	ctx, cancel := c.consumer.WhileAttached(ctx)
	defer cancel()
	return c.consumer.Backlog(ctx)
}

func (c *cursor) Acknowledge(ctx context.Context, through mark.ID) error {
	return c.consumer.AcknowledgeAndWait(ctx, tail.PlaceOf(through))
}

func (c *cursor) Permit(messages int) { c.consumer.Permit(uint32(messages)) }

func (c *cursor) Seek(ctx context.Context, to mark.ID) error {
	defer c.Close()
	return c.consumer.Seek(ctx, &wire.Seek{ID: link.EntryID(tail.PlaceOf(to))})
}

func (c *cursor) Unsubscribe(ctx context.Context) error {
	defer c.Close()
	return c.consumer.Unsubscribe(ctx)
}

func (c *cursor) Err() error { return c.consumer.Err() }

func (c *cursor) Close() { c.consumer.Close() }

// The methods below make a cursor a link.Receiver and a link.Candidate.

func (c *cursor) Receive(m *wire.Message, _ []byte) {
	if c.opts.OnEntry != nil {
		c.opts.OnEntry(link.PlaceOf(m.ID).ID(c.opts.Partition.Index()))
	}
}

func (c *cursor) EndOfTopic() {}

func (c *cursor) Detached(cause error) {
	if c.opts.OnLost != nil {
		c.opts.OnLost(cause)
	}
}

func (c *cursor) Elected(active bool) {
	if c.opts.OnActive != nil {
		c.opts.OnActive(active)
	}
}
