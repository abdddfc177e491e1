package table

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
)

const (
	// firstLoads is how often Open tries again after a loss, which compaction at the wrong moment can cause.
	firstLoads = 3
	// maxPause is the longest wait between loads that keep failing, each of which reads all the topics.
	maxPause = time.Minute
)

// A load is one projection, from the compacted copy on, and the map that it builds.
type load[V any] struct {
	view *projection.Projection
	// over ends when its Run has returned.
	over context.Context
	end  context.CancelFunc

	// These change under the table's applying and, once the load is shown, its mu too.
	values      map[string]V
	undecodable map[string]*DecodeError
}

func (t *Table[V]) newLoad() (l *load[V], err error) {
	l = &load[V]{values: map[string]V{}, undecodable: map[string]*DecodeError{}}
	l.over, l.end = context.WithCancel(context.Background())
	o := &t.opts
	l.view, err = projection.New(t.client, projection.Options{
		Name: o.Name, Topics: o.Topics, Pattern: o.Pattern, MaxLag: o.MaxLag, Reader: o.Reader, Hooks: o.Hooks,
		Store:       checkpoint.NewMemory(),
		HandleBatch: func(_ context.Context, batch []reader.Message) error { return t.apply(l, batch) },
		OnCaughtUp:  func(position.Set) { t.show(l) },
		Retry:       projection.Attempts(1), // only a callback that panics can fail
	})
	return l, err
}

// wait ends with ErrStopped as soon as the load has, where a projection would give another Run its chance.
func (l *load[V]) wait(ctx context.Context, wait func(*projection.Projection, context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.over, cancel)()
	if err := wait(l.view, ctx); err == nil || l.over.Err() == nil {
		return err
	}
	return projection.ErrStopped
}

// keep runs one load after another until the table is closed. Whatever ends one, the remedy is the next.
func (t *Table[V]) keep(l *load[V]) {
	defer close(t.ended)
	defer t.end()
	backoff := retry.Backoff{Min: 100 * time.Millisecond, Max: maxPause, Jitter: true}
	for loads := 1; ; loads++ {
		began := time.Now()
		err := l.view.Run(t.life)
		if l.end(); t.life.Err() != nil {
			return
		}
		var opening bool
		t.change(func() { t.err, opening = err, t.told == nil })
		if errors.Is(err, reader.ErrClosed) || opening && (loads == firstLoads || !errors.As(err, new(*reader.LostError))) {
			return
		}
		t.opts.Reader.Logger.Warn("loading the table again", "view", t.opts.Name, "error", err)
		if time.Since(began) > maxPause {
			backoff.Reset()
		}
		if !backoff.Wait(t.life) {
			return
		}
		l, _ = t.newLoad() // the options have passed once
		t.change(func() { t.latest = l })
	}
}

// apply is the handler.
func (t *Table[V]) apply(l *load[V], batch []reader.Message) error {
	ctx := t.life // nothing that is unfinished at Close is worth waiting for
	t.applying.Lock()
	defer t.applying.Unlock()
	for _, m := range batch {
		key := m.Key()
		if key == "" {
			continue
		}
		var value V
		var err error
		present := len(m.Payload()) > 0
		if present {
			value, err = t.decode(m)
		}
		for backoff := retry.Work(); errors.Is(err, source.ErrSchemaUnavailable); value, err = t.decode(m) {
			if tell(t.opts.Hooks.Failed, err); !backoff.Wait(ctx) {
				break
			}
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		var failure *DecodeError
		if err != nil {
			present, failure = false, &DecodeError{Partition: m.Topic(), Position: m.Position(), Key: key, Err: err}
		}
		t.set(l, key, value, present, failure)
	}
	return nil
}

// set runs under applying.
func (t *Table[V]) set(l *load[V], key string, value V, present bool, failure *DecodeError) {
	shown := l == t.shown
	if shown {
		t.mu.Lock()
	}
	before := len(l.values)
	if present {
		l.values[key] = value
	} else {
		delete(l.values, key)
	}
	if delete(l.undecodable, key); failure != nil {
		l.undecodable[key] = failure
	}
	if shown {
		t.mu.Unlock()
		if present || len(l.values) < before {
			t.tellChange(l, key)
		}
		t.tellFailure(failure)
	}
}

// show swaps in a load that has caught up, and tells of how it differs.
func (t *Table[V]) show(l *load[V]) {
	t.applying.Lock()
	defer t.applying.Unlock()
	old := t.shown
	if old == l {
		return
	}
	t.mu.Lock()
	t.shown = l
	t.mu.Unlock()
	if t.opts.OnChange != nil {
		for key := range old.values {
			if _, kept := l.values[key]; !kept {
				t.tellChange(l, key)
			}
		}
		for key, value := range l.values {
			if was, had := old.values[key]; !had || !reflect.DeepEqual(was, value) {
				t.tellChange(l, key)
			}
		}
	}
	for key, failure := range l.undecodable {
		if was := old.undecodable[key]; was == nil || was.Position.Compare(failure.Position) != 0 {
			t.tellFailure(failure)
		}
	}
	t.change(func() { t.told, t.err = l, nil })
}

func (t *Table[V]) tellChange(l *load[V], key string) {
	if t.opts.OnChange != nil && t.life.Err() == nil {
		value, present := l.values[key]
		t.opts.OnChange(key, value, !present)
	}
}

func (t *Table[V]) tellFailure(failure *DecodeError) {
	if failure != nil {
		t.opts.Reader.Logger.Warn("a value does not decode", "view", t.opts.Name, "error", failure)
		tell(t.opts.Hooks.Skipped, error(failure))
		tell(t.opts.OnError, failure)
	}
}

func tell[T any](hook func(T), value T) {
	if hook != nil {
		hook(value)
	}
}
