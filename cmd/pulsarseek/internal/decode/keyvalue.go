package decode

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/schemas"
	"github.com/pulsarseek/pulsarseek/reader"
)

var pairNames = [2]string{"key", "value"}

// keyValue gives {"key":...,"value":...}. A part that is just bytes is in base64.
func (d *Decoder) keyValue(schema *pulsar.SchemaInfo) (codec, error) {
	codecs, err := d.pairCodecs(schema)
	separated := schema.Properties["kv.encoding.type"] == "SEPARATED"
	return func(m pulsar.Message, payload []byte) (_ Value, err error) {
		parts := [2][]byte{nil, payload}
		switch {
		case separated:
			parts[0], err = keyOf(m)
		case payload == nil:
			return Value{}, nil
		default:
			parts, err = schemas.SplitPair(payload)
		}
		if err != nil {
			return Value{}, err
		}
		var values [2]Value
		for i, part := range parts {
			if values[i], err = codecs[i](m, part); err == nil && values[i].JSON == nil {
				values[i].JSON, err = marshal(part)
			}
			if err != nil {
				return Value{}, fmt.Errorf("its %s: %w", pairNames[i], err)
			}
		}
		return Value{JSON: fmt.Appendf(nil, `{"key":%s,"value":%s}`, values[0].JSON, values[1].JSON)}, nil
	}, err
}

func (d *Decoder) pairCodecs(schema *pulsar.SchemaInfo) (codecs [2]codec, err error) {
	definitions, err := schemas.SplitPair([]byte(schema.Schema))
	if err != nil {
		return codecs, err
	}
	for i, given := range []*Protobuf{nil, d.Protobuf} {
		name, part := pairNames[i], &pulsar.SchemaInfo{Schema: string(definitions[i])}
		if part.Type, err = schemas.TypeNamed(schema.Properties[name+".schema.type"]); err == nil {
			err = json.Unmarshal([]byte(cmp.Or(schema.Properties[name+".schema.properties"], "{}")), &part.Properties)
		}
		if err == nil {
			codecs[i], err = d.compile(part, given)
		}
		if err != nil {
			return codecs, fmt.Errorf("its %s: %w", name, err)
		}
	}
	return codecs, nil
}

// keyOf is nil if m has no key.
func keyOf(m pulsar.Message) ([]byte, error) {
	switch key := m.Key(); {
	case (reader.Message{Message: m}).KeyIsBase64():
		data, err := base64.StdEncoding.AppendDecode([]byte{}, []byte(key))
		if err != nil {
			return nil, fmt.Errorf("its key: %w", err)
		}
		return data, nil
	case key != "":
		return []byte(key), nil
	}
	return nil, nil
}
