package contract

import (
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

const (
	firstPrice  = `{"type":"record","name":"Price","fields":[{"name":"cents","type":"int"}]}`
	secondPrice = `{"type":"record","name":"Price","fields":[{"name":"cents","type":"int"},{"name":"unit","type":"string","default":""}]}`
)

type price struct {
	Cents int    `avro:"cents"`
	Unit  string `avro:"unit"`
}

func TestEachMessageNamesTheVersionOfItsSchema(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		ctx, client, topic := testbroker.Context(t), b.Client(t), b.PartitionedTopic(t, 1)
		first, second := pulsar.NewAvroSchema(firstPrice, nil), pulsar.NewAvroSchema(secondPrice, nil)
		producer := must(client.CreateProducer(pulsar.ProducerOptions{Topic: topic, Schema: first}))(t)
		defer producer.Close()
		for _, schema := range []pulsar.Schema{first, second, first} {
			must(producer.Send(ctx, &pulsar.ProducerMessage{Value: price{5, "kg"}, Schema: schema}))(t)
		}
		r := fromStart(t, client, topic)
		defer r.Close()
		for _, want := range []struct {
			version byte
			price
		}{{0, price{5, ""}}, {1, price{5, "kg"}}, {0, price{5, ""}}} {
			var got price
			m := must(r.Next(ctx))(t)
			assert.Equal(t, []byte{7: want.version}, m.SchemaVersion())
			require.NoError(t, m.GetSchemaValue(&got))
			assert.Equal(t, want.price, got)
		}

		s := dial(t, b)
		newest := ask[*wire.GetSchemaResponse](s, &wire.GetSchema{Topic: testbroker.Partition(topic, 0), RequestID: s.request()})
		assert.Equal(t, []byte{7: 1}, newest.Version)
		none := ask[*wire.GetSchemaResponse](s, &wire.GetSchema{Topic: b.Topic(t), RequestID: s.request()})
		assert.Equal(t, wire.Some(wire.TopicNotFound), none.Code)
	})
}

func TestASchemaOfAnotherTypeIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		client, topic, text := b.Client(t), b.Topic(t), pulsar.NewStringSchema(nil)
		consumer := durably(topic)
		consumer.Schema = pulsar.NewAvroSchema(firstPrice, nil)
		must(client.Subscribe(consumer))(t).Close() // which gives an unused topic its schema

		_, err := client.CreateProducer(pulsar.ProducerOptions{Topic: topic, Schema: text})
		assert.ErrorContains(t, err, "IncompatibleSchema")
		consumer.Schema = text
		_, err = client.Subscribe(consumer)
		assert.ErrorContains(t, err, "IncompatibleSchema")
		must(client.CreateProducer(pulsar.ProducerOptions{Topic: topic}))(t).Close()

		consumer.Topic = b.Topic(t)
		b.Put(t, consumer.Topic, "raw=bytes")
		_, err = client.Subscribe(consumer)
		assert.ErrorContains(t, err, "IncompatibleSchema")
	})
}
