package mark

import (
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
)

// A Kind says which constructor made a Target.
type Kind uint8

// The kinds of Target.
const (
	NotGiven Kind = iota
	Earliest
	Latest
	At
	After
	Time
	Last
	Resume
	PerPartition
)

// A Spec is a Target taken apart. Constructors check nothing: the reader does.
type Spec struct {
	Kind   Kind
	ID     ID              // At, After
	Time   time.Time       // Time; with Earliest as a start, or Latest as an end, it leaves out what a Time would
	N      int             // Last
	Set    Set             // Resume
	Each   map[string]Spec // PerPartition, by topic or partition name as the user gave it
	Others *Spec           // PerPartition; nil if not given
}

// ForNew is what s means for a partition that appears later.
func (s Spec) ForNew(partition layout.Name) Spec {
	if s.Kind != PerPartition {
		return s
	}
	for given, each := range s.Each {
		if name, _ := layout.Accept(given); name == partition.Topic() {
			return each.ForNew(partition)
		}
	}
	if s.Others == nil {
		return Spec{}
	}
	return s.Others.ForNew(partition)
}

// Times are those of s and of the targets within it.
func (s Spec) Times() (times []time.Time) {
	if s.Kind == Time {
		return []time.Time{s.Time}
	}
	for _, each := range s.Each {
		times = append(times, each.Times()...)
	}
	if s.Others != nil {
		times = append(times, s.Others.Times()...)
	}
	return times
}

// A Target hides a Spec from users.
type Target struct{ spec Spec }

// NewTarget wraps spec, which must not change afterwards.
func NewTarget(spec Spec) Target { return Target{spec} }

// Spec takes t apart.
func (t Target) Spec() Spec { return t.spec }
