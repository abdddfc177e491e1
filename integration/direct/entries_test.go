package direct_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"strconv"
	"sync/atomic"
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

func requireUnreadable(t *testing.T, r *reader.Reader, at pulsar.MessageID, cause string) {
	t.Helper()
	_, err := r.Next(testbroker.Context(t))
	var unreadable *reader.UnreadableError
	require.ErrorAs(t, err, &unreadable)
	require.ErrorContains(t, err, cause)
	require.Zero(t, unreadable.Position.Compare(position.Of(at)), "%v is not %v", unreadable.Position, at)
	require.NoError(t, r.Skip(err))
}

func TestABadEntryIsAnErrorThatCanBeSteppedOver(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := b.Topic(t)
	raw, _ := newRawProducer(t, b, topic, nil)
	bomb, err := wire.Zstd.Compress(make([]byte, 8<<20))
	require.NoError(t, err)
	slot := wire.Slot{}.Append(nil, []byte("a message of a batch"))
	cases := []struct {
		cause string
		meta  wire.Metadata
		body  []byte
	}{
		{"message 1 of the batch", wire.Metadata{BatchSize: wire.Some[int32](2)}, slot},
		{"where 19 are left", wire.Metadata{BatchSize: wire.Some[int32](1)}, slot[:len(slot)-1]},
		{"a batch of 100000 messages", wire.Metadata{BatchSize: wire.Some[int32](100_000)}, slot},
		{"cannot decompress", wire.Metadata{Compression: wire.Zlib, UncompressedSize: 100}, []byte("not zlib")},
		{"cannot decompress", wire.Metadata{Compression: wire.Zstd, UncompressedSize: 100}, bomb},
		{"over the size limit of 268435456", wire.Metadata{Compression: wire.Zstd, UncompressedSize: 256<<20 + 1}, bomb},
		{"no Decryption option", wire.Metadata{Encryption: &wire.Encryption{Keys: []wire.EncryptionKey{{Name: []byte("k"), Value: []byte("v")}}}}, []byte("sealed")},
	}
	var ids []pulsar.MessageID
	for i, c := range cases {
		ids = append(ids, raw.store(c.meta, c.body))
		raw.plain(fmt.Sprint(i))
	}

	r := open(t, newClient(t, b.ClientOptions()), on(topic))
	for i, c := range cases {
		requireUnreadable(t, r, ids[i], c.cause)
		require.Equal(t, i, testbroker.Number(next(t, r)))
	}
	require.Empty(t, drain(t, r))
}

func TestAnEntryThatFailsItsChecksumIsAnError(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic, proxy := b.Topic(t), b.Proxy(t)
	ids := b.Send(t, topic, testbroker.Messages{Count: 300, Batch: 100})
	proxy.Filter(func(f testbroker.Frame) bool {
		if f.Command == testbroker.CommandMessage && bytes.HasSuffix(f.Bytes, []byte("199")) {
			f.Bytes[len(f.Bytes)-1]--
		}
		return true
	})
	r := open(t, newClient(t, proxy.ClientOptions()), on(topic))
	for n := range 100 {
		require.Equal(t, n, testbroker.Number(next(t, r)))
	}
	requireUnreadable(t, r, ids[100], "checksum")
	require.Equal(t, testbroker.Numbers(200, 300), numbers(drain(t, r)))
}

func TestTheTimeOfADamagedEntryIsNotBelieved(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := b.Topic(t)
	raw, _ := newRawProducer(t, b, topic, nil)
	began := time.Now().Add(-time.Hour)
	at := func(n int) time.Time { return began.Add(time.Duration(n) * time.Second) }
	varint := func(t time.Time) []byte { return binary.AppendUvarint(nil, uint64(t.UnixMilli())) }
	var ids []pulsar.MessageID
	for n := range 10 {
		ids = append(ids, raw.store(wire.Metadata{PublishTime: uint64(at(n).UnixMilli())}, []byte(strconv.Itoa(n))))
	}

	for _, c := range []struct {
		name    string
		damaged int
		becomes time.Time
	}{
		{"past the end of the range", 5, at(100)},
		{"before the range", 5, at(-100)},
		{"before the range, and first in it", 2, at(-100)},
	} {
		t.Run(c.name, func(t *testing.T) {
			proxy := b.Proxy(t)
			proxy.Filter(func(f testbroker.Frame) bool {
				if i := bytes.Index(f.Bytes, varint(at(c.damaged))); i >= 0 && f.Command == testbroker.CommandMessage {
					copy(f.Bytes[i:], varint(c.becomes))
				}
				return true
			})
			opts := on(topic)
			opts.From, opts.Until, opts.ClockSkew = seek.Time(at(2)), seek.Time(at(8)), time.Millisecond
			r := open(t, newClient(t, proxy.ClientOptions()), opts)
			for n := 2; n < 8; n++ {
				if n == c.damaged {
					requireUnreadable(t, r, ids[n], "checksum")
				} else {
					require.Equal(t, n, testbroker.Number(next(t, r)))
				}
			}
			require.Empty(t, drain(t, r))
		})
	}
}

func TestEmptyMessagesArriveAndAreNotNull(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := b.Topic(t)
	for _, compression := range []pulsar.CompressionType{pulsar.NoCompression, pulsar.LZ4, pulsar.ZLib, pulsar.ZSTD, pulsar.SNAPPY} {
		producer, err := b.Client(t).CreateProducer(pulsar.ProducerOptions{Topic: topic, DisableBatching: true, CompressionType: compression})
		require.NoError(t, err)
		_, err = producer.Send(t.Context(), &pulsar.ProducerMessage{Key: "gone", Payload: []byte{}})
		require.NoError(t, err)
	}
	got := drain(t, open(t, newClient(t, b.ClientOptions()), on(topic)))
	require.Len(t, got, 5)
	for _, m := range got {
		require.Equal(t, []byte{}, m.Payload())
		require.False(t, m.IsNullValue())
	}
}

// A keyless empty message looks just like a removed slot, but for the flag.
func TestRemovedSlotsAreKnownByTheirFlag(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := b.Topic(t)
	b.Send(t, topic, testbroker.Messages{Count: 6, Batch: 6, Key: func(n int) string { return fmt.Sprint(n / 3) }})
	b.Compact(t, topic)
	raw, _ := newRawProducer(t, b, topic, nil)
	raw.store(wire.Metadata{BatchSize: wire.Some[int32](2)}, wire.Slot{}.Append(wire.Slot{}.Append(nil, nil), []byte("end")))

	r := open(t, newClient(t, b.ClientOptions()), reader.Options{Topics: []string{topic}, ReadCompacted: true})
	require.Equal(t, []string{"2", "5", "", "end"}, payloads(drain(t, r)))
}

func TestATerminatedTopicEndsWithoutAReconnect(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	for _, compacted := range []bool{false, true} {
		topic, proxy := b.Topic(t), b.Proxy(t)
		raw, _ := newRawProducer(t, b, topic, nil)
		raw.store(wire.Metadata{Key: []byte("kept")}, []byte("0"))
		raw.store(wire.Metadata{Key: []byte("deleted")}, nil)
		b.Compact(t, topic)
		r := open(t, newClient(t, proxy.ClientOptions()), reader.Options{Topics: []string{topic}, ReadCompacted: compacted})
		require.Len(t, drain(t, r), map[bool]int{false: 2, true: 1}[compacted])
		b.Terminate(t, topic)
		_, err := r.Next(testbroker.Context(t))
		require.Equal(t, io.EOF, err)
		require.Equal(t, 1, proxy.Connections())
	}
}

func TestTimesAreFoundAmongCompactedEntriesWhoseLedgersAreGone(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := b.Topic(t)
	base := time.Now().Add(-time.Hour).Truncate(time.Second)
	var ids []pulsar.MessageID
	for ledger := range 3 {
		raw, _ := newRawProducer(t, b, topic, nil)
		for n := 6 * ledger; n < 6*ledger+6; n++ {
			at := base.Add(time.Duration(n) * time.Second)
			ids = append(ids, raw.store(wire.Metadata{Key: fmt.Append(nil, n/2), PublishTime: uint64(at.UnixMilli())}, fmt.Append(nil, n)))
		}
		b.RollLedger(t, topic)
	}
	b.Compact(t, topic) // the odd ones are left
	b.Trim(t, topic, ids[11])

	partition := sourceOf(t, newClient(t, b.ClientOptions()), source.Config{ReadCompacted: true}).Partition(layout.Of(topic))
	defer partition.Close()
	for _, n := range []int{0, 2, 5, 6, 9, 12, 15, 18} {
		passed, err := partition.FindTime(testbroker.Context(t), base.Add(time.Duration(n)*time.Second), nil)
		require.NoError(t, err)
		for i := 1; i < len(ids); i += 2 {
			require.Equal(t, i < n, mark.ID(position.Of(ids[i])).Compare(passed) <= 0, "message %d, with %v for time %d", i, passed, n)
		}
	}
}

// This broker searches by its own clock, which is hours from the producer's.
func TestTimesArePublishTimesOnABrokerThatStampsEntries(t *testing.T) {
	t.Parallel()
	b := equipped(t)
	for _, offset := range []time.Duration{-2 * time.Hour, 2 * time.Hour} {
		topic, base := b.Topic(t), time.Now().Add(offset).Truncate(time.Second)
		raw, _ := newRawProducer(t, b, topic, nil)
		for n := range 10 {
			raw.store(wire.Metadata{PublishTime: uint64(base.UnixMilli() + int64(n))}, fmt.Append(nil, n))
		}
		opts := reader.Options{Topics: []string{topic}, From: seek.Time(base.Add(6 * time.Millisecond))}
		require.Equal(t, testbroker.Numbers(6, 10), numbers(drain(t, open(t, newClient(t, b.ClientOptions()), opts))))
	}
}

// On a compacted topic whose ledgers are gone, a new cursor's mark-delete position
// is past entries that are still to come.
func TestSilenceIsNeverTakenForTheEnd(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic, proxy := b.Topic(t), b.Proxy(t)
	ids := b.Send(t, topic, testbroker.Messages{Count: 5, Key: strconv.Itoa})
	b.Compact(t, topic)
	b.RollLedger(t, topic)
	b.Trim(t, topic, ids[4])

	client := newClient(t, proxy.ClientOptions())
	for _, from := range []seek.Target{seek.Earliest(), seek.At(position.Of(ids[0])), seek.At(position.Of(ids[3]))} {
		proxy.Filter(nil)
		opts := reader.Options{Topics: []string{topic}, From: from, ReadCompacted: true, PollInterval: time.Hour}
		require.NotEmpty(t, drain(t, open(t, client, opts)))

		ctx, enough := context.WithCancel(testbroker.Context(t))
		var answers atomic.Int32
		proxy.Filter(func(f testbroker.Frame) bool {
			if f.Command == testbroker.CommandLastMessageIDResponse && answers.Add(1) == 6 {
				enough()
			}
			return f.Command != testbroker.CommandFlow
		})
		r, err := reader.Open(ctx, client, opts)
		if err == nil {
			_, err = r.HasNext(ctx)
			require.NoError(t, r.Close())
		}
		require.ErrorIs(t, err, context.Canceled, from)
	}
}
