package subscription

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/durable/entries"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
)

// maxNamed is how many partitions the error of a wait describes.
const maxNamed = 5

// WaitFor returns once every message through set is acknowledged. For a message in a
// batch, that is once the whole batch is.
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
		byKey := make(map[string]string, len(names))
		for _, name := range names {
			byKey[mark.Key(name)] = name
		}
		for want := range mark.Set(set).All() {
			if name, ours := byKey[mark.Key(want.Partition)]; ours {
				waits = append(waits, &wait{partition: name, want: want.Through})
			} else if !want.Through.IsZero() {
				return fmt.Errorf("%w: %s is not among the partitions of %q, so the wait would never end", reader.ErrBadTarget, want.Partition, s.opts.Topics)
			}
		}
		return s.await(ctx, waits)
	})
}

// WaitForHead is WaitFor for everything that the topics hold now.
func (s *Subscription) WaitForHead(ctx context.Context) error {
	return s.call(ctx, func(ctx context.Context) error {
		waits, err := everywhere(ctx, s, func(ctx context.Context, partition string) (*wait, error) {
			head, err := s.head(ctx, partition)
			return &wait{partition: partition, want: head}, err
		})
		if err != nil {
			return err
		}
		return s.await(ctx, waits)
	})
}

// A wait is one partition's part of a WaitFor, with what was last seen there.
type wait struct {
	partition string
	want      mark.ID
	done      bool

	// open counts the unacknowledged entries through want, of which first is the first.
	open  int64
	first entries.ID
	// oldest is the first message among them, once the cursor has stood still.
	oldest    *Unacknowledged
	consumers int
	err       error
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
	open := cursor.Open.Within(entries.Start, want)
	if w.done = len(open) == 0; w.done {
		return nil
	}
	consumers, err := s.admin.Consumers(ctx, w.partition)
	if err != nil {
		return err
	}
	first, _ := open.Next(entries.Start)
	stalled := w.open > 0 && first == w.first
	w.open, w.first, w.consumers = open.Len(), first, consumers[s.opts.Name]
	// A cumulative acknowledgement can cover the first chunk of a message that its consumer is still working on.
	cumulative := w.consumers > 0 && len(cursor.Singles()) == 0
	if w.oldest != nil {
		if id := mark.ID(w.oldest.Position); !open.Has(entries.Of(id)) || !cumulative && !open.Has(entries.Of(id.FirstEntry())) {
			w.oldest = nil
		}
	}
	if !stalled || w.oldest != nil {
		return nil
	}
	// What is open may be no message: a marker that nobody has read, or a chunk of a later or an abandoned one.
	l := look{Cursor: cursor, partition: w.partition}
	if l.head, err = s.topics.Head(ctx, w.partition); err != nil {
		return err
	}
	visible := open.Within(entries.Start, l.end())
	oldest, err := s.oldest(ctx, l, visible)
	if err == nil && oldest == nil && cumulative {
		oldest, err = s.severed(ctx, l, visible)
	}
	if err == nil {
		// Beyond the head there may be messages that an open transaction hides.
		w.oldest, w.done = oldest, oldest == nil && !l.end().Before(open.Last())
	}
	return err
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
		reasons = append(reasons, w.partition+" "+w.reason())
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
	return fmt.Sprintf("is held back by %s (unacknowledged entries through %s: %d; consumers connected: %d)", blocker, w.want, w.open, w.consumers)
}
