package testbroker_test

import (
	"sync"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
)

func TestMain(m *testing.M) { testbroker.Main(m) }

func stockReader(t *testing.T, client pulsar.Client, topic string, compacted bool) pulsar.Reader {
	t.Helper()
	r, err := client.CreateReader(pulsar.ReaderOptions{
		Topic: topic, StartMessageID: pulsar.EarliestMessageID(), ReadCompacted: compacted,
	})
	require.NoError(t, err)
	t.Cleanup(r.Close)
	return r
}

func take(t *testing.T, r pulsar.Reader, n int) (numbers []int) {
	t.Helper()
	for range n {
		m, err := r.Next(testbroker.Context(t))
		require.NoError(t, err)
		numbers = append(numbers, testbroker.Number(m))
	}
	return numbers
}

func TestBatchesHaveTheSizeAskedFor(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	for _, batch := range []int{0, 1, 7, 1000} {
		ids := b.Send(t, b.PartitionedTopic(t, 2), testbroker.Messages{Count: 2 * 3 * max(batch, 1), Batch: batch})
		for n, id := range ids {
			require.EqualValues(t, n%2, id.PartitionIdx())
			require.EqualValues(t, n/2/max(batch, 1), id.EntryID(), "batch %d, message %d", batch, n)
		}
	}
}

func TestTrimRemovesOnlyTheLedgersAskedFor(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := b.PartitionedTopic(t, 2)
	var ids []pulsar.MessageID
	for first := 0; first < 12; first += 4 {
		b.RollLedger(t, topic)
		ids = append(ids, b.Send(t, topic, testbroker.Messages{First: first, Count: 4})...)
	}
	trimmed, other := testbroker.Partition(topic, 0), testbroker.Partition(topic, 1)

	b.Trim(t, trimmed, ids[2])
	assert.Equal(t, []int{4, 6, 8, 10}, take(t, stockReader(t, b.Client(t), trimmed, false), 4))
	b.Trim(t, trimmed, ids[10])
	assert.Greater(t, b.Ledgers(t, trimmed)[0], ids[10].LedgerID())
	assert.Equal(t, []int{1, 3, 5, 7, 9, 11}, take(t, stockReader(t, b.Client(t), other, false), 6))
}

// The broker is slow to hand policies to partitions when many change at once.
func TestTrimsOfManyTopicsAtOnceLeaveTheOtherPartitionsWhole(t *testing.T) {
	t.Parallel()
	const topics, partitions = 8, 4
	b := testbroker.Shared(t)
	ctx := testbroker.Context(t)
	sent := map[string][]pulsar.MessageID{}
	for range topics {
		topic := b.PartitionedTopic(t, partitions)
		sent[topic] = b.Send(t, topic, testbroker.Messages{Count: partitions})
		b.RollLedger(t, topic)
	}

	var trimming sync.WaitGroup
	for topic, ids := range sent {
		trimming.Go(func() {
			assert.NoError(t, b.Controls.Trim(ctx, testbroker.Partition(topic, 0), ids[0].LedgerID()))
		})
	}
	trimming.Wait()
	for topic, ids := range sent {
		for i := 1; i < partitions; i++ {
			assert.Contains(t, b.Ledgers(t, testbroker.Partition(topic, i)), ids[i].LedgerID())
		}
	}
}

func TestCompactTerminateGrowAndDeleteTakeEffect(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	client := b.Client(t)
	topic := b.TopicIn(t, b.Namespace(t), 1)
	b.Send(t, topic, testbroker.Messages{Count: 5, Key: func(int) string { return "same" }})

	b.Compact(t, topic)
	r := stockReader(t, client, topic, true)
	assert.Equal(t, []int{4}, take(t, r, 1))
	r.Close()

	b.GrowTopic(t, topic, 2)
	partitions, err := client.TopicPartitions(topic)
	require.NoError(t, err)
	assert.Len(t, partitions, 2)

	b.Terminate(t, topic)
	_, err = testbroker.Send(testbroker.Context(t), client, partitions[0], testbroker.Messages{Count: 1})
	require.ErrorContains(t, err, "erminated")

	b.Delete(t, topic)
	assert.ErrorContains(t, b.Controls.Delete(testbroker.Context(t), topic), "404")
}
