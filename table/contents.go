package table

import (
	"maps"
	"math"
	"slices"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// This file decides which message counts for a key, and when a missing key was deleted. It has no lock and no clock.

// A pass is one reading of a partition from its start. A loss ends it, and the next begins.
type pass struct {
	partition layout.Name
	// firstLedger is that of the first message, or noLedger until there is one.
	firstLedger int64
	// compacted says that the pass began in the compacted copy. Retention then removes
	// nothing that compaction has not seen, so the topic keeps every key that the pass has read.
	compacted bool
	// through is the furthest message that this pass or an earlier one has applied,
	// and newest is the latest of their publish times.
	through mark.ID
	newest  int64
	// cause is what ended the pass before, if there was one.
	cause error
	// breach is nil unless the table may lack something of the partition.
	breach *breach
}

// A breach is a stop that counts as a loss until the topic shows that it still has all that matters.
type breach struct {
	cause error
	// ledger is where the messages that were missed begin. Retention takes the oldest ledgers
	// first, so it has taken none of them if the topic still has a message as old as that.
	ledger int64
	// fromStart says that the partition had given no message. Any compacted copy is then as good as at Open.
	fromStart bool
}

// begin takes in the first message of a pass.
func (p *pass) begin(ledger int64, inCopy bool) {
	p.firstLedger, p.compacted = ledger, inCopy
	if p.breach == nil {
		return
	}
	stillStored := ledger <= p.breach.ledger
	copySuffices := p.breach.fromStart && inCopy
	if stillStored || copySuffices {
		p.breach = nil
	}
}

const noLedger = math.MaxInt64

// repeats reports whether a message has been applied before. The time tells it from
// one of a cluster that was set up afresh, whose positions begin again.
func (p *pass) repeats(id mark.ID, published int64) bool {
	return !p.through.IsZero() && id.Compare(p.through) <= 0 && published <= p.newest
}

// An origin is a ledger, as one pass has read it.
type origin struct {
	*pass
	ledger int64
}

// A stamp says where and when a key was written. Times are Unix milliseconds.
type stamp struct {
	*origin
	published int64
}

// replaces reports whether the message of s, which has just been read, counts in place of that of old.
// Pulsar orders nothing across partitions, and keys move among them when a topic grows.
func (s stamp) replaces(old stamp) bool {
	switch {
	case s.partition == old.partition:
		return true
	case s.published != old.published:
		return s.published > old.published
	}
	return s.partition.Compare(old.partition) > 0 // so that all tables agree
}

type entry[V any] struct {
	value V
	stamp
}

// contents are what a load has read. A key is in at most one of values, undecodable and deleted.
type contents[V any] struct {
	values      map[string]entry[V]
	undecodable map[string]entry[*DecodeError]
	// deleted keeps out an older value that another partition has yet to deliver.
	// Each has the time up to which all partitions must be read before it is forgotten.
	deleted map[string]entry[int64]
	// passes are those under way, by the partition's Key.
	passes map[layout.Name]*pass
	// read has the Key of each partition that has given this load a message.
	read map[layout.Name]bool
	// loss is why settle has found that values may be missing or out of date, or nil.
	loss error
}

func newContents[V any]() contents[V] {
	return contents[V]{
		values: map[string]entry[V]{}, undecodable: map[string]entry[*DecodeError]{},
		deleted: map[string]entry[int64]{}, passes: map[layout.Name]*pass{}, read: map[layout.Name]bool{},
	}
}

// clone shares the passes, which only one load at a time changes.
func (c *contents[V]) clone() contents[V] {
	return contents[V]{
		values: maps.Clone(c.values), undecodable: maps.Clone(c.undecodable),
		deleted: maps.Clone(c.deleted), passes: maps.Clone(c.passes), read: map[layout.Name]bool{},
	}
}

// passOver returns the pass that is under way in a partition.
func (c *contents[V]) passOver(partition layout.Name) *pass {
	key := partition.Key()
	if c.passes[key] == nil {
		c.passes[key] = &pass{partition: partition, firstLedger: noLedger}
	}
	return c.passes[key]
}

// A stop is a place where a partition cannot go on.
type stop struct {
	partition layout.Name
	// after is the last position passed, and before the message that follows the gap, or zero.
	after, before mark.ID
	// evident says that something shows that messages were there.
	evident bool
	cause   error
}

// restart begins a new pass over a partition. Its keys stay until settle has judged them.
func (c *contents[V]) restart(at stop) {
	old := c.passOver(at.partition)
	next := &pass{partition: old.partition, firstLedger: noLedger, through: old.through, newest: old.newest, cause: at.cause, breach: old.breach}
	fromStart := old.through.IsZero()
	switch {
	case next.breach != nil, old.compacted:
	case !fromStart || at.evident:
		next.breach = &breach{cause: at.cause, ledger: at.after.Ledger(), fromStart: fromStart}
	case !at.before.IsZero(): // nothing shows a message in the gap, but the one after it is still due
		next.breach = &breach{cause: at.cause, ledger: at.before.Ledger(), fromStart: true}
	}
	c.passes[at.partition.Key()] = next
}

// confirmed reports whether a stamp is from the pass that is under way.
func (c *contents[V]) confirmed(s stamp) bool { return c.passes[s.partition.Key()] == s.pass }

// confirm notes that a pass has met a message of key again, so the topic still has the key.
func (c *contents[V]) confirm(key string, from *origin) {
	confirmIn(c.values, key, from)
	confirmIn(c.undecodable, key, from)
}

func confirmIn[T any](entries map[string]entry[T], key string, from *origin) {
	e, ok := entries[key]
	if ok && e.partition == from.partition && e.pass != from.pass {
		e.origin = from
		entries[key] = e
	}
}

// admits reports whether a message is newer than what is known of its key.
func (c *contents[V]) admits(key string, s stamp) bool {
	value, ok := c.values[key]
	if ok {
		return s.replaces(value.stamp)
	}
	failure, ok := c.undecodable[key]
	if ok {
		return s.replaces(failure.stamp)
	}
	deletion, ok := c.deleted[key]
	if ok {
		return s.replaces(deletion.stamp)
	}
	return true
}

func (c *contents[V]) put(key string, e entry[V]) {
	delete(c.undecodable, key)
	delete(c.deleted, key)
	c.values[key] = e
}

// remove leaves no trace of a key, and reports whether it had a value.
func (c *contents[V]) remove(key string) (had bool) {
	_, had = c.values[key]
	delete(c.values, key)
	delete(c.undecodable, key)
	delete(c.deleted, key)
	return had
}

// forgetDeletions is told a time up to which every partition has been read.
func (c *contents[V]) forgetDeletions(asOf int64) {
	kept := map[string]entry[int64]{} // a map gives no memory back
	for key, e := range c.deleted {
		if e.value > asOf {
			kept[key] = e
		}
	}
	c.deleted = kept
}

// missingFrom returns the partitions that only earlier loads have read, and that head lacks.
// One that this load has read may be newer than head.
func (c *contents[V]) missingFrom(head mark.Set) (missing []layout.Name) {
	for key, p := range c.passes {
		_, listed := head.Get(key)
		if !listed && !c.read[key] {
			missing = append(missing, p.partition)
		}
	}
	return missing
}

// forget takes partitions out, with their keys and their breaches. It returns the keys that had a value.
func (c *contents[V]) forget(partitions []layout.Name) (removed []string) {
	before := len(c.passes)
	for _, partition := range partitions {
		delete(c.passes, partition.Key())
	}
	if len(c.passes) == before {
		return nil
	}
	forgotten := func(s stamp) bool { return c.passes[s.partition.Key()] == nil }
	maps.DeleteFunc(c.undecodable, func(_ string, e entry[*DecodeError]) bool { return forgotten(e.stamp) })
	for key, e := range c.values {
		if forgotten(e.stamp) {
			delete(c.values, key)
			removed = append(removed, key)
		}
	}
	c.loss = c.firstBreach()
	return removed
}

// settle is for when all passes have reached the head. It judges the keys that they have not met
// again: those that were deleted it removes, and the others stay. A breach that is left then stays too.
func (c *contents[V]) settle() {
	maps.DeleteFunc(c.undecodable, func(_ string, e entry[*DecodeError]) bool { return !c.confirmed(e.stamp) })
	for key, e := range c.values {
		now := c.passes[e.partition.Key()]
		switch {
		case now == e.pass:
		case e.compacted, now.firstLedger <= e.ledger: // retention has not taken it
			delete(c.values, key)
		case now.breach == nil:
			now.breach = &breach{cause: now.cause, ledger: -1}
		}
	}
	for _, p := range c.passes {
		if p.breach != nil {
			p.breach.fromStart = false // a later compaction comes too late
		}
	}
	c.loss = c.firstBreach()
}

// firstBreach is the cause of the first partition's that has one, or nil.
func (c *contents[V]) firstBreach() error {
	for _, key := range slices.SortedFunc(maps.Keys(c.passes), layout.Name.Compare) {
		b := c.passes[key].breach
		if b != nil {
			return b.cause
		}
	}
	return nil
}
