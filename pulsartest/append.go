package pulsartest

import (
	"errors"
	"fmt"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// An Entry is what the broker stores for one send: a message, or a batch.
type Entry struct {
	// PublishTime is kept to the millisecond, and may be earlier than that of the
	// entry before. Zero means now.
	PublishTime time.Time
	// Messages must not be empty. More than one make a batch.
	Messages []Message
	// Batched makes even one message a batch.
	Batched bool
}

// A Message is one message of an Entry.
type Message struct {
	// Key is left out if empty.
	Key string
	// Payload is a null value if nil.
	Payload    []byte
	Properties map[string]string
	// EventTime is left out if zero.
	EventTime time.Time
}

// Append stores an entry on an existing plain topic or partition, without a
// client, and returns the ID of each message. It works during a Stall or after a
// Crash too, which stages a send while a reader is cut off.
func (b *Broker) Append(partition string, entry Entry) ([]pulsar.MessageID, error) {
	encoded, err := entry.encode()
	if err != nil {
		return nil, err
	}
	at, err := b.inner.Append(partition, encoded, false)
	if err != nil {
		return nil, err
	}
	ids := make([]pulsar.MessageID, len(entry.Messages))
	for slot := range ids {
		ids[slot] = stockID(at, slot)
	}
	return ids, nil
}

func (e Entry) encode() (wire.Entry, error) {
	var out wire.Entry
	if len(e.Messages) == 0 {
		return out, errors.New("the entry has no messages: give at least one")
	}
	if e.PublishTime.IsZero() {
		e.PublishTime = time.Now()
	}
	var err error
	if out.PublishTime, err = millis(e.PublishTime); err != nil {
		return out, err
	}
	for _, m := range e.Messages {
		slot := wire.Slot{Properties: wire.Properties(m.Properties), NullValue: m.Payload == nil}
		if m.Key != "" {
			slot.Key = []byte(m.Key)
		}
		if slot.EventTime, err = millis(m.EventTime); err != nil {
			return out, err
		}
		if e.Batched || len(e.Messages) > 1 {
			out.BatchSize = wire.Some(int32(len(e.Messages)))
			out.Body = slot.Append(out.Body, m.Payload)
		} else {
			out.Key, out.Properties, out.EventTime, out.NullValue = slot.Key, slot.Properties, slot.EventTime, slot.NullValue
			out.Body = m.Payload
		}
	}
	out.UncompressedSize = uint32(len(out.Body))
	return out, nil
}

func millis(t time.Time) (uint64, error) {
	switch {
	case t.IsZero():
		return 0, nil
	case t.UnixMilli() < 0:
		return 0, fmt.Errorf("time %s is before 1970, which Pulsar cannot store", t.Format(time.RFC3339))
	}
	return uint64(t.UnixMilli()), nil
}

// stockID is the ID that the stock client would give the message.
func stockID(at wire.MessageID, slot int) pulsar.MessageID {
	return pulsar.NewMessageID(at.Ledger, at.Entry, int32(slot), max(at.Partition, 0))
}

// Undeliverable is a kind of entry that never becomes a message.
type Undeliverable int

const (
	// Marker is a transaction's commit marker. It is not sent, and the last
	// message ID passes over it.
	Marker Undeliverable = iota
	// Filtered is a message that an entry filter rejects. It is not sent, yet the
	// last message ID names it.
	Filtered
	// AbandonedChunk is the first chunk of a message whose producer died. It is
	// sent, and the last message ID names it.
	AbandonedChunk
)

// AppendUndeliverable is Append for an entry that no reader will ever be given.
// At the end of a topic, the last two kinds make the stock HasNext say true for ever.
func (b *Broker) AppendUndeliverable(partition string, kind Undeliverable) (pulsar.MessageID, error) {
	const commitMarker = 21
	entry := wire.Entry{Body: []byte("never delivered")}
	entry.PublishTime, entry.UncompressedSize = uint64(time.Now().UnixMilli()), uint32(len(entry.Body))
	switch kind {
	case Marker:
		entry.Marker = wire.Some[int32](commitMarker)
	case Filtered:
	case AbandonedChunk:
		entry.UncompressedSize *= 2
		entry.Chunk, entry.Chunks, entry.ChunkedSize = wire.Some[int32](0), 2, int32(entry.UncompressedSize)
	default:
		return nil, fmt.Errorf("%d is no kind of undeliverable entry: use Marker, Filtered or AbandonedChunk", kind)
	}
	at, err := b.inner.Append(partition, entry, kind == Filtered)
	if err != nil {
		return nil, err
	}
	return stockID(at, 0), nil
}
