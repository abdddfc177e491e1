package membroker

import (
	"errors"
	"fmt"

	"github.com/pulsarseek/pulsarseek/internal/wire"
)

func (c *conn) openProducer(m *wire.Producer) error {
	switch {
	case m.AccessMode != 0:
		return unsupported("exclusive producers")
	case m.InitialSubscription != "":
		return unsupported("initial subscriptions")
	}
	p := c.producers[m.ProducerID]
	if p == nil {
		partition, err := c.broker.load(m.Topic, true)
		switch {
		case err != nil:
			return err
		case partition.migratedTo != "":
			c.send(&wire.TopicMigrated{ResourceID: m.ProducerID, URL: partition.migratedTo})
			return nil
		case partition.terminated:
			return refuse(wire.TopicTerminated, "topic %s was terminated", partition.name)
		case partition.producers[m.Name] != nil:
			return refuse(wire.ProducerBusy, "a producer named %q is already connected to %s", m.Name, partition.name)
		}
		p = &producer{conn: c, partition: partition, id: m.ProducerID, name: m.Name}
		if p.schema, err = c.broker.addSchema(partition.name, m.Schema); err != nil {
			return err
		}
		if p.name == "" {
			p.name = c.broker.newName()
		}
		c.producers[p.id], partition.producers[p.name] = p, p
	}
	c.send(&wire.ProducerSuccess{RequestID: m.RequestID, Name: p.name, LastSequenceID: wire.Some[int64](-1), SchemaVersion: p.schema})
	return nil
}

func (b *Broker) newName() string {
	b.names++
	return fmt.Sprintf("pulsartest-%d", b.names)
}

// publish returns false if the entry is malformed.
func (c *conn) publish(m *wire.Send, payload []byte) bool {
	p := c.producers[m.ProducerID]
	if p == nil {
		return true // sent before the client heard CloseProducer; it will come again
	}
	e, err := parseEntry(payload)
	switch {
	case errors.Is(err, wire.ErrChecksum):
		err = refuse(wire.ChecksumError, "%v", err)
	case err != nil:
		return false
	case m.TxnLeast.Set || m.TxnMost.Set:
		err = unsupported("transactions")
	}
	if err != nil {
		c.send(&wire.SendError{ProducerID: p.id, SequenceID: m.SequenceID, Code: codeOf(err), Message: err.Error()})
		return true
	}
	p.partition.publish(e)
	id := wire.EntryID(e.id.Ledger, e.id.Entry)
	c.send(&wire.SendReceipt{ProducerID: p.id, SequenceID: m.SequenceID, HighestSequenceID: m.HighestSequenceID, ID: &id})
	return true
}

// parseEntry keeps stored, and reads from it what the broker needs to know.
func parseEntry(stored []byte) (*entry, error) {
	var decoded wire.Entry
	if err := decoded.Decode(stored); err != nil {
		return nil, err
	}
	e := &entry{stored: stored, messages: 1, lastSlot: -1, published: decoded.PublishTime}
	if size := decoded.BatchSize; size.Set {
		if size.Value < 1 {
			return nil, fmt.Errorf("%w: a batch of %d messages", wire.ErrMalformed, size.Value)
		}
		e.messages, e.lastSlot = int(size.Value), size.Value-1
	}
	if decoded.Marker.Set {
		e.visibility = marker
	}
	return e, nil
}
