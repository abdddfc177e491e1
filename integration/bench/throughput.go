package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// A cell is one shape of topic.
type cell struct {
	name                           string
	size, batch, partitions, count int
	// limit ends a pass this long after its first message, so that slow readers do not take all the time.
	limit time.Duration
	// stored has the broker read from its bookie. Other cells come from its cache.
	stored bool
	// roundTrip puts the relay in between, skewed has all the messages in one partition, and limited sets a dispatch rate.
	roundTrip       time.Duration
	skewed, limited bool
}

// readers leaves out the two that have no way through the relay, and are no peers under a limit.
func (c cell) readers() []string {
	if c.roundTrip > 0 || c.limited {
		return []string{stockLoop, stockNext, overStock, directPath}
	}
	return throughputReaders
}

const (
	// The goals are for these two cells.
	storedHeadline = "100B/batched/1/stored"
	cachedHeadline = "100B/batched/1"

	skewedHeadline  = "far/40ms/1of200"
	limitedHeadline = "limited/batched"

	// rateLimit is in messages a second.
	rateLimit = 1500
)

func cells() []cell {
	all := []cell{{name: storedHeadline, size: 100, batch: 100, partitions: 1, count: 2_000_000, limit: 2 * time.Second, stored: true}}
	for _, c := range []cell{
		{name: "100B/batched", size: 100, batch: 100, count: 2_000_000},
		{name: "100B/unbatched", size: 100, count: 100_000},
		{name: "1KB/batched", size: 1000, batch: 100, count: 320_000},
		{name: "1KB/unbatched", size: 1000, count: 100_000},
		{name: "100KB/batched", size: 100_000, batch: 10, count: 3200}, // 100 would be over the broker's limit
		{name: "100KB/unbatched", size: 100_000, count: 3200},
	} {
		for _, c.partitions = range []int{1, 16} {
			each := c
			each.name, each.limit = fmt.Sprint(c.name, "/", c.partitions), time.Second
			all = append(all, each)
		}
	}
	for _, c := range []cell{
		{name: "far/2ms/1", roundTrip: 2 * time.Millisecond, batch: 100, partitions: 1},
		{name: "far/40ms/1", roundTrip: 40 * time.Millisecond, batch: 100, partitions: 1},
		{name: "far/40ms/unbatched/1", roundTrip: 40 * time.Millisecond, partitions: 1, count: 200_000},
		{name: skewedHeadline, roundTrip: 40 * time.Millisecond, batch: 100, partitions: 200, skewed: true},
		{name: "far/100ms/1of256", roundTrip: 100 * time.Millisecond, batch: 100, partitions: 256, skewed: true},
	} {
		c.size, c.count, c.limit = 100, cmp.Or(c.count, 2_000_000), 2*time.Second
		all = append(all, c)
	}
	return append(all, cell{name: limitedHeadline, size: 100, batch: 10, partitions: 1, count: 100_000, limit: 10 * time.Second, limited: true})
}

// A pass is one reading of a cell, from opening the reader to its last message.
type pass struct {
	messages, bytes int
	elapsed, cpu    time.Duration
	allocations     uint64
}

// A result is the medians of a reader's passes.
type result struct {
	rate, slowest, fastest float64 // messages a second
	cpu, allocations       float64 // microseconds, and count, for each message
}

// results are by cell and then by reader.
type results map[string]map[string]result

var throughputReaders = []string{stockLoop, stockNext, overStock, directPath, directBatch, javaReader, bareSocket}

func (b *bench) throughput(ctx context.Context) (results, error) {
	all := results{}
	// The headlines come last, when both JVMs are at their warmest.
	for _, c := range slices.Backward(cells()) {
		if !b.cells.MatchString(c.name) || c.roundTrip > 0 && b.relay == nil {
			continue
		}
		progress(c.name)
		c.count = b.scaled(c.count)
		err := b.withTopic(ctx, c.partitions, func(topic string) (err error) {
			to := topic
			if c.skewed {
				to = testbroker.Partition(topic, 0)
			}
			if _, err = testbroker.Send(ctx, b.sender, to, testbroker.Messages{Count: c.count, Batch: c.batch, Size: c.size}); err != nil {
				return err
			}
			return b.withClients(c, func(b *bench) (err error) {
				all[c.name], err = b.measure(ctx, c, topic)
				return err
			})
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
	}
	printThroughput(all)
	return all, nil
}

// measure lets the readers take turns, so that a change in the machine's mood
// falls on all alike. Passes before round 0 only warm the broker and the JVM.
func (b *bench) measure(ctx context.Context, c cell, topic string) (map[string]result, error) {
	warmUps, rounds := 1, b.rounds
	if c.name == storedHeadline || c.name == cachedHeadline {
		warmUps, rounds = 2, 2*b.rounds+1
	}
	if c.roundTrip > 0 || c.limited {
		warmUps, rounds = 0, min(rounds, 3)
	}
	if !c.stored {
		whole, filled := c, topic
		if whole.limit = time.Hour; c.skewed {
			whole.partitions, filled = 1, testbroker.Partition(topic, 0)
		}
		if _, err := b.pass(ctx, bareSocket, whole, filled); err != nil {
			return nil, fmt.Errorf("filling the broker's cache: %w", err)
		}
	}
	if c.limited {
		if err := b.limitRate(ctx, topic); err != nil {
			return nil, err
		}
	}
	if b.profile != "" {
		file, err := os.Create(b.profile)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return nil, err
		}
		defer pprof.StopCPUProfile()
	}
	passes := map[string][]pass{}
	for round := -warmUps; round < rounds; round++ {
		for _, name := range c.readers() {
			if !b.readers.MatchString(name) || round < 0 && name != javaReader && name != bareSocket {
				continue
			}
			if c.stored || c.limited { // which also forgives the last reader's debt
				if err := b.emptyCache(ctx, topic); err != nil {
					return nil, err
				}
			}
			p, err := b.pass(ctx, name, c, topic)
			if err == nil && (p.messages == 0 || p.bytes != p.messages*c.size) {
				err = fmt.Errorf("read %d bytes in %d messages", p.bytes, p.messages)
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			if round >= 0 {
				passes[name] = append(passes[name], p)
			}
		}
	}
	medians := map[string]result{}
	for name, all := range passes {
		var rates, cpu, allocations []float64
		for _, p := range all {
			n := float64(p.messages)
			rates = append(rates, n/p.elapsed.Seconds())
			cpu, allocations = append(cpu, p.cpu.Seconds()*1e6/n), append(allocations, float64(p.allocations)/n)
		}
		medians[name] = result{quantile(rates, 0.5), slices.Min(rates), slices.Max(rates), quantile(cpu, 0.5), quantile(allocations, 0.5)}
	}
	return medians, nil
}

// emptyCache unloads a topic, and has the broker load it again.
func (b *bench) emptyCache(ctx context.Context, topic string) error {
	if err := b.broker.Controls.Unload(ctx, topic); err != nil {
		return err
	}
	_, err := reader.Resolve(ctx, b.direct, []string{topic}, seek.Latest())
	return err
}

func (b *bench) pass(ctx context.Context, name string, c cell, topic string) (p pass, err error) {
	// The broker is still busy with what the last reader left unread.
	time.Sleep(50 * time.Millisecond)
	runtime.GC()
	if name == javaReader {
		return b.java.read(topic, c)
	}
	var (
		before, after runtime.MemStats
		late          atomic.Bool
		alarm         *time.Timer
		finish        = func() {}
	)
	runtime.ReadMemStats(&before)
	began, cpu := time.Now(), cpuTime()
	more := func() bool {
		if p.messages > 0 && alarm == nil {
			alarm = time.AfterFunc(c.limit, func() { late.Store(true) })
		}
		return p.messages < c.count && !late.Load()
	}
	if name == bareSocket {
		err = readBare(ctx, b.broker.URL, topic, c.partitions, &p, more)
	} else {
		var r goReader
		if r, err = b.open(ctx, name, topic); err == nil {
			finish, err = r.close, readAll(ctx, r, name != stockNext && name != directBatch, &p, more)
		}
	}
	p.elapsed, p.cpu = time.Since(began), cpuTime()-cpu
	runtime.ReadMemStats(&after)
	p.allocations = after.Mallocs - before.Mallocs
	finish()
	return p, err
}

func readAll(ctx context.Context, r goReader, ask bool, p *pass, more func() bool) error {
	for more() {
		if ask {
			if has, err := r.hasNext(ctx); err != nil {
				return err
			} else if !has {
				return fmt.Errorf("HasNext is false after %d messages", p.messages)
			}
		}
		if batches, ok := r.(*batchReader); ok {
			if err := batches.readBatch(ctx, p); err != nil {
				return err
			}
			continue
		}
		size, err := r.next(ctx)
		if err != nil {
			return err
		}
		p.messages, p.bytes = p.messages+1, p.bytes+size
	}
	return nil
}
