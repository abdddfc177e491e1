package layout

import "slices"

// A Partition is one that the broker lists.
type Partition struct {
	Name Name
	// Parents must be finished before it begins. The partitions of a partitioned topic have none.
	Parents []Name
}

// Roots are partitions that have no parents.
func Roots(names []Name) []Partition {
	partitions := make([]Partition, len(names))
	for i, name := range names {
		partitions[i].Name = name
	}
	return partitions
}

// A Layout is the partitions of a Selection that one listing has shown. Given how far a reader has
// come with the partitions that it knows, it says which are new, gone, blocked or ended. It is immutable.
type Layout struct {
	selection Selection
	listing   []Partition
	// byKey has the listing by Name.Key. A key has two while a topic is replaced by one of the other kind.
	byKey map[Name][]Partition
	// topics are those with a partition in the listing.
	topics map[Name]bool
}

// New returns the Layout of a listing.
func New(selection Selection, listing []Partition) Layout {
	l := Layout{selection: selection, listing: listing, byKey: make(map[Name][]Partition, len(listing)), topics: map[Name]bool{}}
	for _, p := range listing {
		key := p.Name.Key()
		l.byKey[key] = append(l.byKey[key], p)
		l.topics[p.Name.Topic()] = true
	}
	return l
}

// ListedAs is the name under which a partition is listed, or zero if it is not. That is
// another name if a plain topic has come back with partitions, or the other way round.
func (l Layout) ListedAs(partition Name) Name {
	listed := l.byKey[partition.Key()]
	if len(listed) == 0 {
		return Name{}
	}
	if slices.ContainsFunc(listed, func(p Partition) bool { return p.Name == partition }) {
		return partition
	}
	return listed[0].Name
}

// A Stage is how far a reader has come with a partition.
type Stage int

const (
	// Unread is known from a saved Set or an earlier listing, and has not been begun.
	Unread Stage = iota
	// Open has been begun. A listing does not end it: its stream may have more, and finds out for itself.
	Open
	// Finished has been received to its end, and will never have more.
	Finished
	// Missing is one that its own broker does not have. What was lost with it has yet to be told.
	Missing
	// Deleted is Missing, and that has been told.
	Deleted
)

// A Known is a partition that a reader knows of.
type Known struct {
	Name  Name
	Stage Stage
	// Processed says that all that has been received is processed, and that each gap has been skipped.
	Processed bool
	// EndsFirst says that it cannot come back. A new partition of its name waits for its end, and is then New.
	EndsFirst bool
}

// Changes are what a listing means for a reader. Each list is in the order of the listing, or of what was known.
type Changes struct {
	// New may be begun.
	New []Name
	// Blocked would be New, but have an ancestor that is unfinished.
	Blocked []Name
	// Gone were never begun, and no longer exist.
	Gone []Name
	// Unlisted were Finished, and have been deleted since. They may be Back or Ended too.
	Unlisted []Name
	// Back were deleted, and exist again under these names.
	Back []Name
	// Reshaped are listed under another name, and were not free to go, or were not seen to.
	Reshaped []Name
	// Ended are deleted and done with. The reader is to forget them.
	Ended []End
}

// An End is the end of a partition.
type End struct {
	Name Name
	// MayReturn says that a name in the Selection now stands for nothing, and would stand for this partition again.
	// A checkpoint keeps such a partition, as only that shows the name to be right. It drops any other.
	MayReturn bool
}

// Changes compares the listing with the partitions that are known, of which no two have the same Key.
func (l Layout) Changes(known []Known) Changes {
	var c Changes
	byKey := make(map[Name]Known, len(known))
	for _, k := range known {
		byKey[k.Name.Key()] = k
		l.compare(k, &c)
	}
	for _, end := range c.Ended {
		delete(byKey, end.Name.Key())
	}
	for _, p := range l.listing {
		key := p.Name.Key()
		isFirstOfKey := l.byKey[key][0].Name == p.Name
		switch {
		case byKey[key].Stage != Unread || !isFirstOfKey:
		case l.isBlocked(p, byKey):
			c.Blocked = append(c.Blocked, p.Name)
		default:
			c.New = append(c.New, p.Name)
		}
	}
	return c
}

// compare adds to c what has become of one known partition.
func (l Layout) compare(k Known, c *Changes) {
	listedAs := l.ListedAs(k.Name)
	isListed := !listedAs.IsZero()
	if k.Stage == Finished && listedAs != k.Name && !l.selection.Names(k.Name) {
		c.Unlisted = append(c.Unlisted, k.Name)
		k.Stage = Deleted
	}
	switch k.Stage {
	case Unread:
		if !isListed {
			c.Gone = append(c.Gone, k.Name)
		}
	case Open, Finished:
		if isListed && listedAs != k.Name {
			c.Reshaped = append(c.Reshaped, k.Name)
		}
	case Missing: // nothing happens to it until its gap has been told
	case Deleted:
		if isListed && !k.EndsFirst {
			c.Back = append(c.Back, listedAs)
		} else if k.Processed {
			c.Ended = append(c.Ended, l.end(k.Name))
		}
	}
}

// Additions is Changes for a listing of which some has failed, so that it cannot show anything to be gone.
func (l Layout) Additions(known []Known) Changes {
	c := l.Changes(known)
	awaitsEnd := func(name Name) bool {
		return slices.ContainsFunc(c.Ended, func(end End) bool { return end.Name.Key() == name.Key() })
	}
	return Changes{New: slices.DeleteFunc(c.New, awaitsEnd), Blocked: c.Blocked, Back: c.Back}
}

// Ends is Changes for a reader that lists no more, so that nothing is new and nothing comes back.
func (l Layout) Ends(known []Known) Changes {
	var c Changes
	for _, k := range known {
		if k.Stage == Deleted && k.Processed {
			c.Ended = append(c.Ended, l.end(k.Name))
		}
	}
	return c
}

func (l Layout) end(partition Name) End {
	topic := partition.Topic()
	isSurplus := l.topics[topic] && l.selection.named[topic]
	return End{Name: partition, MayReturn: l.selection.Names(partition) && !isSurplus}
}

// isBlocked reports whether any ancestor of p is unfinished. One that is neither listed nor known holds nothing up.
func (l Layout) isBlocked(p Partition, known map[Name]Known) bool {
	if len(p.Parents) == 0 {
		return false
	}
	seen := map[Name]bool{}
	for ancestors := slices.Clone(p.Parents); len(ancestors) > 0; ancestors = ancestors[1:] {
		key := ancestors[0].Key()
		if seen[key] {
			continue
		}
		seen[key] = true
		k, isKnown := known[key]
		listed := l.byKey[key]
		isFinished := k.Processed && (k.Stage == Finished || k.Stage == Deleted)
		if !isFinished && (isKnown || len(listed) > 0) {
			return true
		}
		for _, ancestor := range listed {
			ancestors = append(ancestors, ancestor.Parents...)
		}
	}
	return false
}
