package until

import (
	"iter"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// A Range is a reader's Until. It is open for as long as a new partition could
// have messages within it.
type Range struct {
	target mark.Spec
	skew   int64
	closed bool
}

// NewRange returns an open Range. skew is in milliseconds.
func NewRange(target mark.Spec, skew int64) Range { return Range{target: target, skew: skew} }

// Closed reports whether a partition that appears from now on is out of range.
func (r Range) Closed() bool { return r.closed }

// ForNew is the Bound of a partition that appears after Open. Only a time can
// take in any of it: every other end was fixed when it had nothing.
func (r Range) ForNew(partition layout.Name) Bound {
	switch target := r.target.ForNew(partition); target.Kind {
	case mark.NotGiven:
		return Bound{}
	case mark.Time:
		return Before(target.Time, r.skew)
	}
	return Bound{}.Through(mark.ID{})
}

// Listed closes r, if it can, after a whole listing that was asked for at
// askedAt. bounds are those of all the partitions, with the ones that it found.
func (r Range) Listed(askedAt time.Time, bounds iter.Seq[Bound]) Range {
	// Ends for some partitions close the range if the reader has no others.
	var eachEnds bool
	if r.target.Kind == mark.PerPartition {
		for b := range bounds {
			if eachEnds = b.FixedBy(askedAt); !eachEnds {
				break
			}
		}
	}
	r.closed = r.closed || eachEnds || endsAll(r.target) && r.NextDue(askedAt).IsZero()
	return r
}

// endsAll reports whether target has an end for any partition at all.
func endsAll(target mark.Spec) bool {
	if target.Kind != mark.PerPartition {
		return target.Kind != mark.NotGiven
	}
	for _, each := range target.Each {
		if !endsAll(each) {
			return false
		}
	}
	return target.Others != nil && endsAll(*target.Others)
}

// NextDue is the first moment after t at which one of r's times falls due, or zero.
func (r Range) NextDue(t time.Time) (next time.Time) {
	for _, end := range r.target.Times() {
		if due := Before(end, r.skew).time.due(); due.After(t) && (next.IsZero() || due.Before(next)) {
			next = due
		}
	}
	return next
}

// Due reports whether one of r's times is due at t, so that the end of the read may wait on the broker's answers.
func (r Range) Due(t time.Time) bool {
	first := r.NextDue(time.Time{})
	return !first.IsZero() && !t.Before(first)
}
