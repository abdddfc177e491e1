package table

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
)

// A DecodeError is a message whose value Options.Decode refused, or panicked on.
type DecodeError struct {
	// Partition is the full name.
	Partition string
	// Position and Key are the message's.
	Position position.Position
	Key      string
	// Err is the cause.
	Err error
}

func (e *DecodeError) Error() string {
	return fmt.Sprintf("%s: the value of key %q at %s does not decode: %v; send the key again, or mend Decode", e.Partition, e.Key, e.Position, e.Err)
}

func (e *DecodeError) Unwrap() error { return e.Err }

func (t *Table[V]) decode(m reader.Message) (value V, err error) {
	defer func() {
		cause := recover()
		if cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return t.opts.Decode(m)
}

func defaultDecoder[V any]() func(reader.Message) (V, error) {
	decode, ok := any(decodeString).(func(reader.Message) (V, error))
	if ok {
		return decode
	}
	decode, ok = any(decodeBytes).(func(reader.Message) (V, error))
	if ok {
		return decode
	}
	kind := reflect.TypeFor[V]()
	if kind.Kind() == reflect.Pointer {
		// A protobuf schema wants the message itself, and not a pointer to that.
		return func(m reader.Message) (V, error) {
			value := reflect.New(kind.Elem()).Convert(kind).Interface().(V)
			return value, decodeInto(m, value)
		}
	}
	return func(m reader.Message) (value V, err error) {
		err = decodeInto(m, &value)
		return value, err
	}
}

func decodeString(m reader.Message) (string, error) { return string(m.Payload()), nil }

// decodeBytes copies, because a payload keeps its whole batch in memory.
func decodeBytes(m reader.Message) ([]byte, error) { return bytes.Clone(m.Payload()), nil }

func decodeInto(m reader.Message, into any) error {
	err := m.GetSchemaValue(into)
	if errors.Is(err, source.ErrNoSchema) {
		return json.Unmarshal(m.Payload(), into)
	}
	return err
}
