package table_test

import (
	"context"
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
func measure(load func() (closeIt func())) [3]float64 {
	runtime.GC()
	runtime.GC() // the second empties the pools, which can hold the last pass
	base, began := liveHeap(), time.Now()
	loading, loaded := context.WithCancel(context.Background())
	defer loaded()
	peak := make(chan float64, 1)
	go func() {
		var most float64
		for ; loading.Err() == nil; time.Sleep(5 * time.Millisecond) {
			most = max(most, liveHeap()-base)
		}
		peak <- most
	}()
	defer load()()
	seconds := time.Since(began).Seconds()
	loaded()
	runtime.GC()
	kept := liveHeap() - base
	return [3]float64{seconds, max(<-peak, kept), kept}
}

// BenchmarkLoad loads a compacted topic with a table and with the stock TableView in turn, and reports medians.
func BenchmarkLoad(b *testing.B) {
	const keys = 1_000_000
	broker := testbroker.Shared(b)
	topic := broker.Topic(b)
	schema := pulsar.NewStringSchema(nil) // the stock view needs one
	producer, err := broker.Client(b).CreateProducer(pulsar.ProducerOptions{Topic: topic, Schema: schema})
	require.NoError(b, err)
	producer.Close()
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
			view, err := client.CreateTableView(pulsar.TableViewOptions{Topic: topic, Schema: schema, SchemaValueType: reflect.TypeFor[*string]()})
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
