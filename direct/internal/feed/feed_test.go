package feed

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/wire"
)

func TestOverheadsCoverTheStructs(t *testing.T) {
	require.LessOrEqual(t, int(reflect.TypeFor[entry]().Size()), entryOverhead)
	require.LessOrEqual(t, int(reflect.TypeFor[message]().Size()+reflect.TypeFor[any]().Size()), messageOverhead)
}

// Whatever is stored, it is an error or messages whose every field can be read.
func FuzzMessages(f *testing.F) {
	batch := wire.Slot{Key: []byte("key"), Properties: wire.Properties(map[string]string{"a": "1"})}.Append(nil, []byte("value"))
	for _, meta := range []wire.Metadata{{}, {BatchSize: wire.Some[int32](1)}, {BatchSize: wire.Some[int32](-1)}, {NullValue: true}} {
		entry := wire.Entry{Metadata: meta, Body: batch}
		f.Add(entry.Append(nil)[6:]) // with no checksum to stop the fuzzer
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		e := newEntry(&origin{}, &wire.Message{}, payload)
		if e.err != nil || e.UncompressedSize > 1<<20 {
			return
		}
		messages, _ := e.unpack()
		for _, m := range messages {
			if m != nil {
				_, _, _, _ = m.Key(), m.OrderingKey(), m.Properties(), m.EventTime()
				require.Equal(t, m.IsNullValue(), m.Payload() == nil)
				require.Less(t, int64(len(m.Payload())), max(e.weight, int64(e.UncompressedSize)+1))
			}
		}
	})
}
