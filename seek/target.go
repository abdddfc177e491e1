// Package seek says where to start or stop reading.
//
// A [Target] names a place between two messages. A reader's From and Until are
// both Targets, so a range is half open: from At(a) until At(b) holds a and not
// b, and from Time(noon) until Time(one) shares no message with the next hour.
//
// Build a Target with a constructor, or read one from a flag or a file with
// [Parse]. Constructors check nothing: the reader says if a Target does not fit.
package seek

import (
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
)

// A Target names a place between two messages, in each partition that is read.
// It is immutable. The zero Target is "not given", and an error for Seek.
type Target mark.Target

func target(spec mark.Spec) Target { return Target(mark.NewTarget(spec)) }

func (t Target) spec() mark.Spec { return mark.Target(t).Spec() }

// Earliest is before the first message that the broker still has.
func Earliest() Target { return target(mark.Spec{Kind: mark.Earliest}) }

// Latest is after the last message, as of Open or Seek.
func Latest() Target { return target(mark.Spec{Kind: mark.Latest}) }

// At is just before p, so reading from it begins with p.
func At(p position.Position) Target { return target(mark.Spec{Kind: mark.At, ID: mark.ID(p)}) }

// After is just after p. If p has no batch index, that is after its whole entry.
func After(p position.Position) Target { return target(mark.Spec{Kind: mark.After, ID: mark.ID(p)}) }

// Time is before the first message published at or after t. Publish times need not be in
// order: as a start it also leaves out the earlier messages that follow that one, and as an
// end it also takes them in. docs/guarantees.md says how far a reader looks for them.
func Time(t time.Time) Target { return target(mark.Spec{Kind: mark.Time, Time: t.Round(0)}) }

// Last is before the last n messages of each partition, or all of them if there
// are fewer.
func Last(n int) Target { return target(mark.Spec{Kind: mark.Last, N: n}) }

// Resume is just after all that s has read. A partition that s lacks starts at
// its earliest. It is an error if s has partitions and none of the reader's topics.
func Resume(s position.Set) Target { return target(mark.Spec{Kind: mark.Resume, Set: mark.Set(s)}) }

// PerPartition gives topics or single partitions, by short or full name, a
// target each. A partition's own name beats its topic's. The rest take others,
// where zero means the earliest as a start, and no bound as an end.
func PerPartition(targets map[string]Target, others Target) Target {
	spec := mark.Spec{Kind: mark.PerPartition, Each: make(map[string]mark.Spec, len(targets))}
	for name, t := range targets {
		spec.Each[name] = t.spec()
	}
	if !others.IsZero() {
		rest := others.spec()
		spec.Others = &rest
	}
	return target(spec)
}

// IsZero reports whether t is "not given".
func (t Target) IsZero() bool { return t.spec().Kind == mark.NotGiven }

// Position returns the position of a target from At or After.
func (t Target) Position() (position.Position, bool) {
	spec := t.spec()
	return position.Position(spec.ID), spec.Kind == mark.At || spec.Kind == mark.After
}

// Time returns the time of a target from Time.
func (t Target) Time() (time.Time, bool) {
	spec := t.spec()
	return spec.Time, spec.Kind == mark.Time
}

// Set returns the Set of a target from Resume.
func (t Target) Set() (position.Set, bool) {
	spec := t.spec()
	return position.Set(spec.Set), spec.Kind == mark.Resume
}

// PerPartition returns what a target from PerPartition was made of.
func (t Target) PerPartition() (targets map[string]Target, others Target, ok bool) {
	spec := t.spec()
	if spec.Kind != mark.PerPartition {
		return nil, Target{}, false
	}
	targets = make(map[string]Target, len(spec.Each))
	for name, each := range spec.Each {
		targets[name] = target(each)
	}
	if spec.Others != nil {
		others = target(*spec.Others)
	}
	return targets, others, true
}
