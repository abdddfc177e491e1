package projection

import (
	"context"
	"errors"
	"hash/maphash"
	"io"
	"sync/atomic"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/reader"
)

// maxRun is the most messages in a run. It spreads the cost of waking a worker.
const maxRun = 250

// A run is some messages that were at hand together.
type run struct {
	count int
	bytes int64
	// tasks counts those of its tasks that are not finished.
	tasks atomic.Int32
	// through is the reader's position after the run. Only HandleTx needs it.
	through mark.Set
}

// A window is the runs from the oldest unfinished one on. Finished runs behind
// a stuck one still count, which bounds both memory and what a crash repeats.
// It belongs to the pump; workers only ring freed.
type window struct {
	runs  []*run
	count int
	bytes int64
	freed bell
}

func (w *window) add(r *run) {
	w.runs, w.count, w.bytes = append(w.runs, r), w.count+r.count, w.bytes+r.bytes
}

// shrink waits until the window holds less than both limits, or ctx ends.
func (w *window) shrink(ctx context.Context, count int, bytes int64) bool {
	for {
		for len(w.runs) > 0 && w.runs[0].tasks.Load() == 0 {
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

// A dealer shares the messages of each run among the lanes.
type dealer struct {
	*session
	crew *crew
	seed maphash.Seed
	// number is that of the last message dealt. They count up from 1.
	number uint64
	// hands holds the tasks of the run being dealt, by lane.
	hands [][]*task
	// taskSize is the most messages in a task.
	taskSize int
}

// pump reads and deals until the session stops, or has reached Until.
func (s *session) pump(c *crew) {
	d := dealer{session: s, crew: c, seed: maphash.MakeSeed(), hands: make([][]*task, len(c.lanes)), taskSize: maxRun}
	if s.opts.Handle == nil || s.opts.Order == Unordered && s.opts.Workers > 1 {
		// A batch is made of whole tasks, and a free worker can take only a whole task.
		d.taskSize = s.opts.MaxBatch
	}
	// A run is freed whole, so several must fit in the window.
	runCount, runBytes := min(maxRun, max(s.opts.MaxUnfinished/4, 1)), max(s.opts.MaxUnfinishedBytes/4, 1)
	if s.opts.HandleTx != nil {
		runCount = min(runCount, s.opts.MaxBatch) // only a whole run has a position to commit
	}
	w := window{freed: c.freed}
	for w.shrink(s.live, s.opts.MaxUnfinished, s.opts.MaxUnfinishedBytes) {
		m, err := s.reader.Next(s.live)
		ended := err == io.EOF //nolint:errorlint // the cause of a failure may wrap one
		switch {
		case err == nil:
			w.add(d.deal(m, min(runCount, s.opts.MaxUnfinished-w.count), min(runBytes, s.opts.MaxUnfinishedBytes-w.bytes)))
		case s.live.Err() != nil:
			return
		case ended && s.opts.Until.IsZero():
			<-s.live.Done() // the topics are terminated, and the view stays current
			return
		case ended:
			w.shrink(s.live, 1, 1)
			return
		default:
			if err := s.skipOr(err); err != nil {
				s.end(err)
				return
			}
		}
	}
}

// deal makes a run of m and what else is at hand. It never blocks, so a stop
// finds every message that was read in a lane.
func (d *dealer) deal(m reader.Message, count int, bytes int64) *run {
	r := &run{}
	for more := true; more; m, more = d.reader.TryNext() {
		partition, owned := d.index[mark.Key(m.Topic())]
		if !owned {
			d.end(setback{errReassigned}) // a new partition has to be claimed first
			break
		}
		r.count++
		r.bytes += int64(len(m.Payload())) // also if filtered out: one that is kept holds its whole batch
		if d.opts.Filter == nil || d.opts.Filter(m) {
			d.give(d.laneOf(m, partition), r, m)
		} else {
			d.reader.Done(m)
			d.count(1)
		}
		if r.count >= count || r.bytes >= bytes {
			break
		}
	}
	if d.opts.HandleTx != nil {
		r.through = mark.Set(d.reader.Position())
	}
	for i, hand := range d.hands {
		if len(hand) > 0 {
			d.crew.lanes[i].put(hand)
			clear(hand)
			d.hands[i] = hand[:0]
		}
	}
	return r
}

func (d *dealer) laneOf(m reader.Message, partition int) int {
	if len(d.hands) == 1 {
		return 0
	}
	if d.opts.Order == ByKey {
		if key := m.Key(); key != "" {
			return int(maphash.String(d.seed, key) % uint64(len(d.hands)))
		}
	}
	return partition % len(d.hands)
}

func (d *dealer) give(lane int, r *run, m reader.Message) {
	hand := d.hands[lane]
	if len(hand) == 0 || len(hand[len(hand)-1].messages) == d.taskSize {
		hand = append(hand, newTask(r))
		d.hands[lane] = hand
	}
	d.number++
	t := hand[len(hand)-1]
	t.messages, t.numbers = append(t.messages, m), append(t.numbers, d.number)
}

// skipOr goes on past a gap or an unreadable entry if the user says so, and
// otherwise returns err.
func (s *session) skipOr(err error) error {
	var (
		lost       *reader.LostError
		unreadable *reader.UnreadableError
	)
	if errors.As(err, &lost) && s.opts.SkipLost != nil && s.opts.SkipLost(lost) ||
		errors.As(err, &unreadable) && s.opts.SkipUnreadable != nil && s.opts.SkipUnreadable(unreadable) {
		s.noteSkip(err)
		return s.reader.Skip(err)
	}
	return err
}
