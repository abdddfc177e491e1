// Package entries does the arithmetic of a durable cursor: which entries are
// unacknowledged, how many messages they hold, and where a reset must go. It is pure.
package entries

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"
	"sort"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// An ID names a stored entry, or with Entry -1 the start of a ledger.
type ID struct{ Ledger, Entry int64 }

// Start is before every entry, and End after.
var (
	Start = ID{-1, -1}
	End   = ID{math.MaxInt64, 0}
)

// Of is the entry that holds a message, or Start for "none".
func Of(id mark.ID) ID {
	if id.IsZero() {
		return Start
	}
	return ID{id.Ledger(), id.Entry()}
}

// In is id as a position in the named partition. Start is "none".
func (id ID) In(partition layout.Name) mark.ID {
	if id.Ledger < 0 {
		return mark.ID{}
	}
	index := partition.Index()
	return mark.NewID(id.Ledger, id.Entry, mark.Whole, index)
}

// Before reports whether id comes before other.
func (id ID) Before(other ID) bool {
	return cmp.Or(cmp.Compare(id.Ledger, other.Ledger), cmp.Compare(id.Entry, other.Entry)) < 0
}

// Plus stays within the ledger.
func (id ID) Plus(n int64) ID { return ID{id.Ledger, id.Entry + n} }

func (id ID) String() string { return fmt.Sprintf("%d:%d", id.Ledger, id.Entry) }

// A Set is some entries of one partition. It is immutable, and takes memory for
// each stretch of neighbours, however long that is.
type Set []span

// A span is never empty, and includes both ends.
type span struct{ ledger, first, last int64 }

func (s span) start() ID { return ID{s.ledger, s.first} }
func (s span) end() ID   { return ID{s.ledger, s.last} }

// reaching is the index of the first span that has an entry at or after id.
func (s Set) reaching(id ID) int {
	if len(s) == 0 || !s[0].end().Before(id) {
		return 0
	}
	return sort.Search(len(s), func(i int) bool { return !s[i].end().Before(id) })
}

// Next returns the first entry at or after id.
func (s Set) Next(id ID) (next ID, found bool) {
	switch at := s.reaching(id); {
	case at == len(s):
		return ID{}, false
	case id.Before(s[at].start()):
		return s[at].start(), true
	}
	return id, true
}

// Has reports whether id is in s.
func (s Set) Has(id ID) bool {
	next, found := s.Next(id)
	return found && next == id
}

// Last is the last entry, or Start if there is none.
func (s Set) Last() ID {
	if len(s) == 0 {
		return Start
	}
	return s[len(s)-1].end()
}

// within yields the spans from from through through, cut to fit.
func (s Set) within(from, through ID) iter.Seq[span] {
	return func(yield func(span) bool) {
		if through.Before(from) {
			return
		}
		for _, part := range s[s.reaching(from):] {
			if part.ledger == from.Ledger {
				part.first = max(part.first, from.Entry)
			}
			if through.Before(part.start()) {
				return
			}
			if part.ledger == through.Ledger {
				part.last = min(part.last, through.Entry)
			}
			if !yield(part) {
				return
			}
		}
	}
}

// Within returns the entries from from through through.
func (s Set) Within(from, through ID) Set {
	if len(s) == 0 || !s[0].start().Before(from) && !through.Before(s.Last()) {
		return s
	}
	return slices.Collect(s.within(from, through))
}

// Count is the number of entries from from through through.
func (s Set) Count(from, through ID) (n int64) {
	for part := range s.within(from, through) {
		n += part.last - part.first + 1
	}
	return n
}

// Len is the number of entries.
func (s Set) Len() int64 { return s.Count(Start, End) }

// Back returns the entry n before id, or else the first. It is id if none is before it.
func (s Set) Back(id ID, n int64) ID {
	for _, part := range slices.Backward(s.Within(Start, id.Plus(-1))) {
		if n <= 0 {
			break
		}
		id = ID{part.ledger, max(part.first, part.last-n+1)}
		n -= part.last - part.first + 1
	}
	return id
}

// Minus returns the entries that other lacks.
func (s Set) Minus(other Set) (rest Set) {
	from := Start
	for _, part := range other {
		rest, from = slices.AppendSeq(rest, s.within(from, part.start().Plus(-1))), part.end().Plus(1)
		for len(s) > 0 && s[0].end().Before(from) {
			s = s[1:] // so that nothing has to be searched for
		}
	}
	return slices.AppendSeq(rest, s.within(from, End))
}
