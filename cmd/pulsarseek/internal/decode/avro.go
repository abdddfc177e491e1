package decode

import (
	"encoding/json"
	"errors"
	"io"
	"math"
	"math/big"
	"strconv"

	"github.com/hamba/avro/v2"
)

// avroLimits keep a wild length from taking all memory. The default for bytes is only 1 MiB.
var avroLimits = avro.Config{MaxByteSliceSize: 256 << 20, MaxSliceAllocSize: 16 << 20}.Freeze()

// Java names a nested class with a $, which Avro's rules do not allow.
func init() { avro.SkipNameValidation = true }

func avroCodec(definition string) (codec, error) {
	schema, err := avro.ParseWithCache(definition, "", &avro.SchemaCache{}) // versions share their names
	return plain(func(payload []byte) ([]byte, error) {
		// avro.Unmarshal would take a payload that is cut short, or too long, for whole.
		r := avro.NewReader(nil, 0, avro.WithReaderConfig(avroLimits)).Reset(payload)
		var value any
		if r.ReadVal(schema, &value); errors.Is(r.Error, io.EOF) || errors.Is(r.Error, io.ErrUnexpectedEOF) {
			return nil, errors.New("it ends before its Avro schema does")
		} else if r.Error != nil {
			return nil, r.Error
		}
		if r.Read(make([]byte, 1)); r.Error == nil {
			return nil, errors.New("it goes on after its Avro schema ends")
		}
		return marshal(representable(value))
	}), err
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
