package reader

import (
	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader/internal/cursor"
)

// A Message is a pulsar.Message that knows its position. It is safe to keep and
// to copy, but one from a stock client keeps that client's dead connections in
// memory too. Its Topic is the full name of its partition.
type Message struct {
	pulsar.Message
	at   cursor.Slot
	work *work // nil without TrackDone
}

// Position is where the message is in its partition. A Message that a test has
// made by hand takes it from the ID of the pulsar.Message inside.
func (m Message) Position() position.Position {
	if m.at == (cursor.Slot{}) {
		return position.Of(m.ID())
	}
	return position.Position(m.at.ID())
}

// ID is an ID of the stock client's own, with the true partition index.
func (m Message) ID() pulsar.MessageID {
	id := m.at.ID()
	// Only the client itself can make an ID that holds a first chunk.
	if m.Message != nil && (id.IsZero() || !id.FirstChunk().IsZero() && m.Message.ID().PartitionIdx() == id.Partition()) {
		return m.Message.ID()
	}
	return id.MessageID()
}
