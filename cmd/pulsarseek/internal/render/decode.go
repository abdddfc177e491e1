package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"reflect"
	"strconv"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/source"
)

// Decode returns a message's value as JSON, by the Avro or JSON schema that it
// names, or else its topic's newest. It returns nil for a null value, and where
// there is no schema or one of plain text or bytes.
func Decode(m pulsar.Message) (decoded []byte, err error) {
	if m.IsNullValue() {
		return nil, nil
	}
	// The client's other schemas panic unless they are given their own Go type.
	defer func() {
		if recover() != nil {
			err = errors.New("its schema is neither Avro nor JSON")
		}
	}()
	var value any
	if err := m.GetSchemaValue(&value); errors.Is(err, source.ErrNoSchema) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	switch value.(type) {
	case *string, []byte:
		return nil, nil
	}
	// If the payload is the value's own JSON, it has the exact numbers and the order of fields.
	var out bytes.Buffer
	var asJSON any
	if json.Unmarshal(m.Payload(), &asJSON) == nil && reflect.DeepEqual(asJSON, value) {
		err = json.Compact(&out, m.Payload())
	} else {
		err = newEncoder(&out).Encode(representable(value))
	}
	return bytes.TrimSpace(out.Bytes()), err
}

// representable rewrites the Avro values that JSON has no good form for.
func representable(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for name, field := range v {
			v[name] = representable(field)
		}
	case []any:
		for i, item := range v {
			v[i] = representable(item)
		}
	case *big.Rat:
		digits, _ := v.FloatPrec()
		return json.Number(v.FloatString(digits))
	case float32:
		return finite(value, float64(v))
	case float64:
		return finite(value, v)
	}
	return value
}

func finite(value any, f float64) any {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return strconv.FormatFloat(f, 'g', -1, 64)
	}
	return value
}
