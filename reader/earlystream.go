package reader

import (
	"context"
	"sync"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// An earlyStream is opened where a partition is likely to start, while that is still being
// worked out and checked. If the guess was wrong it is closed unread, so it decides nothing, and
// only saves round trips. A nil one opens none. Its methods are called without the lock.
type earlyStream struct {
	pump *pump
	ctx  context.Context
	end  context.CancelFunc

	// The rest may be read once working has ended.
	working sync.WaitGroup
	opts    source.StreamOptions
	stream  source.Stream
}

// newEarlyStream is nil for a second attempt, as the stream may be why the first failed: a stock
// client loses its connection at the end of a terminated topic.
func (p *pump) newEarlyStream(ctx context.Context) *earlyStream {
	tried, until, opts := p.plan.tried, p.plan.until, p.gen.reader.opts
	exactSnapshot := opts.mode.View || opts.ReadCompacted && opts.Admin != nil // must be older than the stream
	p.plan.tried = true
	readsNothing := p.cursor.Ended() || until != nil && until.Kind == mark.Earliest
	if tried || exactSnapshot || readsNothing {
		return nil
	}
	e := &earlyStream{pump: p}
	e.ctx, e.end = context.WithCancel(ctx)
	return e
}

// begin starts what does not depend on the head. For a time it returns the search.
func (e *earlyStream) begin(plan *plan) (search func() (timeStart, error)) {
	if e == nil {
		return nil
	}
	r, name := e.pump.gen.reader, e.pump.name
	from, find := plan.from, e.pump.gen.locator()
	switch from.Kind {
	case mark.Latest, mark.Last:
	case mark.Time:
		millis := from.Time.UnixMilli()
		if r.topics.Direct && millis > r.opts.skew() {
			search = sync.OnceValues(func() (timeStart, error) {
				return find.searchTime(e.ctx, name, millis, func(id mark.ID) { e.open(mark.Progress{Through: id}) })
			})
			e.working.Go(func() { _, _ = search() })
		}
	default:
		guess, _ := find.locate(e.ctx, name, from, mark.ID{}) // which with no head asks nothing
		e.open(guess)
		if r.topics.Direct {
			e.working.Wait() // the head is then asked for on the stream's own subscription
		}
	}
	return search
}

func (e *earlyStream) open(from mark.Progress) {
	e.working.Go(func() {
		opts := e.pump.streamOptions(from)
		stream, err := e.pump.gen.reader.topics.Partition(e.pump.name).Open(e.ctx, opts)
		if err == nil {
			e.opts, e.stream = opts, stream
		}
	})
}

// take returns the stream if it is the one that is wanted.
func (e *earlyStream) take(opts source.StreamOptions) (stream source.Stream) {
	if e == nil {
		return nil
	}
	e.working.Wait()
	if e.opts.From == opts.From && e.opts.Replaying == opts.Replaying {
		stream, e.stream = e.stream, nil
	}
	e.close()
	return stream
}

func (e *earlyStream) close() {
	if e == nil {
		return
	}
	e.end()
	e.working.Wait()
	if e.stream != nil {
		e.stream.Close()
		e.stream = nil
	}
}
