package table

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/pulsarseek/pulsarseek/internal/readiness"
	"github.com/pulsarseek/pulsarseek/projection"
)

// Status is that of the projection under the table. During a reload the old values
// are still served: CaughtUp is false then, AsOf is theirs, and Err says why.
// CaughtUp is false too, with an Err, for as long as [Table.WaitForHead] would say that a key is not right.
// With no other error, Err is the last panic of a callback, if there has been one.
func (t *Table[V]) Status() projection.Status {
	t.mu.RLock()
	told, latest, err := t.told, t.latest, t.err
	t.mu.RUnlock()
	flaw := t.flaw()
	status := told.view.Status()
	status.Running, status.Err = t.life.Err() == nil, cmp.Or(err, flaw, status.Err)
	status.CaughtUp = status.CaughtUp && status.Running && told == latest && flaw == nil
	panicked := t.panicked.Load()
	if panicked != nil && status.Err == nil {
		status.Err = *panicked
	}
	return status
}

// flaw says why Get may not be right for some key, though the table has read all that there is.
func (t *Table[V]) flaw() error {
	t.mu.RLock()
	defer t.mu.RUnlock()
	l := t.shown
	if l.loss != nil {
		return fmt.Errorf("the table may lack keys or have old values, as the topic no longer has what it missed: "+
			"compact the topic or raise its retention, send the keys again, and open a new table; the cause was: %w", l.loss)
	}
	if t.opts.OnError == nil {
		for _, e := range l.undecodable {
			return fmt.Errorf("%w, or set OnError to go on without such keys (%d in all)", e.value, len(l.undecodable))
		}
	}
	return nil
}

// Undecodable returns an error for each key whose newest value did not decode, in the order of the keys.
func (t *Table[V]) Undecodable() (failures []*DecodeError) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, e := range t.shown.undecodable {
		failures = append(failures, e.value)
	}
	slices.SortFunc(failures, func(a, b *DecodeError) int { return cmp.Compare(a.Key, b.Key) })
	return failures
}

// ServeHTTP is a readiness probe, as a projection's is. It shows no keys, values or error texts.
func (t *Table[V]) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	status := t.Status()
	redacted := status.Redacted()
	if errors.As(status.Err, new(*DecodeError)) {
		redacted.Err = errors.New("a value does not decode")
	}
	if errors.Is(status.Err, errPanic) {
		redacted.Err = errors.New("a callback has panicked")
	}
	readiness.Serve(w, status.CaughtUp && !status.Terminated, redacted)
}
