package reader

import (
	"context"
	"fmt"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader/internal/cursor"
	"github.com/pulsarseek/pulsarseek/reader/internal/until"
	"github.com/pulsarseek/pulsarseek/seek"
)

// Resolve says where t is just now in each partition of the named topics: the Set
// that a reader's Position would be after a Seek to t. For a time, that is before the first
// message published then or later. Earlier ones may follow it, and a reader that resumes leaves those out.
func Resolve(ctx context.Context, client pulsar.Client, names []string, t seek.Target) (position.Set, error) {
	s, err := newSettings(Options{Topics: names})
	if err != nil {
		return position.Set{}, err
	}
	if t.IsZero() {
		return position.Set{}, errNoTarget
	}
	directory, err := topics.Open(client, s.selection, s.source, nil)
	if err != nil {
		return position.Set{}, err
	}
	defer directory.Close()
	partitions, err := directory.List(ctx, topics.FirstPatience, mark.Set{})
	if err != nil {
		return position.Set{}, err
	}
	targets, err := assign(mark.Target(t).Spec(), partitions)
	if err != nil {
		return position.Set{}, err
	}
	places, find := make([]mark.Progress, len(partitions)), locator{topics: directory, settings: s, partitions: len(partitions)}
	err = topics.Each(ctx, partitions, func(ctx context.Context, i int, name layout.Name) error {
		return topics.Named(name, retry.For(ctx, topics.OpenPatience(ctx), func() error {
			head, err := directory.Head(ctx, name)
			if err == nil {
				places[i], err = find.locate(ctx, name, targets[i], head)
			}
			if err == nil {
				find.identify(ctx, targets[i], &places[i])
			}
			if err == nil && head.IsZero() && places[i].Head.IsZero() && places[i].Through.IsZero() {
				// A resume can tell by the open ledger that nothing has come and gone since.
				places[i].Head, _, err = directory.Log(name).Ends(ctx)
			}
			return err
		}))
	})
	if err != nil {
		return position.Set{}, err
	}
	return position.Set(mark.NewSet(places...)), nil
}

// A locator turns targets into places.
type locator struct {
	topics *topics.Directory
	*settings
	// partitions is how many are being read.
	partitions int
	// search, if set, gives the result of the search for the target's time, which is under way already.
	search func() (timeStart, error)
}

// locator needs no lock.
func (g *generation) locator() locator {
	return locator{topics: g.reader.topics, settings: g.reader.opts, partitions: g.budget.Partitions()}
}

// end turns one partition's Until into its bound, given its head.
func (l locator) end(ctx context.Context, name layout.Name, target mark.Spec, head mark.ID) (until.Bound, error) {
	switch target.Kind {
	case mark.NotGiven:
		return until.Bound{}, nil
	case mark.Time:
		// Reading ends once enough messages have been too late. To look that up first
		// would skip the gap check of a range that retention has wholly removed.
		return until.Before(target.Time, l.skew()), nil
	}
	var bound until.Bound
	if !target.Time.IsZero() {
		bound = until.Before(target.Time, l.skew())
	}
	place, err := l.locate(ctx, name, target, head)
	return bound.Through(place.Through.AtMost(head)), err
}

// locate turns one partition's target into a place, given its head.
func (l locator) locate(ctx context.Context, name layout.Name, target mark.Spec, head mark.ID) (mark.Progress, error) {
	src := l.topics.Partition(name)
	index := name.Index()
	place := mark.Progress{Head: head, NotBefore: max(target.Time.UnixMilli(), 0)}
	if place.NotBefore > 0 && !head.IsZero() {
		place.NotBeforeThrough = mark.NewID(head.Ledger(), head.Entry(), mark.Whole, index)
	}
	// An idle cursor stands at the start of the open ledger, past the last message. No reader saves such a place.
	id := target.ID
	if saved, _ := target.Set.Get(name); target.Kind == mark.Resume && saved.Head.IsZero() {
		id = saved.Through
	}
	if !head.IsZero() && !id.IsZero() && id.Entry() < 0 && head.Compare(id) < 0 {
		target.Kind = mark.Latest
	}
	var err error
	switch target.Kind {
	case mark.Latest:
		place.Through = head
	case mark.After:
		place.Through, err = target.ID, l.checkWithin(target.ID, head)
	case mark.At:
		place.Through, place.Replay, err = id.Previous(), id.FirstChunk(), l.checkWithin(id, head)
		if !l.topics.Direct && id.Slot() == mark.Whole && place.Replay.IsZero() && id.Entry() > 0 {
			place.Replay = source.LookBack(id) // it may be a chunked message
		}
	case mark.Time:
		var found timeStart
		found, err = l.findTime(ctx, name, place.NotBefore, head)
		place.Through, place.Disorder = found.passed, found.disorder
	case mark.Last:
		place.Through, place.Replay, err = findLast(ctx, src, target.N, head)
	case mark.Resume:
		place, _ = target.Set.Get(name)
		var removed bool
		if err = l.checkWithin(mark.Later(place.Through, place.Ahead.End().ID(index)), head); err == nil {
			removed, err = l.checkFingerprint(ctx, src, place, head)
		}
		if !l.ReadCompacted || removed && !l.mode.View { // that was the work of a later compaction
			place.Snapshot = mark.ID{}
		}
	}
	// The slots must match too: a head that is a whole entry compares equal to its first slot.
	if place.Through.Compare(head) == 0 && place.Through.Slot() == head.Slot() && !place.Through.EndsEntry() && !l.ReadCompacted {
		place.Through = head // which is known to end its entry
	}
	place.Partition = name
	for _, id := range []*mark.ID{&place.Through, &place.Replay, &place.Snapshot, &place.Head} {
		if !id.IsZero() {
			*id = id.WithPartition(index)
		}
	}
	return place, err
}

// findTime never goes past head, so that the result is a place that the broker is known to have.
func (l locator) findTime(ctx context.Context, name layout.Name, millis int64, head mark.ID) (timeStart, error) {
	if head.IsZero() || millis <= l.skew() {
		return timeStart{}, nil
	}
	if l.search == nil {
		l.search = func() (timeStart, error) { return l.searchTime(ctx, name, millis, nil) }
	}
	found, err := l.search()
	found.passed = found.passed.AtMost(head)
	return found, err
}

func (l locator) searchTime(ctx context.Context, name layout.Name, millis int64, likely func(mark.ID)) (timeStart, error) {
	search := timeSearch{src: l.topics.Partition(name), from: millis, rule: l.rule(l.partitions), direct: l.topics.Direct}
	return search.run(ctx, likely)
}

// checkWithin refuses a position past the end, which the broker would take for
// the latest. Trimming can empty a partition and compaction can lower its end,
// so neither of those shows a position to be wrong.
func (l locator) checkWithin(id, head mark.ID) error {
	if head.IsZero() || l.ReadCompacted || id.Compare(head) <= 0 {
		return nil
	}
	return fmt.Errorf("%w: position %s is past the last message, %s; check that it is from this topic, partition and cluster",
		ErrBadTarget, id, head)
}

// fingerprintPatience bounds the wait for an entry that a stock client hides.
const fingerprintPatience = 2 * time.Second

// identify gives place the fingerprint of the message that it has passed, so that another cluster
// can tell that it is not its own. If there is none to be had, the place is right all the same.
func (l locator) identify(ctx context.Context, target mark.Spec, place *mark.Progress) {
	at := place.Through
	if target.Kind == mark.Resume || at.IsZero() || at.Entry() < 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, fingerprintPatience)
	defer cancel()
	e, _ := source.First(ctx, l.topics.Partition(place.Partition), at.FirstEntry(), at)
	cursor.Identify(place, &e)
}

// checkFingerprint refuses a saved position whose message is not the one that was read, and says if it is gone.
func (l locator) checkFingerprint(ctx context.Context, src source.Partition, saved mark.Progress, head mark.ID) (gone bool, err error) {
	if saved.Fingerprint == 0 || head.IsZero() {
		return false, nil
	}
	want := saved.Through
	var found, differs bool
	err = source.Scan(ctx, src, want.FirstEntry(), want.AtMost(head), func(e source.Entry) bool {
		if found = e.ID.Ledger() == want.Ledger() && e.ID.Entry() == want.Entry(); !found {
			return true
		}
		if slot := int(max(want.Slot(), 0)); slot >= len(e.Messages) {
			differs = len(e.Messages) > 0 && e.Messages[0] != nil && e.Messages[0].GetEncryptionContext() == nil
		} else if m := e.Messages[slot]; m == nil {
			gone = true
		} else if m.GetEncryptionContext() == nil {
			differs = cursor.Fingerprint(m, e.Published) != saved.Fingerprint
		}
		return false
	})
	if err == nil && !found && !l.ReadCompacted {
		// Retention takes the oldest first, so it cannot have taken this one and left an older.
		var oldest source.Entry
		oldest, err = source.First(ctx, src, mark.ID{}, head)
		differs = !oldest.ID.IsZero() && oldest.ID.Ledger() <= want.FirstEntry().Ledger()
	}
	if err == nil && differs {
		return false, fmt.Errorf("%w: the message at saved position %s is not the one that was read there, so the position is "+
			"from another cluster or an earlier topic of this name; start from a time or the earliest instead", ErrBadTarget, want)
	}
	return gone || !found, err
}
