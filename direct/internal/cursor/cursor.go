// Package cursor is the direct implementation of source.Cursor: one consumer of a
// named subscription, which moves that subscription and says where it stands.
package cursor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pulsarseek/pulsarseek/direct/internal/link"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

var errClosed = errors.New("the cursor is closed")

type cursor struct {
	opts source.CursorOptions
	// index is the partition's, as IDs carry it.
	index int32
	conn  *link.Conn
	id    uint64
	// life ends, with the cause, when the consumer is detached.
	life context.Context
	end  context.CancelCauseFunc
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
	c := &cursor{opts: opts, conn: conn, id: conn.NewID()}
	c.index = opts.Partition.Index()
	c.life, c.end = context.WithCancelCause(context.Background())
	conn.Attach(c.id, c)
	_, err = ask[*wire.Success](ctx, c, func(request uint64) wire.Command { return c.subscription(request, create) })
	var refusal *source.Refusal
	if errors.As(err, &refusal) {
		conn.Detach(c.id)
	}
	if err != nil {
		c.Close() // unless it has refused, the broker may yet accept the consumer
		return nil, err
	}
	return c, nil
}

func (c *cursor) subscription(request uint64, create bool) *wire.Subscribe {
	m := &wire.Subscribe{
		RequestID: request, ConsumerID: c.id, ConsumerName: c.opts.Consumer,
		Topic: c.opts.Partition.String(), Subscription: c.opts.Subscription,
		NonDurable: !c.opts.Durable, NoCreate: !create,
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
		from := entryID(c.opts.From)
		m.Start = &from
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

// ask is link.Call, given up when the consumer is detached. The broker does not answer
// an Ack after that, nor a Subscribe to a topic that has been migrated.
func ask[Reply wire.Command](ctx context.Context, c *cursor, build func(request uint64) wire.Command) (Reply, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stop := context.AfterFunc(c.life, func() { cancel(c.Err()) })
	defer stop()
	return link.Call[Reply](ctx, c.conn, build)
}

func (c *cursor) Position(ctx context.Context) (source.CursorPosition, error) {
	reply, err := ask[*wire.GetLastIDResponse](ctx, c, func(request uint64) wire.Command {
		return &wire.GetLastID{ConsumerID: c.id, RequestID: request}
	})
	if err != nil {
		return source.CursorPosition{}, err
	}
	if reply.MarkDelete == nil {
		return source.CursorPosition{}, fmt.Errorf("%w: it does not say where a subscription stands: upgrade the broker", source.ErrRejected)
	}
	position := source.CursorPosition{MarkDelete: c.entry(*reply.MarkDelete)}
	if last := reply.Last; last.Ledger >= 0 && last.Entry >= 0 {
		slot := max(last.BatchIndex, 0)
		position.Last = c.entry(last).WithSlot(slot, slot+1)
	}
	return position, nil
}

func (c *cursor) Backlog(ctx context.Context) (int64, error) {
	reply, err := ask[*wire.ConsumerStatsResponse](ctx, c, func(request uint64) wire.Command {
		return &wire.ConsumerStats{ConsumerID: c.id, RequestID: request}
	})
	if err != nil {
		return 0, err
	}
	return int64(reply.Backlog), nil
}

func (c *cursor) Acknowledge(ctx context.Context, through mark.ID) error {
	_, err := ask[*wire.AckResponse](ctx, c, func(request uint64) wire.Command {
		return &wire.Ack{ConsumerID: c.id, RequestID: wire.Some(request), Kind: wire.Cumulative, IDs: []wire.MessageID{entryID(through)}}
	})
	return err
}

func (c *cursor) Permit(messages int) {
	c.conn.Send(&wire.Flow{ConsumerID: c.id, Permits: uint32(messages)})
}

func (c *cursor) Seek(ctx context.Context, to mark.ID) error {
	defer c.Close()
	id := entryID(to)
	// Not ask: the answer comes after the consumer has been dropped.
	_, err := link.Call[*wire.Success](ctx, c.conn, func(request uint64) wire.Command {
		return &wire.Seek{ConsumerID: c.id, RequestID: request, ID: &id}
	})
	return err
}

func (c *cursor) Unsubscribe(ctx context.Context) error {
	defer c.Close()
	_, err := link.Call[*wire.Success](ctx, c.conn, func(request uint64) wire.Command {
		return &wire.Unsubscribe{ConsumerID: c.id, RequestID: request}
	})
	return err
}

func (c *cursor) Err() error { return context.Cause(c.life) }

func (c *cursor) Close() {
	c.end(errClosed)
	if c.conn.Detach(c.id) != nil {
		c.conn.Send(&wire.CloseConsumer{ConsumerID: c.id, RequestID: c.conn.NewID()})
	}
}

// The methods below make a cursor a link.Receiver and a link.Candidate.

func (c *cursor) Receive(m *wire.Message, _ []byte) {
	if c.opts.OnEntry != nil {
		c.opts.OnEntry(c.entry(m.ID))
	}
}

func (c *cursor) EndOfTopic() {}

func (c *cursor) Detached(cause error) {
	c.end(cause)
	if c.opts.OnLost != nil {
		c.opts.OnLost(cause)
	}
}

func (c *cursor) Elected(active bool) {
	if c.opts.OnActive != nil {
		c.opts.OnActive(active)
	}
}

func (c *cursor) entry(id wire.MessageID) mark.ID {
	if id.Ledger < 0 {
		return mark.ID{}
	}
	return mark.NewID(id.Ledger, id.Entry, mark.Whole, c.index)
}

func entryID(id mark.ID) wire.MessageID {
	if id.IsZero() {
		return wire.EntryID(-1, -1)
	}
	return wire.EntryID(id.Ledger(), id.Entry())
}
