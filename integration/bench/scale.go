package main

import (
	"context"
	"fmt"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/seek"
)

var scaleCosts = []string{"open, µs", "seek, µs", "CPU in an idle minute, µs", "heap and stacks, KiB"}

// partitions shows what a partition costs a reader of 200, and one of 2,000.
func (b *bench) partitions(ctx context.Context) error {
	if !b.cells.MatchString("partitions") {
		return nil
	}
	costs := map[string][][]float64{}
	for _, count := range []int{200, 2000} {
		progress(fmt.Sprint("partitions/", count))
		err := b.withTopic(ctx, count, func(topic string) error {
			_, err := testbroker.Send(ctx, b.sender, topic, testbroker.Messages{Count: count})
			for _, name := range []string{overStock, directPath} {
				if err == nil && b.readers.MatchString(name) {
					var each []float64
					each, err = b.costOfAPartition(ctx, name, topic, count)
					costs[name] = append(costs[name], each)
				}
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("%d partitions: %w", count, err)
		}
	}
	var rows [][]string
	for _, name := range []string{overStock, directPath} {
		for i := 0; i < len(scaleCosts) && costs[name] != nil; i++ {
			few, many := costs[name][0][i], costs[name][1][i]
			rows = append(rows, []string{name, scaleCosts[i], figure(few), figure(many), goal{1.5, false}.judge(many / few)})
		}
	}
	printTable("The cost of a partition", []string{"Path", "Cost", "Of 200", "Of 2,000", "Ratio, at most 1.5"}, rows)
	return nil
}

// costOfAPartition returns the scaleCosts. A start is timed until each partition has given its message.
func (b *bench) costOfAPartition(ctx context.Context, name, topic string, count int) ([]float64, error) {
	each := func(d time.Duration) float64 { return d.Seconds() * 1e6 / float64(count) }
	readOneEach := func(r goReader) error {
		var p pass
		return readAll(ctx, r, false, &p, func() bool { return p.messages < count })
	}
	var opens, seeks []float64
	for round := 1; ; round++ {
		base, began := liveMemory(), time.Now()
		r, err := b.open(ctx, name, topic)
		if err != nil {
			return nil, err
		}
		err = readOneEach(r)
		opens = append(opens, each(time.Since(began)))
		if began = time.Now(); err == nil {
			err = r.(*ourReader).r.Seek(ctx, seek.Earliest())
		}
		if err == nil {
			err = readOneEach(r)
		}
		if seeks = append(seeks, each(time.Since(began))); err != nil || round < min(b.rounds, 3) {
			if r.close(); err != nil {
				return nil, err
			}
			time.Sleep(time.Duration(count) * time.Millisecond) // while the broker closes the subscriptions
			continue
		}
		defer r.close()
		time.Sleep(time.Duration(count) * time.Millisecond)
		idle, cpu := time.Duration(b.scaled(60))*time.Second, cpuTime()
		time.Sleep(idle)
		inAMinute := each(cpuTime()-cpu) / idle.Minutes()
		return []float64{quantile(opens, 0.5), quantile(seeks, 0.5), inAMinute, float64(liveMemory()-base) / 1024 / float64(count)}, nil
	}
}
