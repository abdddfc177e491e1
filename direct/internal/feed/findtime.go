package feed

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/pulsarseek/pulsarseek/direct/internal/link"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// FindTime takes the broker's search as a hint. That search may go by the
// broker's own clock, and it does not see compacted entries whose ledgers are
// gone. So the entries on both sides are read, and if they do not bear it out,
// the partition is bisected.
func (p *partition) FindTime(ctx context.Context, t time.Time, likely func(mark.ID)) (mark.ID, error) {
	f := timeSearch{partition: p, time: t.Add(time.Millisecond - 1).UnixMilli(), likely: likely}
	found, err := f.run(ctx)
	if errors.Is(err, errUnwritten) {
		return mark.ID{}, nil
	} else if err != nil {
		return mark.ID{}, err
	}
	return p.id(found), nil
}

type timeSearch struct {
	*partition
	time   int64 // Unix milliseconds
	head   place
	likely func(mark.ID)
}

// run returns the last entry that is too early, or start.
func (f *timeSearch) run(ctx context.Context) (place, error) {
	hint, err := f.askBroker(ctx)
	if err != nil {
		return start, err
	}
	low := start
	if f.head = hint.last; hint.passed.entry >= 0 {
		low = earlier(hint.passed, hint.last)
	}
	if f.likely != nil {
		f.likely(f.id(low))
	}
	if low != start {
		var exact bool
		if low, exact, err = f.check(ctx, low); err != nil || exact && !f.compacted {
			return low, err
		}
	}
	if f.compacted {
		last, err := f.Last(ctx)
		if err != nil {
			return start, err
		}
		f.head = placeOf(last)
	}
	next, err := f.earlyAt(ctx, low.next(), f.compacted)
	if err != nil || next == start {
		return low, err
	}
	return f.bisect(ctx, next)
}

// early is false for an entry with no time, so that the search passes nothing for its sake.
func (f *timeSearch) early(e *entry) bool {
	return e != nil && !f.head.before(e.at) && e.PublishTime != 0 && int64(e.PublishTime) < f.time
}

// check is earlyAt in the original log, and reads the next entry with it. exact says that this is not too early.
func (f *timeSearch) check(ctx context.Context, from place) (low place, exact bool, err error) {
	s, err := f.scan(ctx, from, false)
	if err != nil {
		return start, false, err
	}
	defer s.close()
	s.expect(2)
	e, err := s.next(ctx, f.head)
	if !f.early(e) {
		return start, false, err
	}
	next, err := s.next(ctx, f.head)
	return e.at, !f.early(next), err
}

// earlyAt returns the first entry at or after from if that is too early, or else start.
func (f *timeSearch) earlyAt(ctx context.Context, from place, compacted bool) (place, error) {
	e, err := f.peek(ctx, from, f.head, compacted)
	if !f.early(e) {
		return start, err
	}
	return e.at, nil
}

// bisect moves low, which is too early, to the last such entry: first over
// ledgers, and then within one, where the upper bound has to be found by doubling.
func (f *timeSearch) bisect(ctx context.Context, low place) (place, error) {
	for high := f.head.ledger + 1; low.ledger+1 < high; {
		middle := low.ledger + (high-low.ledger)/2
		found, err := f.earlyAt(ctx, place{middle, 0}, f.compacted)
		if err != nil {
			return start, err
		}
		if low = later(low, found); found == start {
			high = middle
		}
	}
	for high, ledger := int64(math.MaxInt64), low.ledger; low.ledger == ledger && low.entry+1 < high; {
		middle := low.entry + min(low.entry+1, (high-low.entry)/2)
		found, err := f.earlyAt(ctx, place{ledger, middle}, f.compacted)
		if err != nil {
			return start, err
		}
		if low = later(low, found); found == start {
			high = middle
		}
	}
	return low, nil
}

// askBroker returns where a seek leaves a cursor. The work outlives ctx, because
// a cursor that is dropped halfway would stay until the topic is unloaded.
func (f *timeSearch) askBroker(ctx context.Context) (end, error) {
	sub := &subscription{from: latest}
	if err := f.subscribe(ctx, sub); err != nil {
		return end{}, err
	}
	var (
		found end
		done  = make(chan error, 1)
	)
	go func() {
		var err error
		found, err = f.seek(f.pool.Life(), sub)
		done <- err
	}()
	select {
	case err := <-done:
		return found, err
	case <-ctx.Done():
		return end{}, context.Cause(ctx)
	}
}

func (f *timeSearch) seek(ctx context.Context, sub *subscription) (end, error) {
	_, err := link.Call[*wire.Success](ctx, sub.conn, func(request uint64) wire.Command {
		return &wire.Seek{ConsumerID: sub.id, RequestID: request, Time: wire.Some(uint64(max(f.time, 0)))}
	})
	sub.close()
	if err != nil {
		return end{}, err
	}
	// The broker has dropped the consumer, and keeps the cursor for the next of that
	// name. For a moment the old subscription may still be in the way.
	for backoff := (retry.Backoff{Min: time.Millisecond, Max: maxPatience}); ; {
		found, err := f.askCursor(ctx, &subscription{name: sub.name, from: latest})
		if err == nil || retry.Permanent(err) || sub.conn.Err() != nil || backoff.IsMaxBackoffReached() || !backoff.Wait(ctx) {
			return found, err
		}
	}
}
