package direct_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/reader"
)

const (
	unevenPartitions = 12
	unevenLimit      = 512 << 10
	unevenEach       = 200 + 6 + 2 + 4
)

// unevenTopic has small messages, which earn many permits, and then ones that are
// far over a partition's share: plain, chunked, and small until decompressed.
func unevenTopic(t *testing.T, b *testbroker.Real) string {
	topic, n := b.PartitionedTopic(t, unevenPartitions), 200*unevenPartitions
	b.Send(t, topic, testbroker.Messages{Count: n, Batch: 50})
	b.Send(t, topic, testbroker.Messages{First: n, Count: 6 * unevenPartitions, Size: 100 << 10})
	n += 6 * unevenPartitions
	client := b.Client(t)
	for _, c := range []struct {
		each int
		opts pulsar.ProducerOptions
	}{
		{2, pulsar.ProducerOptions{EnableChunking: true, ChunkMaxMessageSize: 30 << 10}},
		{4, pulsar.ProducerOptions{CompressionType: pulsar.LZ4}},
	} {
		c.opts.Topic, c.opts.DisableBatching, c.opts.SendTimeout = topic, true, testbroker.Patience
		c.opts.MessageRouter = func(*pulsar.ProducerMessage, pulsar.TopicMetadata) int { return n % unevenPartitions }
		producer, err := client.CreateProducer(c.opts)
		require.NoError(t, err)
		for end := n + c.each*unevenPartitions; n < end; n++ {
			_, err := producer.Send(t.Context(), &pulsar.ProducerMessage{Payload: fmt.Appendf(nil, "%-100000d", n)})
			require.NoError(t, err)
		}
		producer.Close()
	}
	return topic
}

func TestPrefetchStaysWithinItsBudgetAndLosesNothing(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic, client := unevenTopic(t, b), newClient(t, b.ClientOptions())

	for _, opts := range []reader.Options{{PrefetchBytes: unevenLimit}, {PrefetchBytes: unevenLimit, TimeOrder: true}, {PrefetchBytes: 1 << 16}} {
		opts.Topics = []string{topic}
		r := open(t, client, opts)
		got := make([]int, unevenPartitions)
		for _, n := range numbers(drain(t, r)) {
			require.Equal(t, got[n%unevenPartitions], n/unevenPartitions, "message %d", n)
			got[n%unevenPartitions]++
		}
		require.Equal(t, slices.Repeat([]int{unevenEach}, unevenPartitions), got)
		require.NoError(t, r.Close())
	}

	// Below the reader, every stream takes all that it is given and is slow to
	// let go. Odd ones stop early, with entries in hand.
	var (
		budget  = source.NewBudget(unevenLimit, false)
		src     = sourceOf(t, client, source.Config{})
		held    atomic.Int64
		streams sync.WaitGroup
	)
	budget.SetPartitions(unevenPartitions)
	for i := range unevenPartitions {
		stream, err := src.Partition(layout.Of(testbroker.Partition(topic, i))).Open(testbroker.Context(t), source.StreamOptions{Budget: budget})
		require.NoError(t, err)
		streams.Go(func() {
			defer stream.Close()
			for left := unevenEach - i%2*i; left > 0; {
				run, err := stream.Read(testbroker.Context(t))
				if !assert.NoError(t, err) {
					return
				}
				var weight int64
				for _, e := range run.Entries {
					for _, m := range e.Messages {
						weight, left = weight+int64(len(m.Payload())), left-1
					}
				}
				assert.LessOrEqual(t, held.Add(weight), int64(unevenLimit))
				streams.Go(func() {
					time.Sleep(rand.N(20 * time.Millisecond))
					if held.Add(-weight); run.Release != nil {
						run.Release()
					}
				})
			}
		})
	}
	streams.Wait()
	for _, pool := range []source.Pool{budget.Own, budget.Common, budget.Chunks} {
		require.True(t, pool.TryAcquire(pool.Size), "closed streams have kept some of the budget")
	}
}
