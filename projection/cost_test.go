package projection_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/internal/testing/alloctest"
	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/pulsartest"
)

// wideView returns a view that is caught up on a topic with a message in each
// partition, and a WaitForID for a later one, which is processed and not saved.
func wideView(t testing.TB, partitions int) (v viewtest.View, wait func()) {
	broker := scenario.InMemory(pulsartest.New(t, pulsartest.Options{}))
	topic := broker.PartitionedTopic(t, partitions)
	broker.Send(t, topic, testbroker.Messages{Count: partitions})
	client, err := direct.NewClient(broker.ClientOptions())
	require.NoError(t, err)
	t.Cleanup(client.Close)
	v = viewtest.CatchUp(t, client, viewtest.Options(topic, new(viewtest.Tally).Handle))

	last := testbroker.Partition(topic, partitions-1)
	id, ctx := broker.Send(t, last, testbroker.Messages{Count: 1})[0], testbroker.Context(t)
	wait = func() {
		if err := v.WaitForID(ctx, last, id); err != nil {
			t.Fatal(err)
		}
	}
	wait()
	return v, wait
}

func TestWaitForIDAllocatesNoMoreOnManyPartitions(t *testing.T) {
	cost := func(partitions int) alloctest.Cost {
		v, wait := wideView(t, partitions)
		defer v.Stop(t)
		return alloctest.Of(wait)
	}
	alloctest.AssertFlat(t, cost(4), cost(512))
}

func BenchmarkWaitForID(b *testing.B) {
	for _, partitions := range []int{16, 512} {
		b.Run(strconv.Itoa(partitions), func(b *testing.B) {
			_, wait := wideView(b, partitions)
			b.ReportAllocs()
			for b.Loop() {
				wait()
			}
		})
	}
}
