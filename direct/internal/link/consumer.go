package link

import (
	"context"
	"errors"
	"time"

	"github.com/pulsarseek/pulsarseek/direct/internal/tail"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

var errClosed = errors.New("the cursor is closed")

// A Consumer is one consumer on one connection, and has every command that one sends.
// A stream's subscription and a durable cursor are each built on one. It is safe for concurrent use.
type Consumer struct {
	conn     *Conn
	id       uint64
	receiver Receiver
	// life ends, with the cause, when the consumer is closed or dropped.
	life context.Context
	end  context.CancelCauseFunc
}

// NewConsumer sends nothing. r hears from the broker once Subscribe is called.
func (c *Conn) NewConsumer(r Receiver) *Consumer {
	life, end := context.WithCancelCause(context.Background())
	return &Consumer{conn: c, id: c.newID(), receiver: r, life: life, end: end}
}

// Conn returns the consumer's connection.
func (c *Consumer) Conn() *Conn { return c.conn }

// Err is why the consumer has ended, or nil.
func (c *Consumer) Err() error { return context.Cause(c.life) }

// Age is the time since a command was sent, less a round trip.
func (c *Consumer) Age(sent time.Time) time.Duration { return time.Since(sent) - c.conn.RoundTrip() }

// WhileAttached returns a context that also ends when the consumer does.
func (c *Consumer) WhileAttached(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.life, func() { cancel(c.Err()) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Subscribe fills in the command's IDs and sends it. If it fails, the consumer is closed.
func (c *Consumer) Subscribe(ctx context.Context, command *wire.Subscribe) error {
	ctx, cancel := c.WhileAttached(ctx) // a topic that has been migrated drops the consumer, and never answers
	defer cancel()
	c.conn.attach(c)
	_, err := call[*wire.Success](ctx, c.conn, func(request uint64) wire.Command {
		command.ConsumerID = c.id
		command.RequestID = request
		return command
	})
	var refusal *source.Refusal
	if errors.As(err, &refusal) {
		c.conn.detach(c.id)
	}
	if err != nil {
		c.Close() // unless it has refused, the broker may yet accept the consumer
	}
	return err
}

// Permit lets the broker send so many more messages. It never blocks.
func (c *Consumer) Permit(messages uint32) {
	c.conn.send(&wire.Flow{ConsumerID: c.id, Permits: messages})
}

// Acknowledge covers all entries up to and including through. It never blocks.
func (c *Consumer) Acknowledge(through tail.Place) { c.conn.send(c.ack(through)) }

// AcknowledgeAndWait is Acknowledge with a receipt.
func (c *Consumer) AcknowledgeAndWait(ctx context.Context, through tail.Place) error {
	ctx, cancel := c.WhileAttached(ctx) // the broker sends no receipt to a consumer that it has dropped
	defer cancel()
	_, err := call[*wire.AckResponse](ctx, c.conn, func(request uint64) wire.Command {
		ack := c.ack(through)
		ack.RequestID = wire.Some(request)
		return ack
	})
	return err
}

func (c *Consumer) ack(through tail.Place) *wire.Ack {
	return &wire.Ack{ConsumerID: c.id, Kind: wire.Cumulative, IDs: []wire.MessageID{*EntryID(through)}}
}

// Position asks for the last message, and where the cursor stands. hasPassed is false if the broker is too old to say the second.
func (c *Consumer) Position(ctx context.Context) (answer tail.Answer, hasPassed bool, err error) {
	reply, err := call[*wire.GetLastIDResponse](ctx, c.conn, func(request uint64) wire.Command {
		return &wire.GetLastID{ConsumerID: c.id, RequestID: request}
	})
	if err != nil {
		return tail.Answer{}, false, err
	}
	answer = tail.Answer{Last: tail.Start, Passed: tail.Start}
	if reply.Last.Ledger >= 0 && reply.Last.Entry >= 0 {
		answer.Last = PlaceOf(reply.Last)
		answer.Slot = max(reply.Last.BatchIndex, 0)
	}
	if reply.MarkDelete != nil {
		answer.Passed = PlaceOf(*reply.MarkDelete)
	}
	return answer, reply.MarkDelete != nil, nil
}

// Backlog asks how many entries are not acknowledged.
func (c *Consumer) Backlog(ctx context.Context) (int64, error) {
	reply, err := call[*wire.ConsumerStatsResponse](ctx, c.conn, func(request uint64) wire.Command {
		return &wire.ConsumerStats{ConsumerID: c.id, RequestID: request}
	})
	if err != nil {
		return 0, err
	}
	return int64(reply.Backlog), nil
}

// Seek fills in the command's IDs and sends it. The broker drops the consumer before it answers.
func (c *Consumer) Seek(ctx context.Context, command *wire.Seek) error {
	_, err := call[*wire.Success](ctx, c.conn, func(request uint64) wire.Command {
		command.ConsumerID = c.id
		command.RequestID = request
		return command
	})
	return err
}

// Unsubscribe deletes the subscription.
func (c *Consumer) Unsubscribe(ctx context.Context) error {
	_, err := call[*wire.Success](ctx, c.conn, func(request uint64) wire.Command {
		return &wire.Unsubscribe{ConsumerID: c.id, RequestID: request}
	})
	return err
}

// Close never blocks, and may be called more than once. A call of the Receiver may still be under way.
func (c *Consumer) Close() {
	c.end(errClosed)
	if c.conn.detach(c.id) != nil {
		c.conn.send(&wire.CloseConsumer{ConsumerID: c.id, RequestID: c.conn.newID()})
	}
}

// dropped says that the broker or the connection has ended the consumer.
func (c *Consumer) dropped(cause error) {
	c.end(cause)
	c.receiver.Detached(cause)
}

// PlaceOf returns the place of the entry that the broker names.
func PlaceOf(id wire.MessageID) tail.Place { return tail.At(id.Ledger, id.Entry) }

// EntryID names an entry to the broker.
func EntryID(at tail.Place) *wire.MessageID {
	id := wire.EntryID(at.Ledger, at.Entry)
	return &id
}
