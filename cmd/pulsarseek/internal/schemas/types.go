package schemas

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/pulsar-client-go/pulsar"
)

// These are the types for which the Go client has no name.
const (
	Date          pulsar.SchemaType = 12
	Time          pulsar.SchemaType = 13
	Timestamp     pulsar.SchemaType = 14
	Instant       pulsar.SchemaType = 16
	LocalDate     pulsar.SchemaType = 17
	LocalTime     pulsar.SchemaType = 18
	LocalDateTime pulsar.SchemaType = 19
)

// typeNames are Java's, by their numbers in the protocol.
var typeNames = []string{
	"NONE", "STRING", "JSON", "PROTOBUF", "AVRO", "BOOLEAN", "INT8", "INT16", "INT32", "INT64", "FLOAT", "DOUBLE",
	"DATE", "TIME", "TIMESTAMP", "KEY_VALUE", "INSTANT", "LOCAL_DATE", "LOCAL_TIME", "LOCAL_DATE_TIME", "PROTOBUF_NATIVE",
	"AUTO_CONSUME", "EXTERNAL",
}

// TypeName is what pulsar-admin calls a type.
func TypeName(kind pulsar.SchemaType) string {
	if kind < 0 || int(kind) >= len(typeNames) {
		return fmt.Sprint("number ", int(kind))
	}
	return typeNames[kind]
}

// TypeNamed is the reverse of TypeName.
func TypeNamed(name string) (pulsar.SchemaType, error) {
	if name == "" || name == "BYTES" {
		return pulsar.NONE, nil
	}
	if at := slices.Index(typeNames, name); at >= 0 {
		return pulsar.SchemaType(at), nil
	}
	return 0, fmt.Errorf("the schema type %q is not known", name)
}

// SplitPair takes apart a key and a value that each follow their length, as a
// key-value schema and its inline payloads do. A null part is nil.
func SplitPair(data []byte) (pair [2][]byte, err error) {
	errNoPair := errors.New("it is not a key and a value, each after its length")
	for i := range pair {
		if len(data) < 4 {
			return pair, errNoPair
		}
		size := int(int32(binary.BigEndian.Uint32(data)))
		if data = data[4:]; size < -1 || size > len(data) {
			return pair, errNoPair
		} else if size >= 0 {
			pair[i], data = data[:size], data[size:]
		}
	}
	if len(data) > 0 {
		return pair, errNoPair
	}
	return pair, nil
}
