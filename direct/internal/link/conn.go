package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// A Receiver hears what the broker sends to one consumer. Its methods run on
// the goroutine that serves the whole connection, so they must not block.
type Receiver interface {
	// Receive may keep payload, but not message.
	Receive(message *wire.Message, payload []byte)
	// EndOfTopic says that the topic is terminated and all of it acknowledged.
	EndOfTopic()
	// Detached says that the broker or the connection has dropped the consumer.
	Detached(cause error)
}

// A Candidate is the Receiver of a failover consumer.
type Candidate interface {
	// Elected says whether the consumer is the active one.
	Elected(active bool)
}

// A Conn is one connection to a broker. It is safe for concurrent use.
type Conn struct {
	settings            *settings
	route               route
	socket              net.Conn
	in                  *wire.Reader
	asksWithoutCreating bool

	life      context.Context
	close     context.CancelCauseFunc
	lastID    atomic.Uint64 // of requests and consumers alike
	used      atomic.Bool   // since the last ping
	roundTrip atomic.Int64
	writable  chan struct{}

	mu        sync.Mutex
	outbox    []byte
	requests  map[uint64]chan<- wire.Command
	consumers map[uint64]*Consumer
}

func newConn(life context.Context, s *settings, to route, socket net.Conn) *Conn {
	c := &Conn{
		settings: s, route: to, socket: socket,
		in:        wire.NewReader(watchedSocket{socket, 2 * s.KeepAliveInterval}),
		writable:  make(chan struct{}, 1),
		requests:  map[uint64]chan<- wire.Command{},
		consumers: map[uint64]*Consumer{},
	}
	c.life, c.close = context.WithCancelCause(life)
	context.AfterFunc(c.life, func() { _ = socket.Close() })
	return c
}

// Err is why the connection has ended, or nil.
func (c *Conn) Err() error { return context.Cause(c.life) }

// RoundTrip is about the least time that a request has taken.
func (c *Conn) RoundTrip() time.Duration { return time.Duration(c.roundTrip.Load()) }

// newID returns an unused request or consumer ID.
func (c *Conn) newID() uint64 { return c.lastID.Add(1) }

// send queues a command and never blocks. Commands go out in order.
func (c *Conn) send(command wire.Command) {
	if c.life.Err() != nil {
		return
	}
	c.mu.Lock()
	c.outbox = wire.AppendFrame(c.outbox, command)
	c.mu.Unlock()
	select {
	case c.writable <- struct{}{}:
	default:
	}
}

// attach routes a consumer's traffic to it, until detach or until it is dropped.
func (c *Conn) attach(consumer *Consumer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.consumers[consumer.id] = consumer
}

// detach ends attach and returns the consumer, or nil if it had ended.
func (c *Conn) detach(id uint64) *Consumer {
	c.mu.Lock()
	defer c.mu.Unlock()
	consumer := c.consumers[id]
	delete(c.consumers, id)
	return consumer
}

// call sends the request that build makes for an ID, and waits for its reply, at
// most for the operation timeout. By then every Receiver has heard all that the
// broker sent before the reply.
func call[Reply wire.Command](ctx context.Context, c *Conn, build func(id uint64) wire.Command) (Reply, error) {
	var none Reply
	if err := context.Cause(ctx); err != nil {
		return none, err
	}
	id, answered := c.newID(), make(chan wire.Command, 1)
	c.used.Store(true)
	c.mu.Lock()
	c.requests[id] = answered
	c.mu.Unlock()
	defer c.answer(id, nil)
	began := time.Now()
	c.send(build(id))

	timeout := time.NewTimer(c.settings.OperationTimeout)
	defer timeout.Stop()
	select {
	case answer := <-answered:
		took, least := time.Since(began), c.RoundTrip()
		if least == 0 || took < least {
			c.roundTrip.Store(int64(took))
		}
		if err := refusal(answer); err != nil {
			return none, err
		}
		reply, ok := answer.(Reply)
		if ok {
			return reply, nil
		}
		return none, fmt.Errorf("broker %v sent %T where %T was due", c.route, answer, none)
	case <-timeout.C:
		return none, fmt.Errorf("broker %v did not answer within the OperationTimeout of %v", c.route, c.settings.OperationTimeout)
	case <-c.life.Done():
		return none, c.Err()
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// answer ends a request, and reports whether it was still open.
func (c *Conn) answer(id uint64, reply wire.Command) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	answered, open := c.requests[id]
	if open {
		delete(c.requests, id)
		answered <- reply
	}
	return open
}

// receiver returns nil for a consumer that has ended.
func (c *Conn) receiver(id uint64) Receiver {
	c.mu.Lock()
	defer c.mu.Unlock()
	consumer := c.consumers[id]
	if consumer == nil {
		return nil
	}
	return consumer.receiver
}

func (c *Conn) lose(cause error) {
	if errors.Is(cause, io.EOF) {
		cause = errors.New("the broker hung up")
	}
	c.close(fmt.Errorf("lost the connection to %v: %w", c.route, cause))
}

func (c *Conn) readLoop() {
	var err error
	for err == nil {
		var command wire.Command
		command, err = c.in.Next()
		if err == nil {
			err = c.dispatch(command)
		}
	}
	c.lose(err)
	c.mu.Lock()
	consumers := c.consumers
	c.consumers = map[uint64]*Consumer{}
	c.mu.Unlock()
	for _, consumer := range consumers {
		consumer.dropped(c.Err())
	}
}

// ErrConsumerClosed is what a Receiver is detached with when the broker drops it and keeps the connection.
var ErrConsumerClosed = errors.New("the broker closed the subscription, as it does when a topic is unloaded, moved or deleted")

func (c *Conn) dispatch(command wire.Command) error {
	switch m := command.(type) {
	case *wire.Message:
		r := c.receiver(m.ConsumerID)
		if r != nil {
			payload, err := c.in.Payload()
			if err != nil {
				return err
			}
			r.Receive(m, payload)
		}
	case *wire.EndOfTopic:
		r := c.receiver(m.ConsumerID)
		if r != nil {
			r.EndOfTopic()
		}
	case *wire.ActiveConsumerChange:
		candidate, ok := c.receiver(m.ConsumerID).(Candidate)
		if ok {
			candidate.Elected(m.Active)
		}
	case *wire.CloseConsumer:
		consumer := c.detach(m.ConsumerID)
		if consumer != nil {
			consumer.dropped(ErrConsumerClosed)
		}
	case *wire.TopicMigrated:
		consumer := c.detach(m.ResourceID)
		if consumer != nil {
			consumer.dropped(fmt.Errorf("%w to the cluster at %q, where positions from this one mean nothing: read it there from the earliest",
				ErrMigrated, cmp.Or(m.URL, m.TLSURL)))
		}
	case *wire.Ping:
		c.send(&wire.Pong{})
	case *wire.AuthChallenge:
		go c.refreshCredentials() // a token supplier may block
	case *wire.Error:
		if !c.answer(m.RequestID, m) && m.Code == wire.AuthenticationError {
			// Not a Refusal: a new connection may have new credentials.
			return fmt.Errorf("the broker no longer accepts the credentials: %q", m.Message)
		}
	case *wire.Success:
		c.answer(m.RequestID, m)
	case *wire.GetLastIDResponse:
		c.answer(m.RequestID, m)
	case *wire.AckResponse:
		c.answer(m.RequestID, m)
	case *wire.ConsumerStatsResponse:
		c.answer(m.RequestID, m)
	case *wire.LookupResponse:
		c.answer(m.RequestID, m)
	case *wire.PartitionMetadataResponse:
		c.answer(m.RequestID, m)
	case *wire.GetTopicsResponse:
		c.answer(m.RequestID, m)
	case *wire.GetSchemaResponse:
		c.answer(m.RequestID, m)
	}
	return nil
}

func (c *Conn) refreshCredentials() {
	if response, err := c.authResponse(); err != nil {
		c.lose(err)
	} else {
		c.send(response)
	}
}

func (c *Conn) writeLoop() {
	ping := time.NewTicker(c.settings.KeepAliveInterval)
	defer ping.Stop()
	var (
		out      []byte
		lastUsed = time.Now()
	)
	for {
		select {
		case <-c.life.Done():
			return
		case now := <-ping.C:
			limit := c.settings.ConnectionMaxIdleTime
			if c.inUse() {
				lastUsed = now
			} else if limit > 0 && now.Sub(lastUsed) >= limit {
				c.lose(errors.New("it was idle"))
			}
			c.send(&wire.Ping{})
		case <-c.writable:
			c.mu.Lock()
			out, c.outbox = c.outbox, out[:0]
			c.mu.Unlock()
			if len(out) == 0 {
				continue
			}
			if _, err := c.socket.Write(out); err != nil {
				c.lose(err)
			}
		}
	}
}

// leave ends a connection that has no consumer, so that the next dial may reach another broker behind the address.
func (c *Conn) leave() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.consumers) == 0 {
		c.lose(errors.New("the broker is not ready"))
	}
}

func (c *Conn) inUse() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.used.Swap(false) || len(c.consumers)+len(c.requests) > 0
}
