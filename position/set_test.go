package position_test

import (
	"encoding/json"
	"maps"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	_ "github.com/pulsarseek/pulsarseek/internal/testing/seeded"
	"github.com/pulsarseek/pulsarseek/position"
)

const orders = "persistent://public/default/orders"

func setOf(t *testing.T, topic, text string) position.Set {
	t.Helper()
	s, err := position.SetOf(topic, parse(t, text).MessageID())
	require.NoError(t, err)
	return s
}

func TestSetOfNamesThePartition(t *testing.T) {
	for _, c := range []struct{ topic, id, partition, want string }{
		{"orders", "1:2:0:0", orders, "1:2:0:0"},
		{"public/default/orders", "1:2:-1:0", orders, "1:2:0:0"},
		{orders, "1:2:3:0", orders + "-partition-3", "1:2:3:0"},
		{"orders-partition-1", "1:2:0:0", orders + "-partition-1", "1:2:1:0"},
		{"orders-partition-0", "1:2:5:0", orders + "-partition-0", "1:2:0:0"},
	} {
		assert.Equal(t, map[string]position.Position{c.partition: parse(t, c.want)}, maps.Collect(setOf(t, c.topic, c.id).All()))
	}
}

func TestSetOfTakesTheStartOfALedger(t *testing.T) {
	set, err := position.SetOf("orders", pulsar.NewMessageID(521, -1, -1, 0))
	require.NoError(t, err)
	assert.True(t, set.Covers(setOf(t, "orders", "520:99")))
	assert.False(t, set.Covers(setOf(t, "orders", "521:0")))
}

func TestSetOfRefusesWhatNamesNoMessage(t *testing.T) {
	for _, id := range []pulsar.MessageID{pulsar.EarliestMessageID(), pulsar.LatestMessageID(), pulsar.NewMessageID(-1, -1, -1, 0)} {
		_, err := position.SetOf("orders", id)
		assert.ErrorContains(t, err, "placeholder")
	}
	_, err := position.SetOf("orders", nil)
	assert.ErrorContains(t, err, "nil")
	_, err = position.SetOf("", pulsar.NewMessageID(1, 2, 0, 0))
	assert.ErrorContains(t, err, "topic name is empty")
}

func TestAPlainTopicIsItsPartitionZero(t *testing.T) {
	plain, zero := setOf(t, "orders", "1:2"), setOf(t, "orders-partition-0", "1:2")
	assert.True(t, plain.Covers(zero))
	assert.True(t, zero.Covers(plain))
	assert.Equal(t, 1, plain.Merge(zero).Len())

	p, ok := zero.Get("orders")
	assert.True(t, ok)
	assert.Equal(t, "1:2:0:-1", p.String())
	for _, name := range []string{"orders-partition-1", "other", ""} {
		_, ok = zero.Get(name)
		assert.False(t, ok, name)
	}
}

func TestCoversNeedsEveryPartitionAndTheWholeEntry(t *testing.T) {
	var empty position.Set
	a, b := setOf(t, "orders", "1:2:1:3"), setOf(t, "orders", "1:2:2:3")
	assert.True(t, empty.Covers(empty))
	assert.True(t, a.Covers(empty))
	assert.False(t, empty.Covers(a))
	assert.False(t, a.Covers(b))
	assert.True(t, a.Merge(b).Covers(b))
	assert.True(t, a.Covers(setOf(t, "orders", "1:2:1:2")))
	assert.False(t, a.Covers(setOf(t, "orders", "1:2:1:4")))
	assert.False(t, a.Covers(setOf(t, "orders", "1:2:1")))
	assert.True(t, setOf(t, "orders", "1:2:1").Covers(a))
}

func TestMergeTakesTheFurtherAndChangesNeither(t *testing.T) {
	a := setOf(t, "t-partition-10", "1:5").Merge(setOf(t, "t-partition-2", "2:1"))
	b := setOf(t, "t-partition-10", "1:4").Merge(setOf(t, "t-partition-2", "3:0"))
	before := a.String() + b.String()
	want := "{persistent://public/default/t-partition-2=3:0:2:-1, persistent://public/default/t-partition-10=1:5:10:-1}"
	assert.Equal(t, want, a.Merge(b).String())
	assert.Equal(t, want, b.Merge(a).String())
	assert.Equal(t, before, a.String()+b.String())
}

func golden() []mark.Progress {
	return []mark.Progress{{
		Partition: layout.Of(orders + "-partition-0"), Through: mark.NewID(12, 34, 0, 0).WithSlot(9, 10),
		Replay: mark.NewID(12, 30, mark.Whole, 0), NotBefore: 1772632900000, Published: 1772632800250,
		Index: 339, Indexed: true, Fingerprint: 0x0badcafe, Head: mark.NewID(13, 2, 0, 0).WithSlot(4, 5),
		WasEmpty: true, Created: 1767225600000, Sparse: true,
	}, {
		Partition: layout.Of(orders + "-partition-1"), Through: mark.NewID(15, 1, mark.Whole, 1).WithFirstChunk(14, 99), Indexed: true,
	}, {
		Partition: layout.Of(orders + "-partition-2"),
	}}
}

// Each file is what its version wrote. It must never change.
func TestEachVersionIsWrittenAndRead(t *testing.T) {
	second := golden()
	second[0].Snapshot = mark.NewID(second[0].Through.Ledger()+2, -1, mark.Whole, 0)
	third := slices.Clone(second)
	third[0].Producer, third[0].NextSequence = 0x00c0ffee, 340
	timed := slices.Clone(third)
	timed[0].NotBeforeThrough, timed[0].Disorder = mark.NewID(13, 1, mark.Whole, 0), 20_000
	timed[0].Started = true
	timed[0].Ahead = mark.NewAhead(
		mark.Reach{Cut: mark.Cut{Ledger: 12, Entry: 40, Slot: 3}, Before: 1772633000000},
		mark.Reach{Cut: mark.Cut{Ledger: 13, Entry: 0, Slot: mark.LastSlot}, Before: 1772632950000},
	)
	full := reflect.ValueOf(timed[0])
	for i := range full.NumField() {
		require.False(t, full.Field(i).IsZero(), "the format does not cover Progress.%s", full.Type().Field(i).Name)
	}
	for name, parts := range map[string][]mark.Progress{"set-v1.json": golden(), "set-v2.json": second, "set-v3.json": third, "set-v3-times.json": timed} {
		file, err := os.ReadFile("testdata/" + name)
		require.NoError(t, err)
		want := position.Set(mark.NewSet(parts...))

		written, err := json.Marshal(want)
		require.NoError(t, err)
		assert.JSONEq(t, string(file), string(written))
		var read position.Set
		require.NoError(t, json.Unmarshal(file, &read))
		assert.Equal(t, want, read)
	}
}

func drawID(t *rapid.T, label string) mark.ID {
	ledger, entry := rapid.Int64Range(1, math.MaxInt64-1).Draw(t, "ledger"), rapid.Int64Range(0, 1<<40).Draw(t, "entry")
	id := mark.NewID(ledger, entry, mark.Whole, rapid.Int32Range(-1, 300).Draw(t, "partition"))
	slot := rapid.Int32Range(0, 5).Draw(t, "slot")
	return rapid.SampledFrom([]mark.ID{
		{}, id, id.WithSlot(slot, 0), id.WithSlot(slot, 6), id.WithFirstChunk(ledger-1, 7), mark.NewID(ledger, -1, mark.Whole, 0),
	}).Draw(t, label)
}

func TestJSONKeepsAllThatASetHolds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var parts []mark.Progress
		for i := range rapid.Int32Range(0, 3).Draw(t, "partitions") {
			p := mark.Progress{
				Partition: layout.Of(`persistent://t/n/é"<x>`).Partition(i),
				Through:   drawID(t, "through"), Replay: drawID(t, "replay").FirstEntry(), Head: drawID(t, "head"),
				NotBefore: rapid.Int64().Draw(t, "notBefore"), Published: rapid.Int64().Draw(t, "published"),
				Created: rapid.Int64().Draw(t, "created"), Fingerprint: rapid.Uint32().Draw(t, "fingerprint"),
				Indexed: rapid.Bool().Draw(t, "indexed"), Sparse: rapid.Bool().Draw(t, "sparse"),
				WasEmpty: rapid.Bool().Draw(t, "wasEmpty"),
			}
			if p.Producer = rapid.Uint32().Draw(t, "producer"); p.Producer != 0 {
				p.NextSequence = rapid.Int64().Draw(t, "nextSequence")
			}
			if p.Indexed {
				p.Index = rapid.Uint64().Draw(t, "index")
			}
			parts = append(parts, p)
		}
		in := position.Set(mark.NewSet(parts...))
		data, err := json.Marshal(in)
		require.NoError(t, err)
		var out position.Set
		require.NoError(t, json.Unmarshal(data, &out))
		require.Equal(t, in, out)
	})
}

func onePartition(fields string) string {
	return `{"version":1,"partitions":[{"partition":"orders",` + fields + `}]}`
}

var damagedSets = map[string]string{
	`{"version":4,"partitions":{"new":"shape"}}`: "newer pulsarseek",
	`{}`:                                `no "version"`,
	`{"version":1}`:                     `no "partitions"`,
	`{"version":1,"partitions":[`:       "damaged",
	`[]`:                                "damaged",
	`{"version":1,"partitions":[]}x`:    "damaged",
	`{"version":1,"partitions":[null]}`: "topic name is empty",
	onePartition(`"index":3`):           `no "through"`,
	onePartition(`"through":"1:x"`):     "not a whole number",
	onePartition(`"through":"-1:-1"`):   "placeholder",
	onePartition(`"through":"1:2","replayFron":"1:1"`):                                 `unknown field "replayFron"`,
	onePartition(`"through":"1:2:0:5","batchSize":5`):                                  "not in a batch of 5",
	onePartition(`"through":"1:2","headBatchSize":1`):                                  "not in a batch of 1",
	onePartition(`"through":"1:2","published":"noon"`):                                 "RFC 3339",
	onePartition(`"through":"1:2","fingerprint":"abc"`):                                "hexadecimal",
	onePartition(`"through":"1:2","sequence":"00c0ffee"`):                              "a colon and a number",
	onePartition(`"through":"1:2","sequence":"00000000:1"`):                            "not all 0",
	onePartition(`"through":"1:2","readAhead":[{"through":"1:5"}]`):                    `lacks "through" or "publishedBefore"`,
	onePartition(`"through":"1:2","index":-1`):                                         "index",
	onePartition(`"through":"1:2"},{"partition":"orders-partition-0","through":"1:3"`): "twice",
}

func TestDamagedSetsAreRefusedAndChangeNothing(t *testing.T) {
	for text, want := range damagedSets {
		s := setOf(t, "kept", "1:1")
		assert.ErrorContains(t, s.UnmarshalJSON([]byte(text)), want, text)
		assert.Equal(t, setOf(t, "kept", "1:1"), s)
	}
}

func TestNoTruncatedSetIsAccepted(t *testing.T) {
	data, err := json.Marshal(position.Set(mark.NewSet(golden()...)))
	require.NoError(t, err)
	for n := range data {
		require.Error(t, new(position.Set).UnmarshalJSON(data[:n]))
	}
}

func TestAHandWrittenSetMayUseShortForms(t *testing.T) {
	var s position.Set
	require.NoError(t, json.Unmarshal([]byte(onePartition(`"through":"(1,2,0,-1)"`)), &s))
	assert.Equal(t, setOf(t, orders, "1:2"), s)
}

func FuzzSetJSON(f *testing.F) {
	for text := range damagedSets {
		f.Add(text)
	}
	file, err := os.ReadFile("testdata/set-v1.json")
	require.NoError(f, err)
	f.Add(strings.Join(strings.Fields(string(file)), ""))
	f.Fuzz(func(t *testing.T, text string) {
		var s, again position.Set
		if s.UnmarshalJSON([]byte(text)) != nil {
			return
		}
		data, err := json.Marshal(s)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(data, &again))
		require.Equal(t, s.String(), again.String())
		require.True(t, s.Covers(again) && again.Covers(s))
	})
}
