package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

const progressEvery = 250 * time.Millisecond

// showProgress keeps a line on standard error until stop is called. The number of
// messages in a range is not known ahead, so the percentage goes by publish time.
func (s *scan) showProgress(ctx context.Context) (stop func()) {
	if !s.console.terminal || s.console.quiet {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var (
		running sync.WaitGroup
		end     atomic.Int64 // Unix milliseconds, once known
	)
	running.Go(func() {
		ticker := time.NewTicker(progressEvery)
		defer ticker.Stop()
		for began, asked := time.Now(), false; ; asked = true {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			now := progress{seen: s.seen.Load(), elapsed: time.Since(began), first: s.firstPublished.Load(), end: end.Load()}
			if s.flags.count > 0 {
				now.counted = float64(s.taken.Load()) / float64(s.flags.count)
			}
			switch feed := s.feed.(type) {
			case *picker:
				now.counted, now.reached = max(now.counted, float64(now.seen)/float64(len(s.ids))), []int64{feed.published.Load()}
			case *reader.Reader:
				if !asked && !s.opts.Until.IsZero() { // not sooner, so that a short read costs nothing more
					running.Go(func() { end.Store(s.source.endTime(ctx, feed.Position().Partitions(), s.opts)) })
				}
				for _, partition := range feed.Status().Partitions {
					now.reached = append(now.reached, max(partition.AsOf.UnixMilli(), now.first))
				}
			}
			s.console.draw(now.String())
		}
	})
	return func() {
		cancel()
		running.Wait()
		s.console.above(func() {})
	}
}

// endTime is about when the last message of a range was published, or 0 if that is not known.
func (c *cluster) endTime(ctx context.Context, partitions []string, opts reader.Options) int64 {
	from := seek.Last(1)
	if id, isID := opts.Until.Position(); isID {
		from = seek.At(id)
	}
	times, _ := forEach(ctx, partitions, func(ctx context.Context, partition string) (int64, error) {
		m, ok, err := c.first(ctx, reader.Options{Topics: []string{partition}, From: from})
		if !ok {
			return 0, err
		}
		return m.PublishTime().UnixMilli(), nil
	})
	var end int64
	for _, t := range times {
		end = max(end, t)
	}
	at, isTime := opts.Until.Time()
	waitsForTime := !opts.UntilHead && at.After(time.Now())
	if isTime && (at.UnixMilli() < end || waitsForTime) {
		return at.UnixMilli()
	}
	return end
}

// progress is one moment of a read. Times are Unix milliseconds.
type progress struct {
	seen       int64
	elapsed    time.Duration
	first, end int64   // end is 0 if it is not known
	reached    []int64 // for each partition
	counted    float64 // the share of --count or --ids that is done
}

func (p progress) String() string {
	if p.seen == 0 || len(p.reached) == 0 {
		return "waiting for messages"
	}
	percent, share, slowest := "  ?%", 0.0, p.reached[0]
	for _, t := range p.reached {
		slowest = min(slowest, t)
		if p.end > p.first {
			share += min(float64(t-p.first)/float64(p.end-p.first), 1) / float64(len(p.reached))
		}
	}
	if p.end > p.first || p.counted > 0 {
		percent = fmt.Sprintf("%3d%%", min(int(100*max(share, p.counted)), 99))
	}
	return fmt.Sprintf("%s  at %s  %d messages  %.0f/s", percent,
		time.UnixMilli(slowest).Format("2006-01-02 15:04:05 MST"), p.seen, float64(p.seen)/p.elapsed.Seconds())
}
