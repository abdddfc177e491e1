package produce

import (
	"maps"
	"math"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/reader"
)

// These properties say where a copy came from: a partition's full name, and an ID in it.
const (
	SourceTopic = "PULSARSEEK_TOPIC"
	SourceID    = "PULSARSEEK_ID"
)

// A Message is one to copy.
type Message struct {
	reader.Message
	// Schema is nil if there is none. Unless Named it is only the topic's newest:
	// the destination gets it, and the copy names no version either.
	Schema *pulsar.SchemaInfo
	Named  bool

	// Send fills these in.
	rank      rank // what its sequence ID is made from
	size      int  // of its payload, key and properties
	weight    int64
	event     int64 // Unix milliseconds, or 0
	binaryKey bool
}

func (m *Message) measure() {
	m.rank, m.size, m.event = rankOf(m.Position()), len(m.Payload())+len(m.Key()), m.EventTime().UnixMilli()
	for name, value := range m.Properties() {
		m.size += len(name) + len(value)
	}
	m.binaryKey = m.KeyIsBase64()
}

// kind is the type of the schema that m names.
func (m *Message) kind() pulsar.SchemaType {
	if !m.Named {
		return pulsar.NONE
	}
	return m.Schema.Type
}

// hasOddTime says that the client, which counts in nanoseconds, would garble the event time.
func (m *Message) hasOddTime() bool { return uint64(m.event) > math.MaxInt64/1_000_000 }

// copy is m as far as the client can write it.
func (m *Message) copy(drop []string, sequence *int64) *pulsar.ProducerMessage {
	properties := make(map[string]string, len(m.Properties())+2)
	maps.Copy(properties, m.Properties())
	for _, name := range drop {
		delete(properties, name)
	}
	properties[SourceTopic], properties[SourceID] = m.Topic(), m.Position().String()
	out := &pulsar.ProducerMessage{Key: m.Key(), OrderingKey: m.OrderingKey(), Properties: properties, SequenceID: sequence}
	if m.hasOddTime() {
		out.EventTime = time.UnixMilli(math.MaxInt64 / 1_000_000) // the nearest that it can write
	} else if m.event != 0 {
		out.EventTime = time.UnixMilli(m.event)
	}
	if out.Payload = m.Payload(); m.IsNullValue() {
		out.Payload = nil
	} else if out.Payload == nil {
		out.Payload = []byte{}
	}
	if m.Named {
		out.Schema = verbatim{info: m.Schema}
	}
	return out
}

// verbatim has the client upload a schema as the source stored it. Its payloads come encoded.
type verbatim struct {
	*pulsar.BytesSchema
	info *pulsar.SchemaInfo
}

func (v verbatim) GetSchemaInfo() *pulsar.SchemaInfo { return v.info }
