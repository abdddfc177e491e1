package produce

import (
	"maps"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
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

	size   int // of its payload, key and properties
	weight int64
}

func (m Message) id() mark.ID { return mark.ID(m.Position()) }

// kind is the type of the schema that m names.
func (m Message) kind() pulsar.SchemaType {
	if !m.Named {
		return pulsar.NONE
	}
	return m.Schema.Type
}

func (m Message) hasBinaryKey() bool {
	stored, ok := m.Message.Message.(source.Stored)
	return ok && stored.KeyIsBase64()
}

// hasOddTime says that the client, which counts in nanoseconds, would garble the event time.
func hasOddTime(millis int64) bool { return uint64(millis) > (1<<63-1)/1_000_000 }

func (m Message) copy(drop []string, sequence *int64) *pulsar.ProducerMessage {
	properties := make(map[string]string, len(m.Properties())+2)
	maps.Copy(properties, m.Properties())
	for _, name := range drop {
		delete(properties, name)
	}
	properties[SourceTopic], properties[SourceID] = m.Topic(), m.id().String()
	out := &pulsar.ProducerMessage{Key: m.Key(), OrderingKey: m.OrderingKey(), Properties: properties, SequenceID: sequence}
	if event := m.EventTime(); event.UnixMilli() != 0 {
		out.EventTime = event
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
