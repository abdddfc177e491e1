package direct_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/wire"
	"github.com/pulsarseek/pulsarseek/reader"
)

// fields is all that a pulsar.Message shows.
func fields(m pulsar.Message) map[string]any {
	id := m.ID()
	return map[string]any{
		"topic": m.Topic(), "producer": m.ProducerName(), "properties": m.Properties(), "payload": m.Payload(),
		"null": m.IsNullValue(), "published": m.PublishTime(), "event time": m.EventTime(), "key": m.Key(),
		"ordering key": m.OrderingKey(), "redeliveries": m.RedeliveryCount(), "replicated": m.IsReplicated(),
		"replicated from": m.GetReplicatedFrom(), "schema version": m.SchemaVersion(),
		"encryption": m.GetEncryptionContext(), "index": m.Index(), "broker time": m.BrokerPublishTime(),
		"ledger": id.LedgerID(), "entry": id.EntryID(), "slot": id.BatchIdx(), "batch size": id.BatchSize(),
		"partition": id.PartitionIdx(),
	}
}

// requireEqualToStock reads a topic whole on the direct path, and only then
// compares, which shows too that messages are safe to keep.
func requireEqualToStock(t *testing.T, b *testbroker.Real, topic string, count int) []reader.Message {
	t.Helper()
	r := open(t, newClient(t, b.ClientOptions()), on(topic))
	got := drain(t, r)
	require.NoError(t, r.Close())
	require.Len(t, got, count)

	stock, err := b.Client(t).CreateReader(pulsar.ReaderOptions{Topic: topic, StartMessageID: pulsar.EarliestMessageID()})
	require.NoError(t, err)
	defer stock.Close()
	for i, m := range got {
		want, err := stock.Next(testbroker.Context(t))
		require.NoError(t, err)
		require.Equal(t, fields(want), fields(m), "message %d", i)
		require.Equal(t, fields(want), fields(m.Message), "message %d, below the reader", i)
	}
	return got
}

func TestMessagesOfAGoProducerEqualTheStockClients(t *testing.T) {
	t.Parallel()
	noise := make([]byte, 35_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for name, broker := range map[string]func(testing.TB) *testbroker.Real{"plain": testbroker.Shared, "broker metadata": equipped} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := broker(t)
			topic, client, count := b.Topic(t), b.Client(t), 0
			send := func(opts pulsar.ProducerOptions, messages ...pulsar.ProducerMessage) {
				opts.Topic, opts.BatchingMaxPublishDelay, opts.SendTimeout = topic, time.Hour, testbroker.Patience
				producer, err := client.CreateProducer(opts)
				require.NoError(t, err)
				defer producer.Close()
				for _, m := range messages {
					count++
					producer.SendAsync(t.Context(), &m, func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) { assert.NoError(t, err) })
				}
				require.NoError(t, producer.FlushWithCtx(t.Context()))
			}
			for _, compression := range []pulsar.CompressionType{pulsar.NoCompression, pulsar.LZ4, pulsar.ZLib, pulsar.ZSTD, pulsar.SNAPPY} {
				for _, unbatched := range []bool{true, false} {
					send(pulsar.ProducerOptions{CompressionType: compression, DisableBatching: unbatched},
						pulsar.ProducerMessage{Payload: []byte("plain")},
						pulsar.ProducerMessage{
							Payload: []byte(strings.Repeat("long ", 5000)), Key: "ké", OrderingKey: "order",
							EventTime: time.UnixMilli(1234567), Properties: map[string]string{"a": "1", "b": ""},
						},
						pulsar.ProducerMessage{Key: "null"})
				}
				send(pulsar.ProducerOptions{CompressionType: compression, DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 10_000},
					pulsar.ProducerMessage{Payload: noise, Key: "chunked", Properties: map[string]string{"a": "1"}})
			}
			raw, _ := newRawProducer(t, b, topic, nil)
			raw.store(wire.Metadata{ReplicatedFrom: []byte("elsewhere")}, []byte("replicated"))

			got := requireEqualToStock(t, b, topic, count+1)
			require.Equal(t, noise, got[count-1].Payload())
			require.Equal(t, "elsewhere", got[count].GetReplicatedFrom())
			require.Equal(t, name != "plain", got[0].Index() != nil && got[0].BrokerPublishTime() != nil)
		})
	}
}

func TestMessagesOfAJavaProducerEqualTheStockClients(t *testing.T) {
	t.Parallel()
	b := equipped(t)
	topic, orders := b.Topic(t), b.Topic(t)
	testbroker.Java(t, "testdata/Produce.java", b.URL, b.Token, topic, orders)
	requireEqualToStock(t, b, topic, 5*(2*5+1))

	requireEqualToStock(t, b, orders, 1)
	var value map[string]any
	require.NoError(t, next(t, open(t, newClient(t, b.ClientOptions()), on(orders))).GetSchemaValue(&value))
	require.Equal(t, map[string]any{"id": 7, "item": "tea"}, value)
}

type order struct {
	ID   int    `avro:"id" json:"id"`
	Item string `avro:"item" json:"item"`
}

const (
	orderV1 = `{"type":"record","name":"Order","fields":[{"name":"id","type":"int"}]}`
	orderV2 = `{"type":"record","name":"Order","fields":[{"name":"id","type":"int"},{"name":"item","type":"string","default":""}]}`
)

func TestEachMessageIsDecodedWithTheSchemaThatWroteIt(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	for name, schemas := range map[string][]pulsar.Schema{
		"avro": {pulsar.NewAvroSchema(orderV1, nil), pulsar.NewAvroSchema(orderV2, nil)},
		"json": {pulsar.NewJSONSchema(orderV1, nil), pulsar.NewJSONSchema(orderV2, nil)},
	} {
		topic, want := b.PartitionedTopic(t, 1), []order{{ID: 1}, {2, "tea"}}
		for i, schema := range schemas {
			producer, err := b.Client(t).CreateProducer(pulsar.ProducerOptions{Topic: topic, Schema: schema})
			require.NoError(t, err)
			_, err = producer.Send(t.Context(), &pulsar.ProducerMessage{Value: want[i]})
			require.NoError(t, err)
		}
		requireEqualToStock(t, b, topic, 2)
		for _, given := range []pulsar.Schema{nil, schemas[1]} {
			r := open(t, newClient(t, b.ClientOptions()), reader.Options{Topics: []string{topic}, Schema: given})
			got := make([]order, 2)
			require.NoError(t, next(t, r).GetSchemaValue(&got[0]))
			require.NoError(t, next(t, r).GetSchemaValue(&got[1]))
			require.Equal(t, want, got, name)
		}

		_, err := reader.Open(testbroker.Context(t), newClient(t, b.ClientOptions()),
			reader.Options{Topics: []string{topic}, Schema: pulsar.NewInt64Schema(nil)})
		require.ErrorIs(t, err, source.ErrRejected)
		require.ErrorContains(t, err, "use a schema that is compatible")
	}
}

func TestASchemaThatCannotBeParsedIsAnError(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := b.Topic(t)
	// Java's Avro allows any letter in a name, and Go's does not.
	raw, version := newRawProducer(t, b, topic, &wire.Schema{
		Type: int32(pulsar.JSON), Data: []byte(`{"type":"record","name":"Order","fields":[{"name":"größe","type":"int"}]}`),
	})
	raw.store(wire.Metadata{SchemaVersion: version}, []byte(`{"id":1}`))
	raw.plain(`{"id":2}`)

	got := drain(t, open(t, newClient(t, b.ClientOptions()), on(topic)))
	require.Equal(t, []string{`{"id":1}`, `{"id":2}`}, payloads(got))
	require.ErrorContains(t, got[0].GetSchemaValue(new(order)), "cannot use the message's schema")
	require.ErrorContains(t, got[1].GetSchemaValue(new(order)), "cannot use the message's schema")
}

func TestAMessageThatNamesNoSchemaHasTheTopicsIfThereIsOne(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic, client := b.Topic(t), newClient(t, b.ClientOptions())
	raw, _ := newRawProducer(t, b, topic, &wire.Schema{Type: int32(pulsar.JSON), Data: []byte(orderV1)})
	raw.plain(`{"id":1}`)
	var got order
	require.NoError(t, next(t, open(t, client, on(topic))).GetSchemaValue(&got))
	require.Equal(t, order{ID: 1}, got)
	require.ErrorIs(t, next(t, open(t, client, on(filledTopic(t, b)))).GetSchemaValue(&got), source.ErrNoSchema)
}

func TestAMessageThatNamesNoSchemaFollowsAChangeOfTheTopics(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := b.Topic(t)
	r := open(t, newClient(t, b.ClientOptions()), on(topic))
	for i, want := range []order{{ID: 1}, {2, "tea"}} {
		producer, err := b.Client(t).CreateProducer(pulsar.ProducerOptions{
			Topic: topic, DisableBatching: true, Schema: pulsar.NewAvroSchema([]string{orderV1, orderV2}[i], nil),
		})
		require.NoError(t, err)
		_, err = producer.Send(t.Context(), &pulsar.ProducerMessage{Value: want})
		require.NoError(t, err)
		producer.Close()
		var got order
		require.NoError(t, next(t, r).GetSchemaValue(&got))
		require.Equal(t, want, got)
	}
}
