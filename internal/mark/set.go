package mark

import (
	"errors"
	"iter"
	"slices"

	"github.com/pulsarseek/pulsarseek/internal/layout"
)

// Progress says how far one partition has been read, with the evidence that a
// resume needs. Times are Unix milliseconds, and 0 when not known.
type Progress struct {
	Partition layout.Name
	// Through is the last thing passed. "None" means the earliest.
	Through ID
	// Replay, if set, is the entry to read again from, because a chunked
	// message that began there may end after Through.
	Replay ID
	// Snapshot, until Through has passed it, is the end of the compacted copy that
	// reading began with. What compaction removes after it may be a deletion that is owed.
	Snapshot ID
	// NotBefore holds back messages after Through that were published earlier.
	NotBefore int64
	// NotBeforeThrough is the head as of when NotBefore was resolved. NotBefore lasts at least so far.
	NotBeforeThrough ID
	// Disorder is how far publish times were seen to go back around NotBefore. It lasts as long.
	Disorder int64
	// Started says that a message which NotBefore lets through has been passed. It lasts as long too.
	Started bool
	// Ahead is what has been handed out after Through, and is not to be again.
	Ahead Ahead
	// Published is the publish time of the last message passed.
	Published int64
	// Index is the broker's entry index at Through, if Indexed.
	Index   uint64
	Indexed bool
	// Fingerprint is a hash of the message at Through, or 0.
	Fingerprint uint32
	// Head is the newest message known to have been stored.
	Head ID
	// WasEmpty says that the partition was empty when reading began, so that even its
	// first message is owed. A Progress with neither Through nor Head says so too.
	WasEmpty bool
	// Created is when the topic was created, as its admin API says.
	Created int64
	// Sparse says that the partition has held entries that are not messages,
	// such as transaction markers, so that a jump in Index proves no loss.
	Sparse bool
	// Producer is a hash of a producer's name, or 0 if none is known. NextSequence is
	// the sequence ID that this producer's next entry should have.
	Producer     uint32
	NextSequence int64
}

// Covers reports whether p has passed all that q has.
func (p Progress) Covers(q Progress) bool {
	passed := p.Through.After()
	return !passed.Before(q.throughNeeds()) && q.Ahead.Beyond(passed).Without(p.Ahead).IsZero()
}

// AwaitsStart reports whether p is from a start time, and has passed only messages before that.
func (p Progress) AwaitsStart() bool { return p.NotBefore != 0 && !p.Started }

// PrecedesStart reports whether a publish time shows that its entry, and all before it, are from before the start time.
func (p Progress) PrecedesStart(published int64) bool {
	return p.AwaitsStart() && published > 0 && published < p.NotBefore-2*p.Disorder
}

// InSnapshot reports whether some of the starting snapshot is still to come.
func (p Progress) InSnapshot() bool { return p.Through.After().Before(p.Snapshot.After()) }

// Needs is the least cut that covers p. A known batch size does not raise it,
// so that a position still covers itself after a trip through text.
func (p Progress) Needs() Cut {
	if end := p.Ahead.End(); p.throughNeeds().Before(end) {
		return end
	}
	return p.throughNeeds()
}

func (p Progress) throughNeeds() Cut { return p.Through.WithSlot(p.Through.slot, 0).After() }

// A Set holds the Progress of some partitions. It is immutable.
type Set struct {
	parts []Progress          // by topic and then by index
	index map[layout.Name]int // into parts, by Key
}

// ErrOtherTopics is in the mismatch of a checkpoint that differs in nothing but its topics.
var ErrOtherTopics = errors.New("was saved for other topics")

// NewSet returns a Set of the given partitions. Of two with one Key, the later counts.
func NewSet(parts ...Progress) Set {
	if len(parts) == 0 {
		return Set{}
	}
	s := Set{make([]Progress, 0, len(parts)), make(map[layout.Name]int, len(parts))}
	for _, p := range parts {
		if at, ok := s.index[p.Partition.Key()]; ok {
			s.parts[at] = p
		} else {
			s.index[p.Partition.Key()], s.parts = len(s.parts), append(s.parts, p)
		}
	}
	if order := func(a, b Progress) int { return a.Partition.Compare(b.Partition) }; !slices.IsSortedFunc(s.parts, order) {
		slices.SortFunc(s.parts, order)
		for at := range s.parts {
			s.index[s.parts[at].Partition.Key()] = at
		}
	}
	return s
}

// Len is the number of partitions.
func (s Set) Len() int { return len(s.parts) }

// Get looks a partition up by its full name.
func (s Set) Get(partition layout.Name) (Progress, bool) {
	if at, ok := s.index[partition.Key()]; ok {
		return s.parts[at], true
	}
	return Progress{}, false
}

// All yields the partitions by topic and then by index.
func (s Set) All() iter.Seq[Progress] { return slices.Values(s.parts) }

// Names are the partitions' full names, in the order of All.
func (s Set) Names() []layout.Name {
	names := make([]layout.Name, len(s.parts))
	for i := range s.parts {
		names[i] = s.parts[i].Partition
	}
	return names
}

// Filter returns the partitions for which keep is true.
func (s Set) Filter(keep func(Progress) bool) Set {
	var kept []Progress
	for _, p := range s.parts {
		if keep(p) {
			kept = append(kept, p)
		}
	}
	return NewSet(kept...)
}

// HasLedgerStart reports whether a partition stands before the first entry of a ledger, as an idle cursor does.
func (s Set) HasLedgerStart() bool {
	return slices.ContainsFunc(s.parts, func(p Progress) bool { return p.Through.entry < 0 })
}

// WithoutEmptyLedgers moves such a partition back to its head, if that is earlier: nothing lies between them.
func (s Set) WithoutEmptyLedgers(heads Set) Set {
	parts := slices.Clone(s.parts)
	for i, p := range parts {
		if head, ok := heads.Get(p.Partition); ok && p.Through.entry < 0 {
			parts[i].Through = p.Through.AtMost(head.Through)
		}
	}
	return NewSet(parts...)
}

// Covers reports whether s has passed all that t has. A partition that s
// lacks stands at its earliest.
func (s Set) Covers(t Set) bool {
	for _, q := range t.parts {
		if p, _ := s.Get(q.Partition); !p.Covers(q) {
			return false
		}
	}
	return true
}

// Merge returns the further Progress of each partition of s and t.
func (s Set) Merge(t Set) Set {
	if len(s.parts) == 0 {
		return t
	}
	merged := slices.Clone(s.parts)
	for _, q := range t.parts {
		if at, ok := s.index[q.Partition.Key()]; ok {
			merged[at] = further(merged[at], q)
		} else {
			merged = append(merged, q)
		}
	}
	return NewSet(merged...)
}

// further picks the Progress that has passed more, and between equals the one
// with more evidence. What either knows of the whole partition is kept.
func further(p, q Progress) Progress {
	order := p.Through.After().Compare(q.Through.After())
	if order < 0 || order == 0 && (p.Fingerprint == 0 || q.Fingerprint != 0) {
		p, q = q, p
	}
	if order == 0 {
		p.NotBefore, p.WasEmpty = max(p.NotBefore, q.NotBefore), p.WasEmpty || q.WasEmpty
		p.Replay = Earlier(p.Replay, q.Replay)
		p.NotBeforeThrough = Later(p.NotBeforeThrough, q.NotBeforeThrough)
		p.Disorder = max(p.Disorder, q.Disorder)
		p.Started = p.Started || q.Started
	}
	p.Ahead = p.Ahead.With(q.Ahead.Reaches()...).Beyond(p.Through.After())
	if p.Head.Compare(q.Head) < 0 {
		p.Head = q.Head
	}
	if q.Partition.IsPartition() {
		p.Partition = q.Partition
	}
	if p.Created == 0 {
		p.Created = q.Created
	}
	p.Sparse = p.Sparse || q.Sparse
	return p
}
