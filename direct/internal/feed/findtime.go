package feed

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/pulsarseek/pulsarseek/direct/internal/tail"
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
	head   tail.Place
	likely func(mark.ID)
}

// run returns the last entry that is too early, or Start.
func (f *timeSearch) run(ctx context.Context) (tail.Place, error) {
	hint, err := f.askBroker(ctx)
	if err != nil {
		return tail.Start, err
	}
	low := tail.Start
	f.head = hint.Last
	if hint.Passed.Entry >= 0 {
		low = tail.Earlier(hint.Passed, hint.Last)
	}
	if f.likely != nil {
		f.likely(f.id(low))
	}
	if low != tail.Start {
		var exact bool
		low, exact, err = f.check(ctx, low)
		if err != nil || exact && !f.compacted {
			return low, err
		}
	}
	if f.compacted {
		last, err := f.Last(ctx)
		if err != nil {
			return tail.Start, err
		}
		f.head = tail.PlaceOf(last)
	}
	next, err := f.earlyAt(ctx, low.Next(), f.compacted)
	if err != nil || next == tail.Start {
		return low, err
	}
	return f.bisect(ctx, next)
}

// early is false for an entry with no time, so that the search passes nothing for its sake.
func (f *timeSearch) early(e *entry) bool {
	return e != nil && !f.head.Before(e.at) && e.PublishTime != 0 && int64(e.PublishTime) < f.time
}

// check is earlyAt in the original log, and reads the next entry with it. exact says that this is not too early.
func (f *timeSearch) check(ctx context.Context, from tail.Place) (low tail.Place, exact bool, err error) {
	s, err := f.scan(ctx, from, false)
	if err != nil {
		return tail.Start, false, err
	}
	defer s.close()
	s.expect(2)
	e, err := s.next(ctx, f.head)
	if !f.early(e) {
		return tail.Start, false, err
	}
	next, err := s.next(ctx, f.head)
	return e.at, !f.early(next), err
}

// earlyAt returns the first entry at or after from if that is too early, or else Start.
func (f *timeSearch) earlyAt(ctx context.Context, from tail.Place, compacted bool) (tail.Place, error) {
	e, err := f.peek(ctx, from, f.head, compacted)
	if !f.early(e) {
		return tail.Start, err
	}
	return e.at, nil
}

// bisect moves low, which is too early, to the last such entry: first over
// ledgers, and then within one, where the upper bound has to be found by doubling.
func (f *timeSearch) bisect(ctx context.Context, low tail.Place) (tail.Place, error) {
	for high := f.head.Ledger + 1; low.Ledger+1 < high; {
		middle := low.Ledger + (high-low.Ledger)/2
		found, err := f.earlyAt(ctx, tail.At(middle, 0), f.compacted)
		if err != nil {
			return tail.Start, err
		}
		low = tail.Later(low, found)
		if found == tail.Start {
			high = middle
		}
	}
	for high, ledger := int64(math.MaxInt64), low.Ledger; low.Ledger == ledger && low.Entry+1 < high; {
		middle := low.Entry + min(low.Entry+1, (high-low.Entry)/2)
		found, err := f.earlyAt(ctx, tail.At(ledger, middle), f.compacted)
		if err != nil {
			return tail.Start, err
		}
		low = tail.Later(low, found)
		if found == tail.Start {
			high = middle
		}
	}
	return low, nil
}

// askBroker returns where a seek leaves a cursor. The work outlives ctx, because
// a cursor that is dropped halfway would stay until the topic is unloaded.
func (f *timeSearch) askBroker(ctx context.Context) (tail.Answer, error) {
	sub := &subscription{from: tail.Latest}
	if err := f.subscribe(ctx, sub); err != nil {
		return tail.Answer{}, err
	}
	var (
		found tail.Answer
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
		return tail.Answer{}, context.Cause(ctx)
	}
}

func (f *timeSearch) seek(ctx context.Context, sub *subscription) (tail.Answer, error) {
	err := sub.consumer.Seek(ctx, &wire.Seek{Time: wire.Some(uint64(max(f.time, 0)))})
	sub.close()
	if err != nil {
		return tail.Answer{}, err
	}
	// The broker has dropped the consumer, and keeps the cursor for the next of that
	// name. For a moment the old subscription may still be in the way.
	backoff := retry.Backoff{Min: time.Millisecond, Max: tail.MaxPatience}
	for {
		found, err := f.askCursor(ctx, &subscription{name: sub.name, from: tail.Latest})
		hopeless := retry.Permanent(err) || sub.conn().Err() != nil || backoff.IsMaxBackoffReached()
		if err == nil || hopeless || !backoff.Wait(ctx) {
			return found, err
		}
	}
}
