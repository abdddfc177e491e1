// Package table keeps the newest value of each key of some topics in memory.
//
// [Open] returns a [Table] that has all that the topics still hold, and stays current. It
// loads from the compacted copy and goes on in the original log, so it misses no deletion.
//
// If the log has lost what the table needs, it loads that partition again and swaps. That mends it
// only if the topic is compacted. Otherwise it keeps its keys and follows the topic, but is never ready again.
//
// A message with an empty or null value deletes its key, and one with no key is ignored.
// Within a partition the last message counts. Across partitions, as after a topic has grown,
// the one with the later publish time does.
//
// A Table is safe for concurrent use. The other types are plain values.
package table

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/projection"
)

// A Table maps keys to values of type V. Its methods may be called concurrently.
// Values are shared among callers, and must not be changed. A nil Table reads as an empty one.
type Table[V any] struct {
	opts   Options[V]
	client pulsar.Client
	topics layout.Selection
	// only is the full name of the one topic, if there is just one. A partition of that name has no rival for a key.
	only layout.Name

	life  context.Context
	end   context.CancelFunc
	ended chan struct{}

	// panicked is the last panic of a callback, or nil.
	panicked atomic.Pointer[error]

	// applying is held from a change until OnChange has heard of it. It is taken before mu.
	applying sync.Mutex

	mu sync.RWMutex
	// shown is what callers see, and told is that too once OnChange has heard of it.
	// latest is the same, or the load that is to replace it.
	shown, told, latest *load[V]
	// err is why the last load ended, until another is shown.
	err error
	// changed is closed and replaced when any of those changes.
	changed chan struct{}
}

// Open returns when the table holds everything that the topics held at the call,
// and keeps it current until Close. ctx bounds only the call. Without OnError, it
// returns a *DecodeError if the newest value of a key does not decode.
//
// The client must come from direct.NewClient.
func Open[V any](ctx context.Context, client pulsar.Client, opts Options[V]) (*Table[V], error) {
	if err := topics.RequireDirect(client, "a table"); err != nil {
		return nil, fmt.Errorf("table: %w", err)
	}
	t := &Table[V]{opts: opts.withDefaults(), client: client, ended: make(chan struct{}), changed: make(chan struct{})}
	t.catchPanics()
	t.life, t.end = context.WithCancel(context.Background())
	first, err := t.firstLoad(false)
	if err != nil {
		t.end()
		return nil, fmt.Errorf("table: %w", err)
	}
	t.topics, _ = layout.Select(opts.Topics, opts.Pattern) // the projection has checked them
	if len(opts.Topics) == 1 && opts.Pattern == "" {
		t.only = t.topics.Given()[0]
	}
	t.shown, t.latest = &load[V]{}, first
	go t.keep(first)
	if err := t.await(ctx, (*projection.Projection).WaitCaughtUp); err != nil {
		_ = t.Close()
		if errors.Is(err, projection.ErrStopped) {
			err = t.err
		}
		return nil, fmt.Errorf("opening the table: %w", err)
	}
	return t, nil
}

// Get returns a key's value. It is false for a key that is not there, or whose value did not decode.
func (t *Table[V]) Get(key string) (value V, ok bool) {
	if t != nil {
		t.mu.RLock()
		defer t.mu.RUnlock()
		e, ok := t.shown.values[key]
		return e.value, ok
	}
	return value, false
}

// Len is the number of keys that have a value.
func (t *Table[V]) Len() int {
	if t == nil {
		return 0
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.shown.values)
}

// All yields the table as it stands when the loop begins, in no order. It copies
// the map to do so, and so the loop may be slow, and may call any method.
func (t *Table[V]) All() iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		if t != nil {
			t.mu.RLock()
			values := maps.Clone(t.shown.values)
			t.mu.RUnlock()
			for key, e := range values {
				if !yield(key, e.value) {
					return
				}
			}
		}
	}
}

// WaitForID waits until the table shows the message that a producer sent to topic
// under id, or a later one. If ctx ends first, the error is a *projection.LaggingError.
// After Close it is projection.ErrStopped.
//
// Having got there, it still fails if some key may not be right: with a *reader.LostError after
// a loss that compaction does not make good, and without OnError with a *DecodeError.
func (t *Table[V]) WaitForID(ctx context.Context, topic string, id pulsar.MessageID) error {
	return t.await(ctx, func(p *projection.Projection, ctx context.Context) error { return p.WaitForID(ctx, topic, id) })
}

// WaitForHead is WaitForID for everything that the topics hold now.
func (t *Table[V]) WaitForHead(ctx context.Context) error {
	return t.await(ctx, (*projection.Projection).WaitForHead)
}

// await returns when wait has succeeded on a load, and that load is shown.
func (t *Table[V]) await(ctx context.Context, wait func(*projection.Projection, context.Context) error) error {
	var waited *load[V] // the last one that was waited on
	var reached bool
	for {
		t.mu.RLock()
		told, latest, cause, changed := t.told, t.latest, t.err, t.changed
		t.mu.RUnlock()
		switch {
		case reached && waited == told:
			return t.flaw()
		case t.life.Err() != nil:
			return because(projection.ErrStopped, cause)
		case waited != latest:
			err := latest.wait(ctx, wait)
			waited = latest
			reached = err == nil
			if !reached && !errors.Is(err, projection.ErrStopped) {
				return because(err, cause)
			}
			continue
		}
		select {
		case <-changed:
		case <-t.life.Done():
		case <-ctx.Done():
			return because(&projection.LaggingError{Err: ctx.Err()}, cause)
		}
	}
}

func because(err, cause error) error {
	if cause == nil {
		return err
	}
	return fmt.Errorf("%w; the last load failed: %w", err, cause)
}

// Close stops following the topics, and leaves the client open. The table keeps its
// last values. No callback runs after it has returned, so none may call it.
func (t *Table[V]) Close() error {
	t.end()
	<-t.ended
	return nil
}

// change wakes those who wait.
func (t *Table[V]) change(do func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	do()
	close(t.changed)
	t.changed = make(chan struct{})
}
