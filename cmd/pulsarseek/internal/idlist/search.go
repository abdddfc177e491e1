package idlist

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/position"
)

// A seek costs about as much as reading this far.
const (
	nearEntries = 64
	nearBytes   = 1 << 20
)

// A Search goes through one partition, in the order of its log, for the items that may be there.
type Search struct {
	ahead []*Item
	// at is the last message met, and passed is the bytes met in vain since a find or a jump.
	at     position.Position
	passed int
}

// NewSearch takes the items that are not found yet, and that do not name another partition.
func NewSearch(items []Item, partition layout.Name, head position.Position) *Search {
	s := &Search{}
	for i := range items {
		item := &items[i]
		if !item.Found && item.mayBeIn(partition) && item.ID.Compare(head) <= 0 {
			s.ahead = append(s.ahead, item)
		}
	}
	slices.SortFunc(s.ahead, func(a, b *Item) int { return a.ID.Compare(b.ID) })
	return s
}

func (i *Item) mayBeIn(partition layout.Name) bool {
	if !i.Topic.IsZero() && i.Topic != partition.Topic() {
		return false
	}
	// Some clients give every ID the index 0 or -1, so those may be anywhere.
	index := i.ID.PartitionIndex()
	return index <= 0 || index == partition.Index()
}

// Over reports whether nothing more can be found.
func (s *Search) Over() bool { return len(s.ahead) == 0 }

// Jump returns the entry to go on from, unless it is quicker to read on. The search must not be over.
func (s *Search) Jump() (to position.Position, ok bool) {
	next := s.ahead[0].ID
	distance := next.Entry() - s.at.Entry()
	inSameLedger := !s.at.IsZero() && next.Ledger() == s.at.Ledger()
	isNear := distance <= 1 || distance <= nearEntries && s.passed < nearBytes
	if inSameLedger && isNear {
		return position.Position{}, false
	}
	s.at, s.passed = next.WholeEntry(), 0
	return s.at, true
}

// Meet takes the partition's next message, of so many bytes, and returns an item that wants it, or nil.
// An item with no batch index wants every message of its entry.
func (s *Search) Meet(id position.Position, bytes int) (wants *Item) {
	s.at, s.passed = id, s.passed+bytes
	reached := 0
	var unfinished *Item
	for ; reached < len(s.ahead) && s.ahead[reached].ID.Compare(id) <= 0; reached++ {
		item := s.ahead[reached]
		whole := item.ID.BatchIndex() < 0 && sameEntry(item.ID, id)
		if whole || item.ID.Compare(id) == 0 {
			wants, item.Found, s.passed = item, true, 0
		}
		if whole && !endsEntry(id) {
			unfinished = item
		}
	}
	if unfinished != nil {
		reached--
		s.ahead[reached] = unfinished
	}
	s.ahead = s.ahead[reached:]
	return wants
}

// Wants reports whether an item that is still ahead lies in an entry.
func (s *Search) Wants(entry position.Position) bool {
	return slices.ContainsFunc(s.ahead, func(item *Item) bool { return sameEntry(item.ID, entry) })
}

func endsEntry(id position.Position) bool {
	return id.BatchIndex() < 0 || id.BatchIndex() == id.BatchSize()-1
}

func sameEntry(a, b position.Position) bool {
	return a.Ledger() == b.Ledger() && a.Entry() == b.Entry()
}

// Digest is the same for two lists of the same items, in any order.
func Digest(items []Item) string {
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = item.Topic.String() + " " + item.ID.String()
	}
	slices.Sort(lines)
	hash := sha256.Sum256([]byte(strings.Join(slices.Compact(lines), "\n")))
	return hex.EncodeToString(hash[:6])
}
