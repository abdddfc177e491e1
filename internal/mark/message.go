package mark

import "github.com/apache/pulsar-client-go/pulsar"

// An Entry is what the messages of one stored entry share.
type Entry interface {
	// ID names the message in one of its slots.
	ID(slot int32) ID
}

// A Message is the inside of a position.Message.
type Message struct {
	pulsar.Message
	entry Entry // nil in a Message that a test has made by hand
	slot  int32
}

// NewMessage returns the message in one slot of an entry.
func NewMessage(m pulsar.Message, entry Entry, slot int32) Message { return Message{m, entry, slot} }

// Place returns what NewMessage was given.
func (m Message) Place() (entry Entry, slot int32) { return m.entry, m.slot }
