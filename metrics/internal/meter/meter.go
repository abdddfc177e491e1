package meter

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/subscription"
)

// A Meter measures one reader or view. The zero value works, and is safe for concurrent use.
type Meter struct {
	Table      atomic.Pointer[Table]
	Reader     atomic.Pointer[reader.Reader]
	Projection atomic.Pointer[projection.Projection]

	Subscription atomic.Pointer[subscription.Subscription]

	// The counters of hooks that nobody asked for are left out, not shown as zero.
	countsReader, countsProjection atomic.Bool

	partitions               sync.Map // name to *partitionCounts
	seeks, saves             results
	handled, failures, skips atomic.Int64
}

type partitionCounts struct {
	messages, payload, reconnects, lostGaps, unknownGaps atomic.Int64
	// missed is when the status was first found to lack the partition, or nil.
	missed atomic.Pointer[time.Time]
}

// keepGone is how long the counters of a deleted topic stay, so that each scraper sees its last gap.
const keepGone = time.Hour

type results struct{ ok, failed atomic.Int64 }

func (r *results) note(err error) {
	if err == nil {
		r.ok.Add(1)
	} else {
		r.failed.Add(1)
	}
}

func (r *results) collect(metric *Metric, emit Emit) {
	emit(metric, float64(r.ok.Load()), "ok")
	emit(metric, float64(r.failed.Load()), "failed")
}

func (m *Meter) of(partition string) *partitionCounts {
	counts, ok := m.partitions.Load(partition)
	if !ok {
		counts, _ = m.partitions.LoadOrStore(partition, new(partitionCounts))
	}
	return counts.(*partitionCounts)
}

// ReaderHooks feed the reader's counters.
func (m *Meter) ReaderHooks() reader.Hooks {
	m.countsReader.Store(true)
	return reader.Hooks{
		Delivered: func(partition string, bytes int) {
			counts := m.of(partition)
			counts.messages.Add(1)
			counts.payload.Add(int64(bytes))
		},
		Reconnecting: func(partition string, _ error) { m.of(partition).reconnects.Add(1) },
		Seeked:       m.seeks.note,
		Gap: func(gap reader.Gap) {
			if gap.Lost {
				m.of(gap.Partition).lostGaps.Add(1)
			} else {
				m.of(gap.Partition).unknownGaps.Add(1)
			}
		},
	}
}

// ProjectionHooks feed the projection's counters.
func (m *Meter) ProjectionHooks() projection.Hooks {
	m.countsProjection.Store(true)
	return projection.Hooks{
		Handled: func(messages int) { m.handled.Add(int64(messages)) },
		Failed:  func(error) { m.failures.Add(1) },
		Skipped: func(error) { m.skips.Add(1) },
		Saved:   m.saves.note,
	}
}

// Emit takes one reading, with the values of the metric's Labels.
type Emit func(metric *Metric, value float64, labels ...string)

// Collect emits all that is known without asking the broker. That leaves out the subscription.
func (m *Meter) Collect(emit Emit) {
	p, t, r := m.Projection.Load(), m.Table.Load(), m.Reader.Load()
	switch {
	case p != nil:
		m.keepOnly(collectProjection(p.Status(), emit))
	case t != nil:
		m.keepOnly(collectTable(*t, emit))
	case r != nil:
		m.keepOnly(collectReader(r.Status(), emit))
	}
	for key, value := range m.partitions.Range {
		partition, counts := key.(string), value.(*partitionCounts)
		emit(messages, float64(counts.messages.Load()), partition)
		emit(payload, float64(counts.payload.Load()), partition)
		emit(reconnects, float64(counts.reconnects.Load()), partition)
		emit(gaps, float64(counts.lostGaps.Load()), partition, "lost")
		emit(gaps, float64(counts.unknownGaps.Load()), partition, "unknown")
	}
	if m.countsReader.Load() {
		m.seeks.collect(seeks, emit)
	}
	if m.countsProjection.Load() {
		emit(handled, float64(m.handled.Load()))
		emit(failures, float64(m.failures.Load()))
		emit(skips, float64(m.skips.Load()))
		m.saves.collect(saves, emit)
	}
}

// keepOnly forgets the other partitions, in time.
func (m *Meter) keepOnly(listed map[string]bool) {
	now := time.Now()
	for partition, value := range m.partitions.Range {
		missed := &value.(*partitionCounts).missed
		since := missed.Load()
		switch {
		case listed[partition.(string)]:
			missed.Store(nil)
		case since == nil:
			missed.Store(&now)
		case now.Sub(*since) > keepGone:
			m.partitions.Delete(partition)
		}
	}
}

func collectReader(status reader.Status, emit Emit) (listed map[string]bool) {
	listed = map[string]bool{}
	for _, part := range status.Partitions {
		listed[part.Partition] = true
		collectState(part.Partition, part.AsOf, part.Terminated, emit)
		collectWork(part.Partition, part.Lag, part.Unfinished, part.Oldest, emit)
	}
	return listed
}

func collectProjection(status projection.Status, emit Emit) (listed map[string]bool) {
	if status.CaughtUp {
		emit(caughtUp, 1)
	} else {
		emit(caughtUp, 0)
	}
	listed = map[string]bool{}
	for _, part := range status.Partitions {
		listed[part.Partition] = true
		collectState(part.Partition, part.AsOf, part.Terminated, emit)
		if part.Owned {
			collectWork(part.Partition, part.Lag, part.Unfinished, part.Oldest, emit)
		}
	}
	return listed
}

func collectState(partition string, asOf time.Time, ended bool, emit Emit) {
	if ended {
		emit(terminated, 1, partition)
	}
	if !asOf.IsZero() {
		emit(watermarkAge, max(time.Since(asOf), 0).Seconds(), partition) // a producer's clock may be ahead
	}
}

func collectWork(partition string, lag reader.Lag, count int, oldest *reader.Unfinished, emit Emit) {
	age, known := lag.Time()
	if known {
		emit(lagTime, age.Seconds(), partition)
	}
	entries, known := lag.Entries()
	if known {
		emit(lagEntries, float64(entries), partition)
	}
	n, known := lag.Messages()
	if known {
		emit(lagMessages, float64(n), partition)
	}
	var waited time.Duration
	if oldest != nil {
		waited = oldest.Age
	}
	emit(unfinished, float64(count), partition)
	emit(oldestAge, waited.Seconds(), partition)
}
