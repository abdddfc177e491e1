package direct_test

import (
	"bytes"
	"net/http"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/wire"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

func TestReadingNeverCreatesATopic(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	namespace := b.Namespace(t)
	existing := b.TopicIn(t, namespace, 2)
	listed := func() (topics, partitioned []string) {
		b.REST(t, http.MethodGet, "persistent/"+namespace, nil, &topics)
		b.REST(t, http.MethodGet, "persistent/"+namespace+"/partitioned", nil, &partitioned)
		return topics, partitioned
	}
	// Behind this proxy the broker seems too old to be asked about a topic safely.
	old := b.Proxy(t)
	old.Filter(func(f testbroker.Frame) bool {
		if _, ok := decode(f.Bytes).(*wire.Connected); ok {
			f.Bytes[bytes.LastIndex(f.Bytes, []byte("\x28\x01"))+1] = 0 // feature 5
		}
		return true
	})
	for _, policy := range []map[string]any{
		{"allowAutoTopicCreation": true, "topicType": "non-partitioned"},
		{"allowAutoTopicCreation": true, "topicType": "partitioned", "defaultNumPartitions": 3},
		{"allowAutoTopicCreation": false},
	} {
		b.REST(t, http.MethodPost, "namespaces/"+namespace+"/autoTopicCreation", policy, nil)
		for _, opts := range []pulsar.ClientOptions{b.ClientOptions(), old.ClientOptions()} {
			for _, topic := range []string{namespace + "/mistyped", namespace + "/mistyped-partition-0", testbroker.Partition(existing, 2)} {
				require.ErrorIs(t, openError(t, opts, topic), reader.ErrNotFound, "%s under %v", topic, policy)
			}
			require.Empty(t, drain(t, open(t, newClient(t, opts), on(existing))))
		}
		_, err := sourceOf(t, newClient(t, b.ClientOptions()), source.Config{}).
			Partition(layout.Of("persistent://"+namespace+"/mistyped")).Open(testbroker.Context(t), source.StreamOptions{})
		require.ErrorIs(t, err, source.ErrNotFound)

		topics, partitioned := listed()
		for _, topic := range append(topics, partitioned...) {
			require.NotContains(t, topic, "mistyped", policy)
			require.NotContains(t, topic, "partition-2", policy)
		}
	}
	require.ErrorIs(t, openError(t, b.ClientOptions(), "public/no-such-namespace/orders"), reader.ErrNotFound)
	require.ErrorIs(t, openError(t, b.ClientOptions(), "no-such-tenant/default/orders"), reader.ErrNotFound)
}

func TestADeletedTopicIsNotCreatedAgain(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := filledTopic(t, b)
	r := requireFilled(t, b.ClientOptions(), topic)
	b.Delete(t, topic)
	_, err := r.Next(testbroker.Context(t))
	require.ErrorIs(t, err, reader.ErrNotFound)
	var topics []string
	b.REST(t, http.MethodGet, "persistent/public/default", nil, &topics)
	require.NotContains(t, topics, topic)
}

func TestAPartitionThatWasNeverMadeIsEmptyUntilItIsWritten(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := b.PartitionedTopic(t, 2)
	unmade := testbroker.Partition(topic, 1)
	b.REST(t, http.MethodDelete, unmade, nil, nil)

	client := newClient(t, b.ClientOptions())
	whole := open(t, client, reader.Options{Topics: []string{topic}, From: seek.Time(testbroker.Instant())})
	single := open(t, client, on(unmade))
	require.Empty(t, drain(t, whole))
	require.Empty(t, drain(t, single))
	var topics []string
	b.REST(t, http.MethodGet, "persistent/public/default", nil, &topics)
	require.NotContains(t, topics, unmade)

	b.Send(t, topic, testbroker.Messages{Count: 2})
	require.ElementsMatch(t, []int{0, 1}, numbers(drain(t, whole)))
	require.Equal(t, 1, testbroker.Number(next(t, single)))
}

func TestClosingTheClientEndsItsReaders(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic, client := filledTopic(t, b), newClient(t, b.ClientOptions())
	r := open(t, client, on(topic))
	require.Len(t, drain(t, r), 10)
	client.Close()
	_, err := r.Next(testbroker.Context(t))
	require.ErrorIs(t, err, reader.ErrClosed)
	_, err = reader.Open(testbroker.Context(t), client, on(topic))
	require.ErrorIs(t, err, reader.ErrClosed)
}

func TestAReaderLeavesNoCursorBehind(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := filledTopic(t, b)
	cursors := func(want int) func() bool {
		return func() bool {
			var stats struct{ Cursors map[string]struct{} }
			b.REST(t, http.MethodGet, topic+"/internalStats", nil, &stats)
			return len(stats.Cursors) == want
		}
	}
	r := requireFilled(t, b.ClientOptions(), topic)
	for range 200 {
		require.NoError(t, r.Seek(testbroker.Context(t), seek.Time(testbroker.Instant())))
	}
	eventually(t, cursors(1))
	require.NoError(t, r.Close())
	eventually(t, cursors(0))
}
