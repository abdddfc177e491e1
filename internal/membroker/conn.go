package membroker

import (
	"bufio"
	"io"
	"math"
	"net"
	"sync"

	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// noRequest is the request ID of a command that the broker starts.
const noRequest = math.MaxUint64

// A conn is one client connection. The broker's mutex guards its fields.
type conn struct {
	broker    *Broker
	socket    net.Conn
	changed   *sync.Cond // there is something to write, or the stall or the connection has ended
	outbox    []frame
	closed    bool
	connected bool // the handshake is done
	indexed   bool // entries go out with their index
	consumers map[uint64]*consumer
	producers map[uint64]*producer
}

// A frame is not encoded until it is written, so a queued entry costs no copy.
type frame struct {
	command wire.Command
	prefix  wire.BrokerMetadata
	entry   []byte
}

func (b *Broker) serve(socket net.Conn) {
	c := &conn{
		broker: b, socket: socket, changed: sync.NewCond(&b.mu),
		consumers: map[uint64]*consumer{}, producers: map[uint64]*producer{},
	}
	b.conns[c] = struct{}{}
	b.running.Go(func() { c.readFrom(socket) })
	b.running.Go(c.write)
}

func (c *conn) readFrom(input io.Reader) {
	in := wire.NewReader(input)
	in.MaxFrame = c.broker.config.MaxMessageSize + wire.FramePadding
	for {
		var payload []byte
		command, err := in.Next()
		if err == nil {
			payload, err = in.Payload()
		}
		if !c.step(command, payload, err) {
			return
		}
	}
}

// step serves what was read, and reports whether the connection lives on.
func (c *conn) step(command wire.Command, payload []byte, err error) bool {
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	for c.broker.stalled && !c.closed {
		c.changed.Wait()
	}
	if err != nil || c.closed || !c.handle(command, payload) {
		c.drop()
	}
	return !c.closed
}

func (c *conn) write() {
	out := bufio.NewWriterSize(c.socket, 32<<10)
	var encoded []byte
	for frames := c.awaitFrames(); frames != nil; frames = c.awaitFrames() {
		for _, f := range frames {
			encoded = wire.AppendFrame(encoded[:0], f.command, f.prefix.Append(nil), f.entry)
			_, _ = out.Write(encoded) // Flush reports it
		}
		if out.Flush() != nil {
			_ = c.socket.Close() // readFrom notices, and cleans up
			return
		}
	}
}

// awaitFrames takes the outbox. It returns nil once the connection is closed.
func (c *conn) awaitFrames() []frame {
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	for !c.closed && (c.broker.stalled || len(c.outbox) == 0) {
		c.changed.Wait()
	}
	frames := c.outbox
	c.outbox = nil
	return frames
}

// cut ends all traffic.
func (c *conn) cut() {
	c.closed, c.outbox = true, nil
	_ = c.socket.Close()
	c.changed.Broadcast()
}

// drop cuts the connection, and detaches what was attached through it.
func (c *conn) drop() {
	c.cut()
	for _, consumer := range c.consumers {
		consumer.sub.detach(consumer)
	}
	for _, producer := range c.producers {
		producer.detach()
	}
	delete(c.broker.conns, c)
}

func (c *conn) queue(f frame) {
	if !c.closed {
		c.outbox = append(c.outbox, f)
		c.changed.Broadcast()
	}
}

func (c *conn) send(command wire.Command) { c.queue(frame{command: command}) }

func (c *conn) sendEntry(consumer uint64, p *partition, e *entry, owed []int64) {
	f := frame{command: &wire.Message{ConsumerID: consumer, ID: p.wireID(e.id), AckSet: owed}, entry: e.stored}
	if c.indexed {
		f.prefix.Index = wire.Some(uint64(e.index))
	}
	c.queue(f)
}

func (p *partition) wireID(id ID) wire.MessageID {
	return wire.MessageID{Ledger: id.Ledger, Entry: id.Entry, Partition: p.index, BatchIndex: -1}
}
