// Package caughtup decides whether a view is caught up. It has no clock: it is
// told which head was waited for, how that went, and what is saved.
//
// A head that is fixed can be reached under any rate of writes, and the two
// thresholds, maxLag and half of it, keep the verdict from flapping.
package caughtup

import (
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// A State is the verdict so far.
type State int

const (
	// Starting has yet to process its first head, however long that takes.
	Starting State = iota
	// Saving has processed a head in time, and waits for the checkpoint to cover it.
	Saving
	// CaughtUp has since processed each new head within maxLag.
	CaughtUp
	// Behind has to process a head in half of maxLag.
	Behind
)

// A Wait is for one head to be processed. In Saving it is for the head before to be saved.
type Wait struct {
	Head      mark.Set
	Processed bool
	Took      time.Duration
	// Saved is the checkpoint at the end of the wait.
	Saved mark.Set
}

// After gives the state after a Wait.
func (s State) After(w Wait, maxLag time.Duration) State {
	switch {
	case s == CaughtUp && w.Processed:
		return CaughtUp // the wait ends at maxLag
	case s == Starting && !w.Processed:
		return Starting
	case !w.Processed, s == Behind && w.Took > maxLag/2:
		return Behind
	case Covers(w.Saved, w.Head):
		return CaughtUp
	}
	return Saving
}

// Covers reports whether have has passed all of want.
func Covers(have, want mark.Set) bool { return Missing(have, want).Len() == 0 }

// Missing is what have has not passed. Even an empty partition must be there:
// only a record of it shows that the view has been started on it.
func Missing(have, want mark.Set) mark.Set {
	return want.Filter(func(part mark.Progress) bool {
		got, ok := have.Get(part.Partition)
		return !ok || !got.Covers(part)
	})
}

// Final reports whether a head is enough for a view of compacted topics that stood at before
// when it asked. While it reads the compacted copy, another compaction can take out a value
// in favour of one beyond that head.
func Final(head, before mark.Set) bool {
	for part := range head.All() {
		got, ok := before.Get(part.Partition)
		if !ok || got.InSnapshot() {
			return false
		}
	}
	return true
}

// Lowered follows a head that compaction, retention or a delete has taken away, as a reader
// that never saw it will not get there. One that did see it keeps it as its head
// until it is processed, so no unfinished work is passed.
func Lowered(head, fresh mark.Set) mark.Set {
	var parts []mark.Progress
	for part := range head.All() {
		now, exists := fresh.Get(part.Partition)
		if exists && now.Covers(part) {
			parts = append(parts, part)
		} else if exists {
			parts = append(parts, now)
		}
	}
	return mark.NewSet(parts...)
}

// WithUnflushed raises a head to what is processed and not saved, in each partition that has been
// emptied. The broker names no head there, and a wait must still see those messages flushed.
func WithUnflushed(head, processed, saved mark.Set) mark.Set {
	return head.Merge(Missing(saved, processed).Filter(func(part mark.Progress) bool {
		end, listed := head.Get(part.Partition)
		return listed && end.Through.IsZero()
	}))
}

// A Head is the end of a view's topics, and when it was asked for.
type Head struct {
	Set   mark.Set
	Asked time.Time
}

// Freshness knows up to when a view has every message.
type Freshness struct {
	// Processed is the last head to be processed, and Saved one that the checkpoint covers.
	Processed, Saved Head
	// saving is the one that it is to cover next. Under steady writes the newest may never be.
	saving Head
}

// Note takes in a head that is processed, which may be zero, and the checkpoint.
func (f *Freshness) Note(processed Head, saved mark.Set) {
	if processed.Asked.After(f.Processed.Asked) {
		f.Processed = processed
	}
	switch {
	case saved.Covers(f.Processed.Set):
		f.Saved, f.saving = f.Processed, f.Processed
	case saved.Covers(f.saving.Set):
		f.Saved, f.saving = f.saving, f.Processed
	}
}
