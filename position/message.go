package position

import (
	"context"
	"errors"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// A Message is a pulsar.Message, which it embeds, that knows its position. It is safe
// to keep and to copy, but one from a stock client keeps that client's dead
// connections in memory too. Its Topic is the full name of its partition.
type Message mark.Message

// Position is where the message is in its partition. A Message that a test has
// made by hand takes it from the ID of the pulsar.Message inside.
func (m Message) Position() Position {
	entry, slot := mark.Message(m).Place()
	if entry == nil {
		return Of(m.ID())
	}
	return Position(entry.ID(slot))
}

// ID is an ID of the stock client's own, with the true partition index.
func (m Message) ID() pulsar.MessageID {
	var id mark.ID
	entry, slot := mark.Message(m).Place()
	if entry != nil {
		id = entry.ID(slot)
	}
	if m.Message == nil {
		return id.MessageID()
	}
	// Only the client itself can make an ID that holds a first chunk.
	isChunked := !id.FirstChunk().IsZero()
	if id.IsZero() || isChunked && m.Message.ID().PartitionIdx() == id.Partition() {
		return m.Message.ID()
	}
	return id.MessageID()
}

// stored is a message that tells what pulsar.Message has no method for, as those of the direct path do.
type stored interface {
	KeyIsBase64() bool
	FetchSchema(ctx context.Context) (*pulsar.SchemaInfo, error)
}

// KeyIsBase64 reports whether the producer gave a binary key, of which Key is the base64.
// A stock client does not tell, so there it is false.
func (m Message) KeyIsBase64() bool {
	inner, tells := m.Message.(stored)
	return tells && inner.KeyIsBase64()
}

// FetchSchema asks the broker for the schema version that m names or, if it names none, for its
// topic's newest. It is reader.ErrNotFound if there is none. The client must be from direct.NewClient.
func (m Message) FetchSchema(ctx context.Context) (*pulsar.SchemaInfo, error) {
	inner, tells := m.Message.(stored)
	if !tells {
		return nil, errors.New("a stock client does not give a message's schema: use direct.NewClient")
	}
	return inner.FetchSchema(ctx)
}
