package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/testing/history"
	"github.com/pulsarseek/pulsarseek/internal/wire"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/table"
)

// This file is the actor of a key-value view under compaction. Its promise is
// that, once it has reached a head, each key has its last value as of then, or a later one.

// values adds an entry that sets and deletes keys of its partition.
func (d *draft) values(roll dice, batch int) {
	var e wire.Entry
	size := 1 + roll.IntN(max(min(batch, 4), 1))
	for slot := range size {
		m := d.message()
		m.Key, m.At = fmt.Sprint("p", d.Partition, "k", roll.IntN(8)), history.Place{Entry: int64(len(d.entries)), Slot: int32(slot)}
		if m.First = m.At; roll.percent(35) {
			m.Body = ""
		}
		if d.Messages = append(d.Messages, m); batch == 0 {
			e.Key, e.Body, e.NullValue = []byte(m.Key), []byte(m.Body), m.Body == ""
		} else {
			e.Body, e.BatchSize = wire.Slot{Key: []byte(m.Key), NullValue: m.Body == ""}.Append(e.Body, []byte(m.Body)), wire.Some(int32(size))
		}
	}
	d.add(e)
}

func (r *run) keepValues(roll dice) {
	store, view := checkpoint.NewMemory(), &keyValues{values: map[string]string{}}
	live := func(last bool) error {
		if r.Table {
			return r.liveTable(roll, last)
		}
		return r.liveValues(roll, store, view, last)
	}
	for !r.isCalm() {
		_ = live(false) // it may not be able to start
		r.pause(roll, 50*ms)
	}
	r.check("the last life", r.retry(func() error { return live(true) }))
}

// compare waits for some heads, and holds the view against what was sent after each.
func (r *run) compare(roll dice, last bool, waitForHead func(context.Context) error, view func() map[string]string) error {
	for i := oneOf(roll, 1, 3, 20); i > 0; i-- {
		stored := r.storedSoFar()
		ctx, cancel := context.WithTimeout(r.ctx, r.stretch(r.waitLimit(roll, last)))
		err := waitForHead(ctx)
		if cancel(); err == nil {
			r.checkValues(stored, view())
		}
		if r.noteStep(); last || errors.Is(err, projection.ErrStopped) {
			return err
		}
		r.pause(roll, 100*ms)
	}
	return nil
}

func (r *run) storedSoFar() int {
	r.sentMu.Lock()
	defer r.sentMu.Unlock()
	return len(r.sent)
}

func (r *run) checkValues(stored int, view map[string]string) {
	r.sentMu.Lock()
	defer r.sentMu.Unlock()
	right := map[string]bool{}
	for i, m := range r.drafted {
		if _, known := right[m.Key]; !known || i < stored {
			right[m.Key] = i >= stored && view[m.Key] == ""
		}
		right[m.Key] = right[m.Key] || view[m.Key] == m.Body
	}
	r.tally.add("views compared with the last values", 1)
	for key, ok := range right {
		if !ok {
			r.history.Add(history.Event{Kind: history.Compare, Outcome: history.Unexpected, Note: fmt.Sprintf("key %s has %q after %d messages", key, view[key], stored)})
		}
	}
}

func (r *run) liveTable(roll dice, last bool) error {
	stored := r.storedSoFar()
	ctx, cancel := context.WithTimeout(r.ctx, r.patience())
	defer cancel()
	t, err := table.Open(ctx, r.client, table.Options[string]{Topics: []string{r.topic}, Reader: r.valueOptions()})
	if err != nil {
		return err
	}
	defer t.Close()
	all := func() map[string]string { return maps.Collect(t.All()) }
	r.checkValues(stored, all())
	for !r.isCalm() && roll.percent(80) {
		_ = r.compare(roll, false, t.WaitForHead, all)
	}
	return r.compare(roll, last || r.isCalm(), t.WaitForHead, all)
}

func (r *run) valueOptions() reader.Options {
	opts := r.readerOptions()
	opts.ReadCompacted, opts.OnGap = true, func(gap reader.Gap) {
		r.history.Add(history.Event{Kind: history.Fault, Note: gap.String()})
	}
	return opts
}

// keyValues outlive each life of their projection.
type keyValues struct {
	sync.Mutex
	values map[string]string
}

func (v *keyValues) all() map[string]string {
	v.Lock()
	defer v.Unlock()
	return maps.Clone(v.values)
}

// A mortal store takes no more saves once its process has crashed.
type mortal struct {
	checkpoint.Store
	crashed atomic.Bool
}

func (m *mortal) Save(ctx context.Context, name string, tokens checkpoint.Tokens, set position.Set) error {
	if m.crashed.Load() {
		return errStaged
	}
	return m.Store.Save(ctx, name, tokens, set)
}

func (r *run) liveValues(roll dice, store checkpoint.Store, view *keyValues, last bool) error {
	own, slow := &mortal{Store: store}, newDice(roll.Uint64(), 0)
	opts := projection.Options{
		Name: "view", Topics: []string{r.topic}, Store: own, Reader: r.valueOptions(), Hold: r.Hold, Shared: r.Shared,
		MaxUnfinished: oneOf(roll, 0, 1), SaveInterval: oneOf(roll, 10*ms, 0), StopTimeout: r.stretch(100 * ms),
		Handle: func(_ context.Context, m reader.Message) error {
			r.pause(slow, oneOf(slow, 0, 0, 20*ms)) // so that compaction overtakes it
			view.Lock()
			defer view.Unlock()
			view.values[m.Key()] = string(m.Payload())
			return nil
		},
	}
	r.plant.changeView(&opts)
	p, err := projection.New(r.client, opts)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- p.Run(ctx) }()
	err = r.compare(roll, last, p.WaitForHead, view.all)
	own.crashed.Store(roll.percent(30))
	stop()
	if lost := <-ended; errors.As(lost, new(*reader.LostError)) {
		if r.tally.add("rebuilds", 1); !r.everTrims() {
			r.check("with all of the log stored", lost)
		}
		clear(view.values)
		r.check("Delete", store.Delete(r.ctx, "view"))
	}
	return err
}

func (r *run) everTrims() bool {
	r.topicMu.Lock()
	defer r.topicMu.Unlock()
	return len(r.trimmed) > 0
}
