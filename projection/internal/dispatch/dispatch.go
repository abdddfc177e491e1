// Package dispatch shares runs of messages among workers. It keeps their order,
// makes batches, coalesces, and bounds the work that is unfinished.
package dispatch

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/reader"
)

// MaxRun is the most messages in a run. It spreads the cost of waking a worker.
const MaxRun = 250

// Options are those of a projection, with their defaults filled in.
type Options struct {
	// Routes must be for as many Workers.
	Routes                           *Routes
	Workers, MaxBatch, MaxUnfinished int
	MaxUnfinishedBytes               int64
	// With neither ByKey nor Unordered, a partition has one worker.
	ByKey, Unordered, Coalesce bool
	// Commits says that each batch is saved with its position, and so is made of whole runs.
	Commits bool

	// Filter may be nil. What it rejects is done at once.
	Filter func(reader.Message) bool
	// Apply gets a batch, and what Add was given with its last message. An error ends the worker.
	Apply func(ctx context.Context, batch []reader.Message, through mark.Set) error
	// Done gets what has been applied, filtered out, or replaced by a message that has been applied.
	Done func([]reader.Message)
	// Fail hears why a worker has ended.
	Fail func(error)
}

// A Dispatcher's methods are for one goroutine, which reads the messages.
type Dispatcher struct {
	opts Options
	seed maphash.Seed
	// number is that of the last message added. They count up from 1.
	number uint64

	window   window
	lanes    []*lane
	workers  []*worker
	frontier frontier
	working  sync.WaitGroup
}

// A run is some messages that were in hand together.
type run struct {
	count      int
	bytes      int64
	through    mark.Set
	unfinished atomic.Int32
}

// A window is the runs from the oldest unfinished one on. Finished runs behind
// a stuck one still count, which bounds both memory and what a crash repeats.
type window struct {
	runs  []*run
	count int
	bytes int64
	// freed gets a token when a run is finished.
	freed chan struct{}
}

// Start starts the workers. When ctx ends they begin nothing more.
func Start(ctx context.Context, opts Options) *Dispatcher {
	d := &Dispatcher{opts: opts, seed: maphash.MakeSeed()}
	d.window.freed, d.frontier.decided = make(chan struct{}, 1), make(chan struct{})
	for i := range opts.Workers {
		if i == 0 || !opts.Unordered {
			d.lanes = append(d.lanes, newLane())
		}
		w := &worker{Options: &d.opts, lane: d.lanes[len(d.lanes)-1], frontier: &d.frontier, freed: d.window.freed}
		d.workers = append(d.workers, w)
		d.working.Go(func() { w.run(ctx) })
	}
	return d
}

// Room waits until there is room for a run, and says how much. It is none if ctx ends first.
func (d *Dispatcher) Room(ctx context.Context) (count int, bytes int64) {
	o, w := &d.opts, &d.window
	if !w.shrink(ctx, o.MaxUnfinished, o.MaxUnfinishedBytes) {
		return 0, 0
	}
	// A run is freed whole, so several must fit in the window.
	count = min(MaxRun, max(o.MaxUnfinished/4, 1), o.MaxUnfinished-w.count)
	if o.Commits {
		count = min(count, o.MaxBatch)
	}
	return count, min(max(o.MaxUnfinishedBytes/4, 1), o.MaxUnfinishedBytes-w.bytes)
}

// Drain waits until all is done, or ctx ends.
func (d *Dispatcher) Drain(ctx context.Context) { d.window.shrink(ctx, 1, 1) }

// Finished reports whether all that was added is done.
func (d *Dispatcher) Finished() bool {
	return !slices.ContainsFunc(d.window.runs, func(r *run) bool { return r.unfinished.Load() > 0 })
}

// shrink waits until the window holds less than both limits, or ctx ends.
func (w *window) shrink(ctx context.Context, count int, bytes int64) bool {
	for {
		for len(w.runs) > 0 && w.runs[0].unfinished.Load() == 0 {
			w.count, w.bytes = w.count-w.runs[0].count, w.bytes-w.runs[0].bytes
			w.runs[0] = nil
			w.runs = w.runs[1:]
		}
		if w.count < count && w.bytes < bytes {
			return true
		}
		select {
		case <-w.freed:
		case <-ctx.Done():
			return false
		}
	}
}

// Add takes a run, after which the reader stands at through. It never waits, so a stop finds
// all that was read in a lane. It takes none of the run if a message's partition has no route.
func (d *Dispatcher) Add(messages []reader.Message, through mark.Set) bool {
	var workers [MaxRun]int
	if !d.route(messages, workers[:]) {
		return false
	}
	r, before := &run{count: len(messages), through: through}, d.number
	for i, m := range messages {
		r.bytes += int64(len(m.Payload())) // also if filtered out: one that is kept holds its whole batch
		if d.opts.Filter != nil && !d.opts.Filter(m) {
			d.opts.Done(messages[i : i+1])
			continue
		}
		d.number++
		l := d.laneOf(m, workers[i])
		l.staged = append(l.staged, item{message: m, run: r, number: d.number, newest: d.number})
	}
	r.unfinished.Store(int32(d.number - before))
	for _, l := range d.lanes {
		l.publish()
	}
	w := &d.window
	w.runs, w.count, w.bytes = append(w.runs, r), w.count+r.count, w.bytes+r.bytes
	return true
}

// route fills in the worker of each message's partition. It reports whether all have one.
func (d *Dispatcher) route(messages []reader.Message, workers []int) bool {
	var partition string
	var worker int
	for i := range messages {
		if messages[i].Topic() != partition {
			partition = messages[i].Topic()
			var known bool
			worker, known = d.opts.Routes.workerOf(layout.Of(partition))
			if !known {
				return false
			}
		}
		workers[i] = worker
	}
	return true
}

func (d *Dispatcher) laneOf(m reader.Message, worker int) *lane {
	if len(d.lanes) == 1 {
		return d.lanes[0]
	}
	if d.opts.ByKey {
		key := m.Key()
		if key != "" {
			return d.lanes[maphash.String(d.seed, key)%uint64(len(d.lanes))]
		}
	}
	return d.lanes[worker]
}

// Stop has the workers finish all up to the frontier, and returns when they have.
func (d *Dispatcher) Stop() {
	d.frontier.stopping.Store(true)
	for _, w := range d.workers {
		d.frontier.number = max(d.frontier.number, w.begun.Load())
	}
	close(d.frontier.decided)
	for _, l := range d.lanes {
		l.close()
	}
	d.working.Wait()
}
