package decode

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/apache/pulsar-client-go/pulsar"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/schemas"
)

const (
	day       = 24 * 60 * 60
	localTime = "15:04:05.999999999"
)

// primitives are the types of a fixed size.
var primitives = map[pulsar.SchemaType]struct {
	size   int
	toJSON func(data []byte) ([]byte, error)
}{
	pulsar.BOOLEAN: {1, func(b []byte) ([]byte, error) { return marshal(b[0] != 0) }},
	pulsar.INT8:    {1, integerJSON},
	pulsar.INT16:   {2, integerJSON},
	pulsar.INT32:   {4, integerJSON},
	pulsar.INT64:   {8, integerJSON},
	pulsar.FLOAT: {4, func(b []byte) ([]byte, error) {
		return marshal(representable(math.Float32frombits(binary.BigEndian.Uint32(b))))
	}},
	pulsar.DOUBLE: {8, func(b []byte) ([]byte, error) {
		return marshal(representable(math.Float64frombits(binary.BigEndian.Uint64(b))))
	}},
	schemas.Date:      {8, millisJSON},
	schemas.Time:      {8, millisJSON}, // java.sql.Time is an instant too
	schemas.Timestamp: {8, millisJSON},
	schemas.Instant:   {12, func(b []byte) ([]byte, error) { return timeJSON(integer(b[:8]), integer(b[8:]), time.RFC3339Nano) }},
	schemas.LocalDate: {8, func(b []byte) ([]byte, error) { return timeJSON(integer(b)*day, 0, time.DateOnly) }},
	schemas.LocalTime: {8, func(b []byte) ([]byte, error) { return timeJSON(0, integer(b), localTime) }},
	schemas.LocalDateTime: {16, func(b []byte) ([]byte, error) {
		return timeJSON(integer(b[:8])*day, integer(b[8:]), time.DateOnly+"T"+localTime)
	}},
}

func (d *Decoder) primitive(kind pulsar.SchemaType) codec {
	p := primitives[kind]
	return plain(func(payload []byte) ([]byte, error) {
		switch {
		case len(payload) != p.size:
			return nil, fmt.Errorf("it has %d bytes, and its schema, %s, has %d", len(payload), schemas.TypeName(kind), p.size)
		case kind != pulsar.INT16 && kind != pulsar.INT32 && kind != pulsar.INT64:
		case d.LittleEndian:
			payload = slices.Clone(payload)
			slices.Reverse(payload)
		default:
			d.remark("integers are read big-endian, as Java writes them; if the Go client wrote them, add --little-endian")
		}
		return p.toJSON(payload)
	})
}

// integer is signed and big-endian.
func integer(data []byte) int64 {
	n := int64(int8(data[0]))
	for _, b := range data[1:] {
		n = n<<8 | int64(b)
	}
	return n
}

func integerJSON(data []byte) ([]byte, error) { return marshal(integer(data)) }

func millisJSON(data []byte) ([]byte, error) {
	return marshal(time.UnixMilli(integer(data)).UTC().Format("2006-01-02T15:04:05.000Z"))
}

func timeJSON(seconds, nanos int64, layout string) ([]byte, error) {
	if nanos < 0 || nanos >= day*1e9 {
		return nil, errors.New("its time of day is out of range")
	}
	return marshal(time.Unix(seconds, nanos).UTC().Format(layout))
}

// text is the codec of a string in one of Java's character sets, or else in UTF-8.
func text(charset string) (codec, error) {
	from := encoding.Nop
	if charset != "" && charset != "UTF-8" {
		if from, _ = ianaindex.IANA.Encoding(charset); from == nil {
			return nil, fmt.Errorf("the character set %q is not known", charset)
		}
	}
	return func(_ pulsar.Message, payload []byte) (Value, error) {
		if payload == nil {
			return Value{}, nil
		}
		decoded, err := from.NewDecoder().Bytes(payload)
		if err != nil || !utf8.Valid(decoded) {
			return Value{}, errors.New("its schema is STRING, and it is not text")
		}
		encoded, err := marshal(string(decoded))
		return Value{JSON: encoded, Text: append([]byte{}, decoded...)}, err
	}, nil
}
