package layout

// Start is Changes for a reader that has begun nothing. saved are the partitions of the Set that it
// resumes from, if any. Those that the Selection does not cover are none of its business.
func (l Layout) Start(saved []Name) Changes {
	var c Changes
	known := make(map[Name]Known, len(saved))
	for _, name := range saved {
		if l.selection.Covers(name) {
			k := Known{Name: name, Stage: Unread}
			known[name.Key()] = k
			l.compare(k, &c)
		}
	}
	for _, p := range l.listing {
		if l.isBlocked(p, known) {
			c.Blocked = append(c.Blocked, p.Name)
		} else {
			c.New = append(c.New, p.Name)
		}
	}
	return c
}

// Doubted are the expected partitions that only a namespace's listing says are gone. That may be stale,
// so their own brokers must be asked. The broker's word on a topic that was given by name is enough.
func (l Layout) Doubted(expected []Name) (doubted []Name) {
	for _, name := range expected {
		if l.ListedAs(name).IsZero() && l.selection.Matches(name) && !l.selection.Names(name) {
			doubted = append(doubted, name)
		}
	}
	return doubted
}

// A Saved tells why a saved Set lacks a partition.
type Saved struct {
	selection Selection
	// topics are those that the Set has a partition of.
	topics map[Name]bool
	whole  bool
}

// NewSaved takes the partitions of a Set. whole says that it was saved by a reader of the same Selection.
func NewSaved(selection Selection, partitions []Name, whole bool) Saved {
	s := Saved{selection: selection, topics: map[Name]bool{}, whole: whole}
	for _, name := range partitions {
		s.topics[name.Topic()] = true
	}
	return s
}

// Predates reports whether a partition that the Set lacks was made after the Set was saved,
// so that all of it is due. Otherwise the Set was for fewer topics, or says nothing at all.
func (s Saved) Predates(partition Name) bool {
	if len(s.topics) == 0 {
		return false
	}
	return s.whole || s.topics[partition.Topic()] || !s.selection.Names(partition)
}
