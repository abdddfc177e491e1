package table

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/reader"
)

// This file changes a load's contents, and tells the user. All of it runs under the table's applying.

const (
	// deletionMargin is how far every partition must be read beyond a deletion's time before it is forgotten.
	// It allows for producers' clocks that differ.
	deletionMargin = time.Minute
	// minSweep is the fewest remembered deletions that are worth a look before tidy comes.
	minSweep = 10_000
)

// apply is the handler.
func (t *Table[V]) apply(ctx context.Context, l *load[V], batch []reader.Message) error {
	t.applying.Lock()
	defer t.applying.Unlock()
	isFirstBatch := l.last == nil && t.told == nil
	if isFirstBatch && !l.wholeLog {
		l.startRouting()
	}
	for _, m := range batch {
		partition := l.partitionOf(m)
		if l.routing != nil && m.Key() != "" && !l.routing.fits(partition, m.Key()) {
			l.stop(errKeysMoved)
		}
		if l.running.Err() != nil {
			return nil // no later load goes on from this one
		}
		if err := t.applyMessage(ctx, l, partition, m); err != nil {
			return err
		}
	}
	if len(l.deleted) >= l.sweepAt {
		l.sweep()
	}
	return nil
}

func (t *Table[V]) applyMessage(ctx context.Context, l *load[V], partition layout.Name, m reader.Message) error {
	key, id := m.Key(), mark.ID(m.Position())
	at := stamp{origin: l.originOf(partition, id), published: m.PublishTime().UnixMilli()}
	if at.repeats(id, at.published) {
		t.write(l, func() { l.confirm(key, at.origin) })
		return nil
	}
	counts := key != "" && l.admits(key, at)
	isDeletion := len(m.Payload()) == 0
	var value V
	var err error
	if counts && !isDeletion {
		value, err = t.decode(m)
	}
	if ctx.Err() != nil {
		return ctx.Err() // the projection ends ctx before it lets Decode fail for want of a schema
	}
	at.through, at.newest = id, max(at.newest, at.published)

	switch {
	case !counts:
	case isDeletion:
		t.remove(l, key, func() { t.rememberDeletion(l, key, at) })
	case err != nil:
		failure := &DecodeError{Partition: m.Topic(), Position: m.Position(), Key: key, Err: err}
		t.remove(l, key, func() { l.undecodable[key] = entry[*DecodeError]{failure, at} })
		if l == t.shown {
			t.tellFailure(failure)
		}
	default:
		t.write(l, func() { l.put(key, entry[V]{value, at}) })
		if l == t.shown {
			t.tellChange(l, key)
		}
	}
	return nil
}

// partitionOf parses a name only when it differs from the last message's.
func (l *load[V]) partitionOf(m reader.Message) layout.Name {
	if l.last != nil && l.last.partition.String() == m.Topic() {
		return l.last.partition
	}
	return layout.Of(m.Topic())
}

func (l *load[V]) originOf(partition layout.Name, id mark.ID) *origin {
	if l.last != nil && l.last.partition == partition && l.last.ledger == id.Ledger() {
		return l.last
	}
	l.read[partition.Key()] = true
	l.last = &origin{pass: l.passOver(partition), ledger: id.Ledger()}
	if l.last.firstLedger == noLedger {
		l.last.partition = partition // a plain topic may have come back with partitions
		l.last.begin(id.Ledger(), l.inSnapshot(partition, id))
	}
	return l.last
}

// write makes a change, which callers must not see half done.
func (t *Table[V]) write(l *load[V], change func()) {
	if l == t.shown {
		t.mu.Lock()
		defer t.mu.Unlock()
	}
	change()
}

// remove takes a key's value away, and has record note why in the same step.
func (t *Table[V]) remove(l *load[V], key string, record func()) {
	var had bool
	t.write(l, func() {
		had = l.remove(key)
		record()
	})
	if had && l == t.shown {
		t.tellChange(l, key)
	}
}

func (t *Table[V]) rememberDeletion(l *load[V], key string, at stamp) {
	if at.partition == t.only {
		return
	}
	since := at.published
	if l == t.shown {
		since = max(since, time.Now().UnixMilli()) // a live view's AsOf goes by this machine's clock
	}
	until := since + deletionMargin.Milliseconds() + t.opts.Reader.ClockSkew.Milliseconds()
	l.deleted[key] = entry[int64]{until, at}
}

// sweep forgets the deletions that every partition has been read beyond.
func (l *load[V]) sweep() {
	asOf := l.view.Status().AsOf
	if !asOf.IsZero() {
		l.forgetDeletions(asOf.UnixMilli())
	}
	l.sweepAt = max(2*len(l.deleted), minSweep)
}

// tidy sweeps when no message comes to set that off. It takes applying.
func (t *Table[V]) tidy(l *load[V]) {
	t.applying.Lock()
	defer t.applying.Unlock()
	if len(l.deleted) > 0 {
		l.sweep()
	}
}

// dropEnded takes the reader's word that partitions no longer exist. It takes applying.
func (t *Table[V]) dropEnded(l *load[V], ends []reader.End) {
	t.applying.Lock()
	defer t.applying.Unlock()
	if l.running.Err() != nil {
		return // the next load's head will lack them
	}
	var ended []layout.Name
	for _, end := range ends {
		ended = append(ended, layout.Of(end.Partition))
	}
	t.drop(l, ended)
}

// drop removes the keys of deleted partitions. A topic that was given by name
// keeps them: the broker also deletes one that is only inactive.
func (t *Table[V]) drop(l *load[V], deleted []layout.Name) {
	var removed []string
	t.write(l, func() { removed = l.forget(slices.DeleteFunc(deleted, t.topics.Names)) })
	if l != t.shown {
		return
	}
	for _, key := range removed {
		t.tellChange(l, key)
	}
}

// show swaps in a load that has caught up with head, and tells of how it differs. It takes applying.
func (t *Table[V]) show(l *load[V], head mark.Set) {
	t.applying.Lock()
	defer t.applying.Unlock()
	old := t.shown
	if old == l || l.running.Err() != nil {
		return
	}
	l.routing = nil
	isReload := t.told != nil
	if isReload {
		// A reader gives no End for a partition that was gone before it could begin it again. Its head just lacks that one.
		t.drop(l, l.missingFrom(head))
		l.settle()
	}
	t.mu.Lock()
	t.shown = l
	t.mu.Unlock()
	if t.opts.OnChange != nil {
		for key := range old.values {
			_, kept := l.values[key]
			if !kept {
				t.tellChange(l, key)
			}
		}
		for key, now := range l.values {
			was, had := old.values[key]
			if !had || !reflect.DeepEqual(was.value, now.value) {
				t.tellChange(l, key)
			}
		}
	}
	for key, now := range l.undecodable {
		if now.value != old.undecodable[key].value {
			t.tellFailure(now.value)
		}
	}
	t.change(func() { t.told, t.err = l, nil })
}

func (t *Table[V]) tellChange(l *load[V], key string) {
	if t.opts.OnChange != nil && t.life.Err() == nil {
		e, present := l.values[key]
		t.opts.OnChange(key, e.value, !present)
	}
}

func (t *Table[V]) tellFailure(failure *DecodeError) {
	t.opts.Reader.Logger.Warn("a value does not decode", "view", t.opts.Name, "error", failure)
	tell(t.opts.Hooks.Skipped, error(failure))
	tell(t.opts.OnError, failure)
}
