package projection

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pulsarseek/pulsarseek/reader"
)

// A crew is a session's workers.
//
// A checkpoint can only say "everything through here", so a stop repeats nothing
// only if the messages handled are exactly those up to some point in the order
// of reading. That point is the frontier: the furthest message that any worker
// had begun. Workers finish all up to it, and leave the rest.
type crew struct {
	lanes   []*lane
	workers []*worker
	freed   bell
	// gone is closed when every worker has returned.
	gone chan struct{}

	// A worker publishes begun and then reads stopping; dismiss sets stopping and
	// then reads begun. So one of the two always sees the other.
	stopping atomic.Bool
	// frontier may be read once decided is closed.
	frontier uint64
	decided  chan struct{}
}

type worker struct {
	*session
	crew *crew
	lane *lane
	// begun is the number of the furthest message that this worker has begun.
	begun atomic.Uint64
	// joined is room for the messages of several tasks.
	joined task
}

var errExited = errors.New("the handler ended its goroutine without returning")

func (s *session) hire(ctx context.Context) *crew {
	c := &crew{freed: newBell(), gone: make(chan struct{}), decided: make(chan struct{})}
	var working sync.WaitGroup
	for i := range s.opts.Workers {
		if i == 0 || s.opts.Order != Unordered {
			c.lanes = append(c.lanes, newLane())
		}
		w := &worker{session: s, crew: c, lane: c.lanes[len(c.lanes)-1]}
		c.workers = append(c.workers, w)
		working.Go(func() {
			err := errExited
			defer func() {
				if err != nil && err != errAbandoned { //nolint:errorlint // never wrapped
					s.end(err)
				}
			}()
			err = w.work(ctx)
		})
	}
	go func() {
		working.Wait()
		close(c.gone)
	}()
	return c
}

// dismiss makes the workers stop at the frontier. The pump has returned by now.
func (c *crew) dismiss() {
	c.stopping.Store(true)
	for _, w := range c.workers {
		c.frontier = max(c.frontier, w.begun.Load())
	}
	close(c.decided)
	for _, l := range c.lanes {
		l.close()
	}
}

// admit says how many of the next messages the worker may begin.
func (w *worker) admit(ctx context.Context, numbers []uint64) int {
	if !w.crew.stopping.Load() {
		w.begun.Store(numbers[len(numbers)-1])
		if !w.crew.stopping.Load() {
			return len(numbers)
		}
	}
	<-w.crew.decided
	if ctx.Err() != nil || w.opts.HandleTx != nil { // a commit leaves nothing half done
		return 0
	}
	n, _ := slices.BinarySearch(numbers, w.crew.frontier+1)
	return n
}

func (w *worker) work(ctx context.Context) error {
	limit := w.opts.MaxBatch
	if w.opts.Coalesce && w.opts.HandleTx == nil {
		limit = math.MaxInt
	}
	var tasks []*task
	for {
		if tasks = w.lane.take(tasks[:0], limit); len(tasks) == 0 {
			return nil
		}
		if err := w.perform(ctx, w.join(tasks)); err != nil {
			return err
		}
		w.joined.empty()
		for _, t := range tasks {
			if t.run.tasks.Add(-1) == 0 {
				w.crew.freed.ring()
			}
			t.empty()
			spareTasks.Put(t)
		}
	}
}

// join makes one task of several. Its run is that of the last.
func (w *worker) join(tasks []*task) *task {
	if len(tasks) == 1 {
		return tasks[0]
	}
	for _, t := range tasks {
		w.joined.run = t.run
		w.joined.messages = append(w.joined.messages, t.messages...)
		w.joined.numbers = append(w.joined.numbers, t.numbers...)
	}
	return &w.joined
}

// perform handles a task in steps, each of which is begun and finished as one:
// a single message, or else all of them.
func (w *worker) perform(ctx context.Context, t *task) error {
	if w.opts.Coalesce && w.opts.HandleTx == nil {
		return w.coalesce(ctx, t)
	}
	step := len(t.messages)
	if w.opts.Handle != nil {
		step = 1
	}
	for i := 0; i < len(t.messages); i += step {
		n := w.admit(ctx, t.numbers[i:i+step])
		if n == 0 {
			return errAbandoned
		}
		messages := t.messages[i : i+n : i+n]
		if err := w.apply(ctx, messages, t.run); err != nil {
			return err
		}
		for _, m := range messages {
			w.reader.Done(m)
		}
		w.count(n)
	}
	return nil
}

func (w *worker) apply(ctx context.Context, messages []reader.Message, last *run) error {
	if w.opts.HandleTx == nil {
		return w.handle(ctx, messages)
	}
	if w.opts.Coalesce {
		messages = newestOf(byKey(messages), messages)
	}
	return w.commit(ctx, messages, last.through)
}
