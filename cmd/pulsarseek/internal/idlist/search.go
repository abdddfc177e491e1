package idlist

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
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
	at     mark.ID
	passed int
}

// NewSearch takes the items that are not found yet, and that do not name another partition.
// Some clients give every ID the index 0 or -1, so those may be anywhere.
func NewSearch(items []Item, partition string, head mark.ID) *Search {
	name := layout.Of(partition)
	topic, index := name.Topic().String(), name.Index()
	s := &Search{}
	for i := range items {
		item := &items[i]
		if !item.Found && (item.Topic == "" || item.Topic == topic) && (item.ID.Partition() <= 0 || item.ID.Partition() == index) &&
			item.ID.Compare(head) <= 0 {
			s.ahead = append(s.ahead, item)
		}
	}
	slices.SortFunc(s.ahead, func(a, b *Item) int { return a.ID.Compare(b.ID) })
	return s
}

// Over reports whether nothing more can be found.
func (s *Search) Over() bool { return len(s.ahead) == 0 }

// Jump returns the entry to go on from, unless it is quicker to read on. The search must not be over.
func (s *Search) Jump() (to mark.ID, ok bool) {
	next := s.ahead[0].ID
	distance := next.Entry() - s.at.Entry()
	if !s.at.IsZero() && next.Ledger() == s.at.Ledger() && (distance <= 1 || distance <= nearEntries && s.passed < nearBytes) {
		return mark.ID{}, false
	}
	s.at, s.passed = next.WithSlot(mark.Whole, 0), 0
	return s.at, true
}

// Meet takes the partition's next message, of so many bytes, and returns an item that wants it, or nil.
// An item with no batch index wants every message of its entry.
func (s *Search) Meet(id mark.ID, bytes int) (wants *Item) {
	s.at, s.passed = id, s.passed+bytes
	reached := 0
	var unfinished *Item
	for ; reached < len(s.ahead) && s.ahead[reached].ID.Compare(id) <= 0; reached++ {
		item := s.ahead[reached]
		whole := item.ID.Slot() == mark.Whole && sameEntry(item.ID, id)
		if whole || item.ID.Compare(id) == 0 {
			wants, item.Found, s.passed = item, true, 0
		}
		if whole && !id.EndsEntry() {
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
func (s *Search) Wants(entry mark.ID) bool {
	return slices.ContainsFunc(s.ahead, func(item *Item) bool { return sameEntry(item.ID, entry) })
}

func sameEntry(a, b mark.ID) bool { return a.Ledger() == b.Ledger() && a.Entry() == b.Entry() }

// Digest is the same for two lists of the same items, in any order.
func Digest(items []Item) string {
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = item.Topic + " " + item.ID.String()
	}
	slices.Sort(lines)
	hash := sha256.Sum256([]byte(strings.Join(slices.Compact(lines), "\n")))
	return hex.EncodeToString(hash[:6])
}
