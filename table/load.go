package table

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
)

// A load is one run of a projection, and the contents that it builds. The first reads every partition
// from its start. Each later one goes on from the one before, and starts again only where that met a loss.
type load[V any] struct {
	view  *projection.Projection
	store checkpoint.Store
	// running ends when Run is to return, and over when it has.
	running, over context.Context
	stop          context.CancelCauseFunc
	end           context.CancelFunc
	// wholeLog says that the compacted copy serves only for what the log has lost.
	wholeLog bool

	// These change under the table's applying. Once the load is shown, what callers read changes under its mu too.
	contents[V]
	// last is the origin of the last message.
	last *origin
	// routing is set while the first load leans on the compacted copy for a log that is still stored.
	routing *routing
	// sweepAt is the number of remembered deletions at which to forget some.
	sweepAt int

	// mu guards what the reader has told, by partition. Nothing is taken under it.
	mu sync.Mutex
	// snapshots are where the compacted copy ends and the log takes over.
	snapshots map[layout.Name]mark.ID
	// gaps are the newest.
	gaps map[layout.Name]reader.Gap
}

// firstLoad starts from nothing.
func (t *Table[V]) firstLoad(wholeLog bool) (*load[V], error) {
	return t.newLoad(newContents[V](), checkpoint.NewMemory(), wholeLog, nil)
}

// newLoad goes on from store, but begins with what is there in the partitions that are restarted.
func (t *Table[V]) newLoad(from contents[V], store checkpoint.Store, wholeLog bool, restarted []layout.Name) (*load[V], error) {
	l := &load[V]{
		contents:  from,
		store:     store,
		wholeLog:  wholeLog,
		sweepAt:   minSweep,
		snapshots: map[layout.Name]mark.ID{},
		gaps:      map[layout.Name]reader.Gap{},
	}
	l.running, l.stop = context.WithCancelCause(t.life)
	l.over, l.end = context.WithCancel(context.Background())

	o := t.opts
	o.Reader.OnGap = func(gap reader.Gap) {
		l.noteGap(gap)
		tell(t.opts.Reader.OnGap, gap)
	}
	o.Reader.View = reader.View{
		Disposable: true,
		WholeLog:   wholeLog,
		LeftOut:    layout.Strings(restarted),
		OnSnapshot: l.noteSnapshot,
		OnEnd: func(_ context.Context, ends []reader.End) error {
			t.dropEnded(l, ends)
			return nil
		},
	}
	var err error
	l.view, err = projection.New(t.client, projection.Options{
		Name: o.Name, Topics: o.Topics, Pattern: o.Pattern, MaxLag: o.MaxLag, Reader: o.Reader, Hooks: o.Hooks, Store: store,
		HandleBatch: func(ctx context.Context, batch []reader.Message) error { return t.apply(ctx, l, batch) },
		OnCaughtUp:  func(head position.Set) { t.show(l, mark.Set(head)) },
		Retry:       projection.Attempts(1), // apply fails only when the load is ending
	})
	return l, err
}

func (l *load[V]) noteGap(gap reader.Gap) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.gaps[layout.Of(gap.Partition)] = gap
}

func (l *load[V]) noteSnapshot(partition string, end position.Position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.snapshots[layout.Of(partition)] = mark.ID(end)
}

// nextLoad returns the load that follows l, which has ended with cause, and the partitions that it starts again.
func (t *Table[V]) nextLoad(l *load[V], cause error) (_ *load[V], restarted []layout.Name, err error) {
	ctx := context.WithoutCancel(t.life) // a store in memory does not wait
	record, err := l.store.Load(ctx, t.opts.Name)
	if err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
		return nil, nil, err
	}
	from := l.clone()
	isRestarted := map[layout.Name]bool{}
	for _, at := range l.stops(cause, mark.Set(record.Set)) {
		from.restart(at)
		isRestarted[at.partition.Key()] = true
		restarted = append(restarted, at.partition)
	}

	store := checkpoint.NewMemory()
	resumed := mark.Set(record.Set).Filter(func(part mark.Progress) bool { return !isRestarted[part.Partition.Key()] })
	if resumed.Len() > 0 {
		if err := store.Rewind(ctx, record.View, position.Set(resumed)); err != nil {
			return nil, nil, err
		}
	}
	// The log shows deletions that the copy has forgotten. But only the copy can get past an unreadable entry.
	next, err := t.newLoad(from, store, !errors.As(cause, new(*reader.UnreadableError)), restarted)
	return next, restarted, err
}

// stops returns where partitions cannot go on from saved, now that cause has ended the load. It has one for each at most.
func (l *load[V]) stops(cause error, saved mark.Set) map[layout.Name]stop {
	stops := map[layout.Name]stop{}
	addGap := func(gap reader.Gap) {
		partition := layout.Of(gap.Partition)
		stops[partition] = stop{
			partition: partition, after: mark.ID(gap.After), before: mark.ID(gap.Before),
			evident: gap.Likely, cause: &reader.LostError{Gap: gap},
		}
	}
	// An outage can leave a gap in each partition, and only the first has stopped the projection.
	l.mu.Lock()
	defer l.mu.Unlock()
	for partition, gap := range l.gaps {
		part, _ := saved.Get(partition)
		passed := part.Through.Compare(mark.ID(gap.After)) > 0
		stopsReader := gap.Lost || part.Published != 0 // any other that does will stop the next load
		if stopsReader && !passed {
			addGap(gap)
		}
	}
	var lost *reader.LostError
	var unreadable *reader.UnreadableError
	switch {
	case errors.As(cause, &lost):
		addGap(lost.Gap)
	case errors.As(cause, &unreadable):
		partition := layout.Of(unreadable.Partition)
		stops[partition] = stop{partition: partition, after: mark.ID(unreadable.Position), evident: true, cause: cause}
	case errors.Is(cause, reader.ErrBadTarget):
		for part := range saved.All() {
			stops[part.Partition] = stop{partition: part.Partition, after: part.Through, cause: cause}
		}
	}
	return stops
}

// startRouting watches where keys are if the load passes over a log that is still stored.
// Compaction may have removed from it a deletion whose key has an old value in another partition.
func (l *load[V]) startRouting() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, end := range l.snapshots {
		if !end.IsZero() && end.Entry() >= 0 { // else it is the start of the oldest ledger
			l.routing = newRouting(slices.Collect(maps.Keys(l.snapshots)))
			return
		}
	}
}

// inSnapshot reports whether a message has come from the compacted copy.
func (l *load[V]) inSnapshot(partition layout.Name, id mark.ID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	end := l.snapshots[partition]
	return !end.IsZero() && !end.After().Before(id.After())
}

// wait ends with ErrStopped as soon as the load has, where a projection would give another Run its chance.
func (l *load[V]) wait(ctx context.Context, wait func(*projection.Projection, context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.over, cancel)()
	err := wait(l.view, ctx)
	if err == nil || l.over.Err() == nil {
		return err
	}
	return projection.ErrStopped
}
