package integration

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// BenchmarkTimeOrder reads the same messages from few and from many partitions,
// merged by time and taking turns. Each message is an entry, and the next by time
// is always in another partition.
func BenchmarkTimeOrder(b *testing.B) {
	const messages = 1 << 15
	for _, partitions := range []int{16, 512} {
		broker := pulsartest.New(b, pulsartest.Options{})
		require.NoError(b, broker.CreateTopic("orders", partitions))
		start := time.Now().Add(-time.Hour)
		for n := range messages {
			_, err := broker.Append(testbroker.Partition("orders", n%partitions), pulsartest.Entry{
				PublishTime: start.Add(time.Duration(n) * time.Millisecond), Messages: []pulsartest.Message{{Payload: []byte("placed")}},
			})
			require.NoError(b, err)
		}
		client, err := direct.NewClient(testbroker.QuietOptions(broker.URL()))
		require.NoError(b, err)
		b.Cleanup(client.Close)

		for _, order := range []string{"by-time", "in-turn"} {
			b.Run(fmt.Sprint(partitions, "/", order), func(b *testing.B) {
				r, err := reader.Open(b.Context(), client, reader.Options{Topics: []string{"orders"}, TimeOrder: order == "by-time", PollInterval: time.Hour})
				require.NoError(b, err)
				defer r.Close()
				for b.Loop() {
					b.StopTimer()
					require.NoError(b, r.Seek(b.Context(), seek.Earliest()))
					b.StartTimer()
					for range messages {
						if _, err := r.Next(b.Context()); err != nil {
							b.Fatal(err)
						}
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*messages), "ns/message")
			})
		}
	}
}
