package produce

import (
	"slices"

	"github.com/apache/pulsar-client-go/pulsar"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// A body is the slots of one batch. The client has no field for a binary key, and garbles
// some event times, so it is given stand-ins of the same number and total size, whose bytes these replace.
type body struct {
	slots []byte
	// first also gives the entry its key, properties and schema.
	first, other *pulsar.ProducerMessage
	// size differs from that of the entry by the same for each batch of a producer.
	size int
}

func newBody(messages []Message, sequence int64, drop []string) body {
	first := messages[0].copy(drop, &sequence)
	b := body{
		first: &pulsar.ProducerMessage{Key: first.Key, Properties: first.Properties, Schema: first.Schema, SequenceID: &sequence},
		other: &pulsar.ProducerMessage{Payload: []byte{}, Schema: first.Schema, SequenceID: &sequence},
	}
	empty := wire.Slot{SequenceID: wire.Opt[uint64]{Value: uint64(sequence), Set: true}}
	head := empty
	if head.Properties = wire.Properties(first.Properties); first.Key != "" {
		head.Key = []byte(first.Key)
	}
	headSize := len(head.Append(nil, nil))
	standIns := headSize + (len(messages)-1)*len(empty.Append(nil, nil))

	// The first stand-in's payload makes up the rest. As its length is a varint, a few totals
	// cannot be reached: the slots are then made shorter through their sequence IDs, which nothing needs.
	for ; ; empty.SequenceID.Value >>= 7 {
		b.slots = appendSlots(b.slots[:0], messages, empty, drop)
		rest := len(b.slots) - standIns
		for n := max(rest-4, 0); n <= rest; n++ {
			if n+protowire.SizeVarint(uint64(n))-1 == rest {
				b.first.Payload = b.slots[:n]
				b.size = len(b.slots) + headSize + protowire.SizeVarint(uint64(len(b.slots))) + protowire.SizeVarint(uint64(len(messages)))
				return b
			}
		}
	}
}

// appendSlots writes each message over a copy of blank.
func appendSlots(out []byte, messages []Message, blank wire.Slot, drop []string) []byte {
	size := 0
	for i := range messages {
		size += messages[i].size + len(messages[i].Topic()) + 128
	}
	out = slices.Grow(out, size)
	var (
		text       []byte
		properties []wire.Property
	)
	bytesOf := func(s string) []byte {
		text = append(text, s...)
		return text[len(text)-len(s):]
	}
	text = make([]byte, 0, 256)
	for i := range messages {
		m, slot := &messages[i], blank
		text, properties = text[:0], properties[:0]
		for name, value := range m.Properties() {
			if name != SourceTopic && name != SourceID && !slices.Contains(drop, name) {
				properties = append(properties, wire.Property{Key: bytesOf(name), Value: bytesOf(value)})
			}
		}
		properties = append(properties, wire.Property{Key: bytesOf(SourceTopic), Value: bytesOf(m.Topic())})
		name := bytesOf(SourceID)
		start := len(text)
		text, _ = m.Position().AppendText(text)
		properties = append(properties, wire.Property{Key: name, Value: text[start:]})

		slot.Properties, slot.EventTime, slot.KeyIsBase64, slot.NullValue = properties, uint64(m.event), m.binaryKey, m.IsNullValue()
		if key := m.Key(); key != "" || m.binaryKey {
			slot.Key = bytesOf(key)
		}
		if key := m.OrderingKey(); key != "" {
			slot.OrderingKey = bytesOf(key)
		}
		out = slot.Append(out, m.Payload())
	}
	return out
}
