package table_test

import (
	"reflect"
	"runtime"
	"runtime/metrics"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/table"
)

func liveHeap() float64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return float64(sample[0].Value.Uint64()) / (1 << 20)
}

// measure gives the seconds that load takes, and the live heap in MiB at its peak and afterwards.
func measure(load func() (closeIt func())) (figures [3]float64) {
	runtime.GC()
	base, began, loaded := liveHeap(), time.Now(), make(chan func())
	go func() { loaded <- load() }()
	for {
		select {
		case <-time.After(5 * time.Millisecond):
			figures[1] = max(figures[1], liveHeap()-base)
		case closeIt := <-loaded:
			defer closeIt()
			figures[0] = time.Since(began).Seconds()
			runtime.GC()
			figures[2] = liveHeap() - base
			figures[1] = max(figures[1], figures[2])
			return figures
		}
	}
}

// BenchmarkLoad loads a compacted topic with a table and with the stock TableView in turn, and reports medians.
func BenchmarkLoad(b *testing.B) {
	const keys = 1_000_000
	broker := testbroker.Shared(b)
	topic := broker.Topic(b)
	broker.Send(b, topic, testbroker.Messages{Count: keys + keys/2, Batch: 100, Size: 100, Key: func(n int) string { return "key-" + strconv.Itoa(n%keys) }})
	broker.Compact(b, topic)
	client, err := direct.NewClient(broker.ClientOptions())
	require.NoError(b, err)
	defer client.Close()

	passes := map[string][][3]float64{}
	for b.Loop() {
		passes["table"] = append(passes["table"], measure(func() func() {
			t, err := table.Open(b.Context(), client, table.Options[string]{Topics: []string{topic}})
			require.NoError(b, err)
			require.Equal(b, keys, t.Len())
			return func() { _ = t.Close() }
		}))
		passes["stock"] = append(passes["stock"], measure(func() func() {
			view, err := client.CreateTableView(pulsar.TableViewOptions{Topic: topic, Schema: pulsar.NewBytesSchema(nil), SchemaValueType: reflect.TypeFor[[]byte]()})
			require.NoError(b, err)
			require.GreaterOrEqual(b, view.Size(), keys)
			return view.Close
		}))
	}
	for name, all := range passes {
		for i, unit := range []string{"s", "peak-MiB", "kept-MiB"} {
			slices.SortFunc(all, func(a, b [3]float64) int { return slices.Compare(a[i:], b[i:]) })
			b.ReportMetric(all[len(all)/2][i], name+"-"+unit)
		}
	}
}
