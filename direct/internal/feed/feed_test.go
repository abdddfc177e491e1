package feed

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/pulsarseek/pulsarseek/internal/testing/seeded"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// The broker here reads as the real one does: as many entries as it has permits.
func TestWhatPermitsBringFitsTheRoom(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		slots := rapid.Int64Range(1, 1000).Draw(t, "slots")
		weight := slots * rapid.Int64Range(100, 5000).Draw(t, "weight of a message")
		room := rapid.Int64Range(0, nearWindow).Draw(t, "room")
		var p pace
		p.expect(weight, int32(slots))
		var sent int64
		for permits := p.permits(room); permits > 0; {
			entries := min(permits, burstEntries, max(burstBytes/weight, 1))
			permits, sent = permits-entries*slots, sent+entries*weight
		}
		require.LessOrEqual(t, sent, room)
		require.Equal(t, room >= weight, sent > 0)
	})
}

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
