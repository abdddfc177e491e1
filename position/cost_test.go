package position_test

import (
	"strconv"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/alloctest"
	"github.com/pulsarseek/pulsarseek/position"
)

// wideSet has a position in each partition of one topic.
func wideSet(t testing.TB, partitions int) (all position.Set) {
	for i := range partitions {
		one, err := position.SetOf("orders", pulsar.NewMessageID(7, int64(i), -1, int32(i)))
		require.NoError(t, err)
		all = all.Merge(one)
	}
	return all
}

func countAll(s position.Set) (n int) {
	for range s.All() {
		n++
	}
	return n
}

func TestAllAllocatesNoMoreOnManyPartitions(t *testing.T) {
	cost := func(partitions int) alloctest.Cost {
		s := wideSet(t, partitions)
		require.Equal(t, partitions, countAll(s))
		return alloctest.Of(func() { countAll(s) })
	}
	alloctest.AssertFlat(t, cost(4), cost(512))
}

func BenchmarkSetAll(b *testing.B) {
	for _, partitions := range []int{16, 512} {
		b.Run(strconv.Itoa(partitions), func(b *testing.B) {
			s := wideSet(b, partitions)
			b.ReportAllocs()
			for b.Loop() {
				countAll(s)
			}
		})
	}
}
