package subscription

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/durable"
	"github.com/pulsarseek/pulsarseek/internal/durable/entries"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
)

// maxNamed is how many partitions the error of a wait describes.
const maxNamed = 5

// unsurePatience is how long consumers get to settle what is not known about a compacted topic, by acknowledging or connecting.
const unsurePatience = 5 * time.Second

// WaitFor returns once every message through set is acknowledged. For a message in a
// batch, that is once the whole batch is.
//
// A cursor also passes messages that nobody has processed. The wait ends in ErrUnprocessed if the broker
// has expired some, or if a replay that was forced past a Hazard may have been dropped or evicted.
// It ends in ErrCompacted after five seconds without progress, if all that is left depends on an
// unset Options.Reads, or is a part of the compacted copy for which the broker keeps no acknowledgements.
//
// If ctx ends first, the error wraps ctx's and says what holds each partition back. It is
// reader.ErrBadTarget if set has a partition of another topic, or a position that has not been written.
func (s *Subscription) WaitFor(ctx context.Context, set position.Set) error {
	return s.call(ctx, func(ctx context.Context) error {
		names, err := s.list(ctx, topics.OpenPatience(ctx))
		var waits []*wait
		if err != nil && ctx.Err() != nil && set.Len() > 0 {
			for _, name := range mark.Set(set).Names() {
				waits = append(waits, &wait{partition: name, err: err})
			}
			return s.behind(ctx.Err(), waits)
		} else if err != nil {
			return err
		}
		byKey := make(map[layout.Name]layout.Name, len(names))
		for _, name := range names {
			byKey[name.Key()] = name
		}
		for want := range mark.Set(set).All() {
			if name, ours := byKey[want.Partition.Key()]; ours {
				waits = append(waits, &wait{partition: name, want: furthest(want)})
			} else if !want.Through.IsZero() {
				return fmt.Errorf("%w: %s is not among the partitions of %q, so the wait would never end", reader.ErrBadTarget, want.Partition, s.opts.Topics)
			}
		}
		return s.await(ctx, waits)
	})
}

// furthest is the last message that a place has passed. At the end of a time range, that may lie beyond Through.
func furthest(place mark.Progress) mark.ID {
	if place.Ahead.IsZero() {
		return place.Through
	}
	index := place.Partition.Index()
	return mark.Later(place.Through, place.Ahead.End().ID(index))
}

// WaitForHead is WaitFor for everything that the topics hold now.
func (s *Subscription) WaitForHead(ctx context.Context) error {
	return s.call(ctx, func(ctx context.Context) error {
		waits, err := everywhere(ctx, s, func(ctx context.Context, partition layout.Name) (*wait, error) {
			head, err := s.head(ctx, partition)
			return &wait{partition: partition, want: head, toHead: true}, err
		})
		if err != nil {
			return err
		}
		return s.await(ctx, waits)
	})
}

// A wait is one partition's part of a WaitFor, with what was last seen there.
type wait struct {
	partition layout.Name
	want      mark.ID
	// toHead says that the wait is also for the compacted copy of a log that is empty, and so has no head.
	toHead bool
	done   bool

	// open counts the unacknowledged entries through want, of which first is the first.
	open  int64
	first entries.ID
	// oldest is the first message among them, once the cursor has stood still.
	oldest *Unacknowledged
	// horizon is where the compacted copy ended when oldest was found.
	horizon entries.ID
	// unsure, if set, says why it is not known whether consumers have anything left.
	unsure error
	// stats are the last seen, and activeAt is when they last showed that consumers had been sent or had acknowledged something.
	stats    durable.Stats
	activeAt time.Time
	audit    audit
	err      error
}

func (s *Subscription) await(ctx context.Context, waits []*wait) error {
	for pace := (retry.Backoff{Min: 20 * time.Millisecond, Max: 500 * time.Millisecond}); ; {
		began := time.Now()
		err := topics.Each(ctx, waits, func(ctx context.Context, _ int, w *wait) error {
			err := s.poll(ctx, w)
			switch {
			case ctx.Err() != nil:
				return nil
			case errors.Is(err, ErrNotFound) && s.isNewcomer(w.partition):
				w.done = w.want.IsZero() // the broker or a consumer has yet to subscribe there
			case errors.Is(err, ErrNotFound):
				return topics.Named(w.partition, s.notFound(ctx, w.partition))
			case retry.Permanent(err):
				return topics.Named(w.partition, err)
			}
			w.err = err
			return nil
		})
		if waits = slices.DeleteFunc(waits, func(w *wait) bool { return w.done }); err != nil || len(waits) == 0 {
			return err
		}
		// A cursor with many holes is costly to show, so the broker gets as long to rest.
		if !retry.Sleep(ctx, max(pace.Next(), time.Since(began))) {
			return s.behind(ctx.Err(), waits)
		}
	}
}

func (s *Subscription) poll(ctx context.Context, w *wait) error {
	cursor, err := s.admin.Cursor(ctx, w.partition, s.opts.Name)
	if err != nil {
		return err
	}
	want := entries.Of(w.want)
	if want.Entry >= 0 && cursor.Confirmed.Before(want) {
		return fmt.Errorf("%w: position %s is past the last entry, %s; check that it is from this topic, partition and cluster",
			reader.ErrBadTarget, w.want, cursor.Confirmed)
	}
	// The stats come second, so that they have each expiry that the cursor shows.
	stats, err := s.admin.Stats(ctx, w.partition, s.opts.Name)
	if err != nil {
		return err
	}
	if w.activeAt.IsZero() || stats.Sent != w.stats.Sent || stats.Times.Acknowledged != w.stats.Times.Acknowledged {
		w.activeAt = time.Now()
	}
	w.stats = stats
	l := look{Cursor: cursor, partition: w.partition, stats: stats}
	passed, err := s.passed(ctx, w, l)
	if err != nil {
		return err
	}
	if w.unsure != nil && time.Since(w.activeAt) > unsurePatience {
		return w.unsure
	}
	w.done, err = s.processed(ctx, w, l, passed)
	return err
}

// passed reports whether the cursor has no message left through the wanted one. If it has, w says which.
func (s *Subscription) passed(ctx context.Context, w *wait, l look) (passed bool, err error) {
	open := l.Open.Within(entries.Start, entries.Of(w.want))
	first, _ := open.Next(entries.Start)
	stalled := w.open > 0 && first == w.first
	w.open, w.first = open.Len(), first
	if len(open) == 0 {
		w.oldest, w.unsure = nil, nil
		return s.passedTrimmed(ctx, w, l)
	}
	// A cumulative acknowledgement can cover the first chunk of a message that its consumer is still working on.
	cumulative := l.stats.Consumers > 0 && len(l.Singles()) == 0
	if w.oldest != nil {
		id := mark.ID(w.oldest.Position)
		acknowledged := !open.Has(entries.Of(id)) || !cumulative && !open.Has(entries.Of(id.FirstEntry()))
		if acknowledged || w.horizon != l.Horizon {
			w.oldest, w.unsure = nil, nil
		}
	}
	if !stalled || w.oldest != nil {
		return false, nil
	}
	// What is open may be no message: a marker that nobody has read, or a chunk of a later or an abandoned one.
	if l.head, err = s.topics.Head(ctx, w.partition); err != nil {
		return false, err
	}
	if err := s.findBlocker(ctx, w, l, open.Within(entries.Start, l.end()), cumulative); err != nil {
		return false, err
	}
	// Beyond the head there may be messages that an open transaction hides.
	return w.oldest == nil && !l.end().Before(open.Last()), nil
}

// findBlocker sets w.oldest to the first message of the open entries that consumers have to acknowledge, or to nil.
func (s *Subscription) findBlocker(ctx context.Context, w *wait, l look, open entries.Set, cumulative bool) (err error) {
	w.oldest, w.unsure, w.horizon = nil, nil, l.Horizon
	reads := s.reads(l)
	if reads != Log {
		if w.oldest, err = s.oldestCompacted(ctx, l, portion{stored: open}); w.oldest != nil || err != nil {
			return err
		}
	}
	if reads == Compacted {
		open = open.Within(l.Horizon.Plus(1), entries.End)
	}
	w.oldest, err = s.oldest(ctx, l, open)
	if err == nil && w.oldest == nil && cumulative {
		w.oldest, err = s.severed(ctx, l, open)
	}
	if w.oldest != nil && reads == ReadsUnknown && !l.Horizon.Before(entries.Of(mark.ID(w.oldest.Position))) {
		w.unsure = dependsOnReads("all that is unacknowledged has been compacted away")
	}
	return err
}

// passedTrimmed is passed for the part of the compacted copy that is older than the log.
func (s *Subscription) passedTrimmed(ctx context.Context, w *wait, l look) (bool, error) {
	if w.want.IsZero() && !w.toHead {
		return true, nil
	}
	trimmed, err := s.trimmedBacklog(ctx, l)
	if err != nil || !trimmed.found {
		return err == nil, err
	}
	w.unsure = dependsOnReads("its copy has messages from before the subscription's position")
	if s.reads(l) == Compacted {
		w.unsure = fmt.Errorf("%w, and consumers get its copy from before the subscription's position, for which "+
			"the broker keeps no acknowledgements: wait for a later message", ErrCompacted)
	}
	return false, nil
}

// severed is the first message that ends in the open entries, wherever it began, or nil.
func (s *Subscription) severed(ctx context.Context, l look, open entries.Set) (first *Unacknowledged, err error) {
	from, found := open.Next(entries.Start)
	if !found {
		return nil, nil
	}
	err = s.read(ctx, l, l.Stored.Within(l.Stored.Back(from, source.LookBackEntries), open.Last()), func(m reader.Message, err error) bool {
		if err == nil && open.Has(entries.Of(mark.ID(m.Position()))) {
			first = unacknowledged(m, nil)
		}
		return first == nil
	})
	return first, err
}

func (s *Subscription) behind(cause error, waits []*wait) error {
	var reasons []string
	for _, w := range waits[:min(len(waits), maxNamed)] {
		reasons = append(reasons, w.partition.String()+" "+w.reason())
	}
	if more := len(waits) - maxNamed; more > 0 {
		reasons = append(reasons, fmt.Sprintf("and so are %d more partitions", more))
	}
	return fmt.Errorf("%w: subscription %q is behind: %s", cause, s.opts.Name, strings.Join(reasons, "; "))
}

func (w *wait) reason() string {
	switch {
	case w.err != nil:
		return fmt.Sprintf("cannot be checked: %v", w.err)
	case w.unsure != nil:
		return fmt.Sprintf("may have nothing left, as %v", w.unsure)
	case w.open == 0:
		return "has not answered yet"
	}
	blocker := "entry " + w.first.String()
	if w.oldest != nil {
		blocker = "message " + w.oldest.Position.String()
		if age, known := w.oldest.Age(); known {
			blocker += fmt.Sprintf(", published %v ago", age.Round(time.Millisecond))
		}
	}
	if w.stats.Note.Doubt == durable.MayBeDropped {
		blocker += ", which a consumer that stayed connected through the seek may have dropped"
	}
	return fmt.Sprintf("is held back by %s (unacknowledged entries through %s: %d; consumers connected: %d)", blocker, w.want, w.open, w.stats.Consumers)
}
