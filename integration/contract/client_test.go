package contract

import (
	"crypto/rand"
	"sync"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/pulsartest"
)

// These tests use nothing but the unmodified stock client.

// must fails the test on an error: must(f())(t).
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func fromStart(t *testing.T, client pulsar.Client, topic string) pulsar.Reader {
	t.Helper()
	return must(client.CreateReader(pulsar.ReaderOptions{Topic: topic, StartMessageID: pulsar.EarliestMessageID()}))(t)
}

func drain(t *testing.T, r pulsar.Reader) (numbers []int) {
	t.Helper()
	for ctx := testbroker.Context(t); r.HasNext(); {
		numbers = append(numbers, testbroker.Number(must(r.Next(ctx))(t)))
	}
	return numbers
}

func receive(t *testing.T, c pulsar.Consumer) pulsar.Message {
	t.Helper()
	return must(c.Receive(testbroker.Context(t)))(t)
}

func durably(topic string) pulsar.ConsumerOptions {
	return pulsar.ConsumerOptions{
		Topic: topic, SubscriptionName: "s", SubscriptionInitialPosition: pulsar.SubscriptionPositionEarliest, AckWithResponse: true,
	}
}

var encodings = map[string]pulsar.ProducerOptions{
	"unbatched": {DisableBatching: true},
	"batched":   {},
	"lz4":       {CompressionType: pulsar.LZ4},
	"zlib":      {CompressionType: pulsar.ZLib},
	"zstd":      {CompressionType: pulsar.ZSTD},
	"chunked":   {DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 10},
}

func TestMessagesArriveAsSent(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic, client := b.Topic(t), b.Client(t)
		r := fromStart(t, client, topic)
		for name, opts := range encodings {
			opts.Topic, opts.Name = topic, name
			sent := &pulsar.ProducerMessage{
				Key: "k", Payload: []byte(rand.Text()), Properties: map[string]string{"a": "b"}, EventTime: time.UnixMilli(12345),
			}
			id := must(must(client.CreateProducer(opts))(t).Send(testbroker.Context(t), sent))(t)
			m := must(r.Next(testbroker.Context(t)))(t)
			assert.Equal(t, sent, &pulsar.ProducerMessage{Key: m.Key(), Payload: m.Payload(), Properties: m.Properties(), EventTime: m.EventTime()})
			assert.Equal(t, name, m.ProducerName())
			assert.Equal(t, placeOf(id), placeOf(m.ID()), name)
			assert.Nil(t, m.Index())
		}
	})
}

func TestAReaderGetsEveryPartitionThroughASmallQueue(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic := b.PartitionedTopic(t, 3)
		b.Send(t, topic, testbroker.Messages{Count: 300, Batch: 7})
		r := must(b.Client(t).CreateReader(pulsar.ReaderOptions{Topic: topic, StartMessageID: pulsar.EarliestMessageID(), ReceiverQueueSize: 10}))(t)
		var got []int
		for range 300 {
			got = append(got, testbroker.Number(must(r.Next(testbroker.Context(t)))(t)))
		}
		assert.ElementsMatch(t, testbroker.Numbers(0, 300), got)
	})
}

func TestAConsumerSeeksByIDAndByTime(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic := b.Topic(t)
		ids := b.Send(t, topic, testbroker.Messages{Count: 5})
		between := testbroker.Instant()
		b.Send(t, topic, testbroker.Messages{First: 5, Count: 5, Batch: 2})
		c := must(b.Client(t).Subscribe(durably(topic)))(t)
		expectFrom := func(first int) {
			for n := first; n < 10; n++ {
				require.Equal(t, n, testbroker.Number(receive(t, c)))
			}
		}
		expectFrom(0)
		require.NoError(t, c.SeekByTime(between))
		expectFrom(5)
		require.NoError(t, c.Seek(ids[2]))
		expectFrom(3) // the client drops the message itself
	})
}

func TestAnExclusiveSubscriptionRemembersAcksAndAdmitsOne(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic, client := b.Topic(t), b.Client(t)
		b.Send(t, topic, testbroker.Messages{Count: 4})
		c := must(client.Subscribe(durably(topic)))(t)
		_, err := client.Subscribe(durably(topic))
		require.ErrorContains(t, err, "ConsumerBusy")

		receive(t, c)
		require.NoError(t, c.AckCumulative(receive(t, c)))
		receive(t, c)
		require.NoError(t, c.Ack(receive(t, c)))
		c.Close()

		b.Send(t, topic, testbroker.Messages{First: 4, Count: 1})
		c = must(client.Subscribe(durably(topic)))(t)
		assert.Equal(t, 2, testbroker.Number(receive(t, c)))
		assert.Equal(t, 4, testbroker.Number(receive(t, c)))

		require.NoError(t, c.Unsubscribe())
		c.Close()
		assert.Equal(t, 0, testbroker.Number(receive(t, must(client.Subscribe(durably(topic)))(t))))
	})
}

func TestANegativeAckBringsTheMessageAgain(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		opts := durably(b.Topic(t))
		opts.NackRedeliveryDelay = 30 * time.Millisecond
		b.Send(t, opts.Topic, testbroker.Messages{Count: 2})
		c := must(b.Client(t).Subscribe(opts))(t)
		require.NoError(t, c.Ack(receive(t, c)))
		c.Nack(receive(t, c))
		assert.Equal(t, 1, testbroker.Number(receive(t, c)))
	})
}

func TestAZeroQueueConsumerAcksWhatItNeverReceived(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic, at := ledgers(t, b, 2, 3)
		opts := durably(topic)
		opts.EnableZeroQueueConsumer = true
		c := must(b.Client(t).Subscribe(opts))(t)
		for _, through := range []place{at[3], at[0], at[4].plus(10)} { // the last two do nothing
			require.NoError(t, c.AckIDCumulative(pulsar.NewMessageID(through.ledger, through.entry, -1, 0)))
		}
		assert.Equal(t, at[4], placeOf(receive(t, c).ID()))
	})
}

// owners records which consumer each partition was last given to.
type owners struct {
	sync.Mutex
	active map[string]string
}

func (o *owners) BecameActive(c pulsar.Consumer, topic string, _ int32) {
	o.Lock()
	defer o.Unlock()
	o.active[topic] = c.Name()
}

func (o *owners) BecameInactive(c pulsar.Consumer, topic string, _ int32) {
	o.Lock()
	defer o.Unlock()
	if o.active[topic] == c.Name() {
		delete(o.active, topic)
	}
}

func TestFailoverDealsPartitionsByNameAndHandsThemOver(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic, o := b.PartitionedTopic(t, 3), &owners{active: map[string]string{}}
		join := func(name string) pulsar.Consumer {
			opts := durably(topic)
			opts.Type, opts.Name, opts.EventListener = pulsar.Failover, name, o
			return must(b.Client(t).Subscribe(opts))(t)
		}
		await := func(names ...string) {
			require.EventuallyWithT(t, func(c *assert.CollectT) {
				o.Lock()
				defer o.Unlock()
				for i, name := range names {
					assert.Equal(c, name, o.active[testbroker.Partition(topic, i)])
				}
			}, testbroker.Patience, 5*time.Millisecond)
		}
		second := join("b")
		await("b", "b", "b")
		first := join("a")
		await("a", "b", "a")

		b.Send(t, topic, testbroker.Messages{First: 1, Count: 1})
		assert.Equal(t, 1, testbroker.Number(receive(t, second)))
		second.Close()
		await("a", "a", "a")
		assert.Equal(t, 1, testbroker.Number(receive(t, first)), "it was never acknowledged")
	})
}

func TestAProducerGoesOnAfterAnUnloadAndKeepsItsName(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		opts, client := pulsar.ProducerOptions{Topic: b.Topic(t), Name: "only"}, b.Client(t)
		p := must(client.CreateProducer(opts))(t)
		must(p.Send(testbroker.Context(t), &pulsar.ProducerMessage{Payload: []byte("0")}))(t)
		b.Unload(t, opts.Topic)
		must(p.Send(testbroker.Context(t), &pulsar.ProducerMessage{Payload: []byte("1")}))(t)
		assert.Equal(t, []int{0, 1}, drain(t, fromStart(t, client, opts.Topic)))

		_, err := b.Client(t).CreateProducer(opts)
		assert.ErrorContains(t, err, "ProducerBusy")
	})
}

func TestTheEntryIndexCountsMessagesAndSurvivesTrimming(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, b *testbroker.Broker) {
		topic, at := ledgers(t, b, 2, 1)
		b.Send(t, topic, testbroker.Messages{Count: 3, Batch: 3})
		b.Trim(t, topic, at[0].stock())
		r := fromStart(t, b.Client(t), topic)
		for want := uint64(2); want < 6; want++ {
			assert.Equal(t, &want, must(r.Next(testbroker.Context(t)))(t).Index())
		}
	}
	t.Run("memory", func(t *testing.T) {
		test(t, scenario.InMemory(pulsartest.New(t, pulsartest.Options{EntryIndex: true})))
	})
	t.Run("real", func(t *testing.T) { test(t, &testbroker.Private(t, testbroker.Config{EntryIndex: true}).Broker) })
}
