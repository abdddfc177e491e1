package dispatch

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"github.com/pulsarseek/pulsarseek/reader"
)

// ErrAbandoned is how a worker leaves its messages to the next start. It is no failure.
var ErrAbandoned = errors.New("abandoned")

var errExited = errors.New("the handler ended its goroutine without returning")

// A frontier is the furthest message that any worker had begun at a stop.
//
// A checkpoint can only say "everything through here", so a stop repeats nothing
// only if the messages handled are exactly those up to some point in the order of
// reading. Workers finish all up to the frontier, and leave the rest.
type frontier struct {
	// A worker publishes begun and then reads stopping; Stop sets stopping and
	// then reads begun. So one of the two always sees the other.
	stopping atomic.Bool
	// number may be read once decided is closed.
	number  uint64
	decided chan struct{}
}

type worker struct {
	*Options
	lane     *lane
	frontier *frontier
	freed    chan<- struct{}
	// begun is the number of the furthest message that this worker has begun.
	begun atomic.Uint64
	// batch is room for what goes to Apply, and after that to Done.
	batch []reader.Message
}

func (w *worker) run(ctx context.Context) {
	err := errExited
	defer func() {
		if err != nil && err != ErrAbandoned { //nolint:errorlint // never wrapped
			w.Fail(err)
		}
	}()
	limit := w.MaxBatch
	switch {
	case w.Commits:
	case w.Coalesce:
		limit = math.MaxInt
	case w.MaxBatch == 1 && (!w.Unordered || w.Workers == 1):
		limit = MaxRun // no other worker could take them
	}
	for items := w.lane.take(nil, limit, w.Commits); len(items) > 0; items = w.lane.take(items, limit, w.Commits) {
		failure := w.perform(ctx, items)
		if failure != nil {
			err = failure
			return
		}
	}
	err = nil
}

// perform handles items in batches, each of which is begun and finished as one.
func (w *worker) perform(ctx context.Context, items []item) error {
	for w.coalesce(items); len(items) > 0; {
		n := 0
		for w.batch = w.batch[:0]; n < len(items) && len(w.batch) < w.MaxBatch; n++ {
			it := &items[n]
			if it.number == it.newest {
				w.batch = append(w.batch, it.message)
			}
		}
		last := &items[n-1]
		stopping := w.begin(last.number)
		switch {
		case stopping && (ctx.Err() != nil || w.Commits): // a commit leaves nothing half done
			return ErrAbandoned
		case stopping && last.number > w.frontier.number:
			items = slices.DeleteFunc(items, func(it item) bool { return it.number > w.frontier.number })
			w.coalesce(items)
			continue
		}
		if err := w.Apply(ctx, slices.Clip(w.batch), last.run.through); err != nil {
			return err
		}
		w.finish(items[:n])
		items = items[n:]
	}
	return nil
}

// begin reports whether a stop may have missed that number is begun. The frontier is then decided.
func (w *worker) begin(number uint64) (stopping bool) {
	if !w.frontier.stopping.Load() {
		w.begun.Store(number)
		if !w.frontier.stopping.Load() {
			return false
		}
	}
	<-w.frontier.decided
	return true
}

// coalesce puts each key's older messages just before its newest. They are finished
// only with that one: until then the view lacks what they wrote too.
func (w *worker) coalesce(items []item) {
	if !w.Coalesce {
		return
	}
	type identity struct{ partition, key string }
	newest := map[identity]uint64{}
	for i, it := range slices.Backward(items) {
		id := (identity{it.message.Topic(), it.message.Key()})
		if id.key != "" {
			newest[id] = max(newest[id], it.number)
			items[i].newest = newest[id]
		}
	}
	slices.SortFunc(items, func(a, b item) int { return cmp.Or(cmp.Compare(a.newest, b.newest), cmp.Compare(a.number, b.number)) })
}

func (w *worker) finish(items []item) {
	for i := 0; i < len(items) && len(w.batch) < len(items); i++ {
		if items[i].number != items[i].newest {
			w.batch = append(w.batch, items[i].message)
		}
	}
	w.Done(w.batch)
	clear(w.batch)
	for from, to := 0, 1; to <= len(items); to++ {
		r := items[from].run
		if to == len(items) || items[to].run != r {
			if r.unfinished.Add(int32(from-to)) == 0 {
				select {
				case w.freed <- struct{}{}:
				default:
				}
			}
			from = to
		}
	}
	clear(items)
}
