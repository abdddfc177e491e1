package subscription_test

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/internal/testing/subtest"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/subscription"
)

// BenchmarkHoles has every other unbatched message acknowledged. Filling the topics takes minutes.
func BenchmarkHoles(b *testing.B) {
	for _, holes := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(holes), func(b *testing.B) {
			broker := testbroker.Shared(b)
			topic := withHoles(b, broker, holes)
			client, err := direct.NewClient(broker.ClientOptions())
			require.NoError(b, err)
			defer client.Close()
			open := func(b *testing.B, name string, countBytes int64) *subscription.Subscription {
				return subtest.Open(b, client, subscription.Options{Name: name, Topics: []string{topic}, Admin: broker.Admin, CountBytes: countBytes})
			}

			b.Run("FirstStatus", func(b *testing.B) {
				for b.Loop() {
					b.StopTimer()
					sub := open(b, subtest.Name, 0)
					b.StartTimer()
					require.EqualValues(b, holes, subtest.Status(b, sub)[0].Backlog.Entries)
				}
			})
			b.Run("PolledStatus", func(b *testing.B) {
				sub := open(b, subtest.Name, math.MaxInt64)
				_, err := sub.Status(b.Context())
				require.NoError(b, err)
				for b.Loop() {
					require.Equal(b, exactly(int64(holes), int64(holes)), subtest.Status(b, sub)[0].Backlog)
				}
			})
			b.Run("Backlog", func(b *testing.B) { benchmarkBacklog(b, open(b, subtest.Name, 0), holes) })
			b.Run("BacklogWithNoHole", func(b *testing.B) { benchmarkBacklog(b, open(b, "idle", 0), 2*holes) })
		})
	}
}

func withHoles(b *testing.B, broker *testbroker.Real, holes int) (topic string) {
	topic = broker.Topic(b)
	subtest.Consume(b, &broker.Broker, pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "idle"}).Close()
	consumer := subtest.Consume(b, &broker.Broker, pulsar.ConsumerOptions{Topic: topic, ReceiverQueueSize: 1, AckWithResponse: true})
	defer consumer.Close()
	const step = 100_000
	var acknowledged []pulsar.MessageID
	for first := 0; first < 2*holes; first += step {
		for pair := range slices.Chunk(broker.Send(b, topic, testbroker.Messages{First: first, Count: step}), 2) {
			acknowledged = append(acknowledged, pair[1])
		}
	}
	for ids := range slices.Chunk(acknowledged, step/2) {
		require.NoError(b, consumer.AckIDList(ids))
	}
	return topic
}

// benchmarkBacklog also reports what the loop keeps alive when it is halfway.
func benchmarkBacklog(b *testing.B, sub *subscription.Subscription, want int) {
	live := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	var kept float64
	before := live()
	for b.Loop() {
		count := 0
		for _, err := range sub.Backlog(b.Context()) {
			if count++; err != nil {
				b.Fatal(err)
			} else if count == want/2 {
				kept = live() - before
			}
		}
		require.Equal(b, want, count)
	}
	b.ReportMetric(kept, "live-MiB")
}
