package main

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
)

// memory shows the prefetch bound: the most that the direct path holds, with
// default options, when its caller keeps pausing.
func (b *bench) memory(ctx context.Context) error {
	var rows [][]string
	for _, c := range []cell{
		{name: "memory/100B/1", size: 100, batch: 100, partitions: 1, count: 1_500_000},
		{name: "memory/100B/256", size: 100, batch: 100, partitions: 256, count: 1_536_000},
		{name: "memory/4MB/1", size: 4_000_000, partitions: 1, count: 64},
		{name: "memory/4MB/256", size: 4_000_000, partitions: 256, count: 512},
	} {
		if !b.cells.MatchString(c.name) || !b.readers.MatchString(directPath) {
			continue
		}
		progress(c.name)
		c.count = b.scaled(c.count)
		err := b.withTopic(ctx, c.partitions, func(topic string) error {
			if _, err := testbroker.Send(ctx, b.sender, topic, testbroker.Messages{Count: c.count, Batch: c.batch, Size: c.size}); err != nil {
				return err
			}
			peak, reading, err := b.peakHeap(ctx, c, topic)
			rows = append(rows, []string{c.name, fmt.Sprintf("%.0f MiB", float64(c.count*c.size)/(1<<20)), fmt.Sprintf("%.0f MiB", float64(peak)/(1<<20)),
				figure(reading.Seconds())})
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	printTable("Memory of the direct path, with the default limit of 64 MiB", []string{"Cell", "In the topic", "Peak live heap", "Seconds in HasNext and Next"}, rows)
	return nil
}

func (b *bench) peakHeap(ctx context.Context, c cell, topic string) (peak int64, reading time.Duration, err error) {
	const pauses = 16
	base := liveHeap()
	r, err := b.open(ctx, directPath, topic)
	if err != nil {
		return 0, 0, err
	}
	defer r.close()
	var p pass
	for pause := 1; pause <= pauses && err == nil; pause++ {
		peak = max(peak, liveHeap()-base)
		began := time.Now()
		err = readAll(ctx, r, true, &p, func() bool { return p.messages < c.count*pause/pauses })
		reading += time.Since(began)
	}
	return peak, reading, err
}

func liveMemory() int64 {
	heap := liveHeap()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return heap + int64(stats.StackInuse)
}

// liveHeap gives prefetch time to fill. The second collection empties the producer's pools.
func liveHeap() int64 {
	time.Sleep(150 * time.Millisecond)
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
