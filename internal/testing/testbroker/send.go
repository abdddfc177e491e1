package testbroker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"
)

// Messages describes a run of numbered messages. Each payload is its number in
// decimal. On a partitioned topic, message n goes to partition n modulo their count.
type Messages struct {
	// First is the first number, and Count how many there are.
	First, Count int
	// Batch is the exact size of each partition's batches, but for its last one.
	// Zero sends them unbatched.
	Batch int
	// Size pads each payload with spaces to this many bytes.
	Size int
	// Key, if set, gives each message's key.
	Key func(n int) string
}

// Number returns the number of a message that Messages described, or else -1.
func Number(m pulsar.Message) int { return number(m.Payload()) }

func number(payload []byte) int {
	digits, _, _ := bytes.Cut(payload, []byte(" "))
	n, err := strconv.Atoi(string(digits))
	if err != nil {
		return -1
	}
	return n
}

// Numbers returns from, from+1 and so on, up to but not including to. With no
// numbers it is nil.
func Numbers(from, to int) []int {
	var numbers []int
	for n := from; n < to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

// Instant returns a time after the publish time of every message sent so far, and
// at or before that of every later one. Publish times are whole milliseconds.
func Instant() time.Time {
	instant := time.Now().Truncate(time.Millisecond).Add(time.Millisecond)
	for time.Now().Before(instant) {
		time.Sleep(time.Until(instant))
	}
	return instant
}

// Send stores messages through a client of its own, and returns their IDs in order.
func (b *Broker) Send(t testing.TB, topic string, m Messages) []pulsar.MessageID {
	t.Helper()
	client, err := pulsar.NewClient(b.ClientOptions())
	require.NoError(t, err)
	defer client.Close()
	ids, err := Send(Context(t), client, topic, m)
	require.NoError(t, err)
	return ids
}

// createProducer waits for a broker that has yet to find ZooKeeper again, which the client does not.
func createProducer(ctx context.Context, client pulsar.Client, opts pulsar.ProducerOptions) (producer pulsar.Producer, err error) {
	gaveUp := poll(ctx, func() error {
		if producer, err = client.CreateProducer(opts); err != nil && strings.Contains(err.Error(), "MetadataError") {
			return err
		}
		return nil
	})
	return producer, cmp.Or(gaveUp, err)
}

// Send stores messages through a new producer, and returns their IDs in order.
func Send(ctx context.Context, client pulsar.Client, topic string, m Messages) ([]pulsar.MessageID, error) {
	producer, err := createProducer(ctx, client, pulsar.ProducerOptions{
		Topic:                   topic,
		DisableBatching:         m.Batch == 0,
		BatchingMaxMessages:     uint(m.Batch),
		BatchingMaxSize:         4 << 20,
		BatchingMaxPublishDelay: time.Hour,
		MaxPendingMessages:      max(1000, 4*m.Batch),
		SendTimeout:             -1, // ctx bounds it, and leaves no timer goroutine behind
		MessageRouter: func(m *pulsar.ProducerMessage, topic pulsar.TopicMetadata) int {
			return number(m.Payload) % int(topic.NumPartitions())
		},
	})
	if err != nil {
		return nil, err
	}
	defer producer.Close()

	ids, errs := make([]pulsar.MessageID, m.Count), make([]error, m.Count)
	var sent sync.WaitGroup
	for i := range m.Count {
		payload := strconv.AppendInt(nil, int64(m.First+i), 10)
		payload = append(payload, bytes.Repeat([]byte(" "), max(0, m.Size-len(payload)))...)
		message := &pulsar.ProducerMessage{Payload: payload}
		if m.Key != nil {
			message.Key = m.Key(m.First + i)
		}
		sent.Add(1)
		producer.SendAsync(ctx, message, func(id pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
			ids[i], errs[i] = id, err
			sent.Done()
		})
	}
	if err := producer.FlushWithCtx(ctx); err != nil {
		return nil, err
	}
	sent.Wait()
	return ids, errors.Join(errs...)
}

// Put stores one unbatched message for each "key=value", and a deletion for each bare "key".
func (b *Broker) Put(t testing.TB, topic string, pairs ...string) (ids []pulsar.MessageID) {
	t.Helper()
	client, err := pulsar.NewClient(b.ClientOptions())
	require.NoError(t, err)
	defer client.Close()
	producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: topic, DisableBatching: true, SendTimeout: -1})
	require.NoError(t, err)
	defer producer.Close()
	ctx := Context(t)
	for _, pair := range pairs {
		key, value, hasValue := strings.Cut(pair, "=")
		m := &pulsar.ProducerMessage{Key: key}
		if hasValue {
			m.Payload = []byte(value)
		}
		id, err := producer.Send(ctx, m)
		require.NoError(t, err)
		ids = append(ids, id)
	}
	return ids
}
