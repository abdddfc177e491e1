// Package decode turns payloads into JSON, by any type of schema that a broker stores.
package decode

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/schemas"
)

// A Value is a decoded payload. It is zero for one that is null, or just bytes.
type Value struct {
	// JSON is compact.
	JSON []byte
	// Text is set too if the schema is that of a string.
	Text []byte
}

// A Decoder remembers each schema that it has parsed. It is for one goroutine.
type Decoder struct {
	// Protobuf, if set, is the type of payloads that have no schema, or the older protobuf one.
	Protobuf *Protobuf
	// LittleEndian reads integers as the Go client writes them, and not as the others do.
	LittleEndian bool
	// Remark hears of what a person should know about the value that is being
	// decoded. It hears each text once.
	Remark func(text string)

	codecs   map[*pulsar.SchemaInfo]codec
	remarked map[string]bool
}

// A codec decodes one message. Its payload is nil if it is null.
type codec func(m pulsar.Message, payload []byte) (Value, error)

// Decode decodes m by a schema, which is nil if it has none.
func (d *Decoder) Decode(schema *pulsar.SchemaInfo, m pulsar.Message) (Value, error) {
	decode, ok := d.codecs[schema]
	if !ok {
		if d.codecs == nil {
			d.codecs, d.remarked = map[*pulsar.SchemaInfo]codec{}, map[string]bool{}
		}
		var err error
		if decode, err = d.compile(schema, d.Protobuf); err != nil {
			decode = plain(func([]byte) ([]byte, error) {
				return nil, fmt.Errorf("its %s schema cannot be used: %w", schemas.TypeName(schema.Type), err)
			})
		}
		d.codecs[schema] = decode
	}
	payload := m.Payload()
	if m.IsNullValue() {
		payload = nil
	} else if payload == nil {
		payload = []byte{}
	}
	return decode(m, payload)
}

func (d *Decoder) compile(schema *pulsar.SchemaInfo, given *Protobuf) (codec, error) {
	if schema == nil {
		schema = &pulsar.SchemaInfo{}
	}
	switch kind := schema.Type; {
	case given != nil && (kind == pulsar.NONE || kind == pulsar.PROTOBUF):
		return d.protobuf(given), nil
	case kind == pulsar.NONE:
		return plain(func([]byte) ([]byte, error) { return nil, nil }), nil
	case kind == pulsar.STRING:
		return text(schema.Properties["__charset"])
	case kind == pulsar.JSON:
		return plain(compact), nil
	case kind == pulsar.AVRO:
		return avroCodec(schema.Schema)
	case kind == pulsar.ProtoNative:
		message, err := native(schema.Schema)
		return d.protobuf(message), err
	case kind == pulsar.PROTOBUF:
		return d.olderProtobuf(schema.Properties["__PARSING_INFO__"])
	case kind == pulsar.KeyValue:
		return d.keyValue(schema)
	case primitives[kind].size > 0:
		return d.primitive(kind), nil
	}
	return nil, errors.New("the broker does not hold its definition")
}

func (d *Decoder) remark(text string) {
	if !d.remarked[text] && d.Remark != nil {
		d.remarked[text] = true
		d.Remark(text)
	}
}

// plain is the codec of a payload that needs nothing else of its message.
func plain(toJSON func(payload []byte) ([]byte, error)) codec {
	return func(_ pulsar.Message, payload []byte) (Value, error) {
		if payload == nil {
			return Value{}, nil
		}
		encoded, err := toJSON(payload)
		if err != nil {
			return Value{}, err
		}
		return Value{JSON: encoded}, nil
	}
}

func compact(encoded []byte) ([]byte, error) {
	var out bytes.Buffer
	err := json.Compact(&out, encoded)
	return out.Bytes(), err
}

func marshal[T any](value T) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes()), err
}
