package direct_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/wire"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// write stores a script such as "m A0 B0 A1": chunk 0 of message A, and so on, of
// three each. A word in lower case is a plain message, and "|" a new ledger.
func write(t *testing.T, b *testbroker.Real, topic, script string) map[string]pulsar.MessageID {
	t.Helper()
	ids := map[string]pulsar.MessageID{}
	raw, _ := newRawProducer(t, b, topic, nil)
	for word := range strings.FieldsSeq(script) {
		switch {
		case word == "|":
			b.RollLedger(t, topic)
			raw, _ = newRawProducer(t, b, topic, nil)
		case word[0] >= 'a':
			ids[word] = raw.plain(word)
		default:
			meta := wire.Metadata{UUID: []byte(word[:1]), Chunks: 3, ChunkedSize: 6, Chunk: wire.Some(int32(word[1] - '0'))}
			ids[word] = raw.store(meta, []byte(word))
		}
	}
	return ids
}

func TestChunkedMessagesAreWholeWhereverReadingBegins(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := b.Topic(t)
	const script = "first A0 B0 x y z | A1 B1 A2 mid | B2 end"
	ids := write(t, b, topic, script)
	client := newClient(t, b.ClientOptions())
	whole := map[string]string{"A2": "A0A1A2", "B2": "B0B1B2"}

	// With no room to keep chunks, they are read again at the end.
	for _, prefetch := range []int64{0, 1} {
		words := strings.Fields(strings.ReplaceAll(script, "|", ""))
		for i, from := range words {
			var want []string
			for _, word := range words[i:] {
				if word[0] >= 'a' {
					want = append(want, word)
				} else if whole[word] != "" {
					want = append(want, whole[word])
				}
			}
			r := open(t, client, reader.Options{Topics: []string{topic}, From: seek.At(position.Of(ids[from])), PrefetchBytes: prefetch})
			require.Equal(t, want, payloads(drain(t, r)), "from %s", from)
			require.NoError(t, r.Close())
		}
	}
}

func TestChunksThatAreRepeatedAbandonedOrGoneYieldNothingExtra(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := b.Topic(t)
	ids := write(t, b, topic, "G0 | G1 G2 A0 A1 A0 A1 A1 A2 A1 A2 H0 H2 end B0")
	b.Trim(t, topic, ids["G0"])
	require.Equal(t, []string{"A0A1A2", "end"}, payloads(drain(t, open(t, newClient(t, b.ClientOptions()), on(topic)))))
}

func TestAChunkedMessageOfTheWrongSizeIsAnError(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := b.Topic(t)
	raw, _ := newRawProducer(t, b, topic, nil)
	r := open(t, newClient(t, b.ClientOptions()), on(topic))
	for size, cause := range map[int32]string{3: "3 bytes stated", 5: "5 bytes stated", 256<<20 + 1: "over the size limit"} {
		var last pulsar.MessageID
		for chunk := range int32(2) {
			last = raw.store(wire.Metadata{UUID: fmt.Append(nil, size), Chunks: 2, ChunkedSize: size, Chunk: wire.Some(chunk)}, []byte("ab"))
		}
		requireUnreadable(t, r, last, cause)
	}
	require.Empty(t, drain(t, r))
}

func TestReplayIsTheFirstChunkOfTheOldestUnfinishedMessage(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := b.Topic(t)
	ids := write(t, b, topic, "first A0 B0 A1 A2 mid B1")
	raw, _ := newRawProducer(t, b, topic, nil)
	raw.store(wire.Metadata{PublishTime: uint64(time.Now().Add(2 * time.Hour).UnixMilli())}, []byte("much later"))
	last := write(t, b, topic, "B2")["B2"]

	var replays []int64
	var final source.Entry
	partition := sourceOf(t, newClient(t, b.ClientOptions()), source.Config{ChunkExpiry: time.Hour}).Partition(layout.Of(topic))
	require.NoError(t, source.Scan(testbroker.Context(t), partition, mark.ID{}, mark.ID(position.Of(last)), func(e source.Entry) bool {
		if final = e; e.Replay.IsZero() {
			replays = append(replays, -1)
		} else {
			replays = append(replays, e.Replay.Entry())
		}
		return true
	}))
	a, bee := ids["A0"].EntryID(), ids["B0"].EntryID()
	require.Equal(t, []int64{-1, a, a, a, bee, bee, bee, -1, -1}, replays)
	require.Equal(t, "B0B1B2", string(final.Messages[0].Payload()), "it had expired, and is whole all the same")
	require.Equal(t, bee, final.ID.FirstChunk().Entry())
}

func TestAChunkedMessageWhoseBeginningIsTrimmedMeanwhileIsReported(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	for _, expired := range []bool{false, true} {
		topic := b.Topic(t)
		first := write(t, b, topic, "A0 A1 |")["A0"]
		raw, _ := newRawProducer(t, b, topic, nil)
		later := wire.Metadata{}
		if expired {
			later.PublishTime = uint64(time.Now().Add(time.Hour).UnixMilli())
		}
		raw.store(later, []byte("mid"))

		// There is no room to keep the chunks.
		r := open(t, newClient(t, b.ClientOptions()), reader.Options{Topics: []string{topic}, PrefetchBytes: 1, StrictGaps: true})
		require.Equal(t, []string{"mid"}, payloads(drain(t, r)))
		b.Trim(t, topic, first)
		last := write(t, b, topic, "A2 end")["A2"]
		if expired {
			requireUnreadable(t, r, last, "first chunk is no longer stored")
		} else {
			_, err := r.Next(testbroker.Context(t))
			require.ErrorAs(t, err, new(*reader.LostError))
			require.NoError(t, r.Skip(err))
		}
		require.Equal(t, []string{"end"}, payloads(drain(t, r)))
	}
}
