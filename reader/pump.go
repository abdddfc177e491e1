package reader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

const (
	// maxQueueBytes is how far a pump runs ahead of Next. The bulk of the prefetch
	// stays below the seam, where it is cheaper to hold.
	maxQueueBytes = 512 << 10
	// A stream that lasts steadyLife, or brings something new, resets the backoff.
	steadyLife = 5 * time.Second
	// holeTrust is how long holes within a ledger go unchecked after one proved harmless.
	holeTrust = 10 * time.Second
)

var (
	errEnded      = errors.New("the range has ended")
	errTerminated = errors.New("the topic is terminated")
)

// A pump moves one partition's entries from streams into its queue, for one generation.
type pump struct {
	*partition
	gen        *generation
	trustUntil time.Time
	fresh      bool // the stream has shown no entry yet
}

// run replaces a stream that fails with a fresh one, for as long as it takes.
func (p *pump) run(ctx context.Context) {
	r := p.reader
	policy := r.opts.backoff()
	for {
		r.mu.Lock()
		stream, before := p.stream, p.received.Through.After()
		r.mu.Unlock()
		began := time.Now()
		var err error
		if stream == nil {
			stream, err = p.open(ctx)
		}
		if err == nil {
			err = p.drain(ctx, stream)
			stream.Close()
		}

		if ctx.Err() != nil {
			return
		}

		r.mu.Lock()
		lost := p.err == nil
		advanced := before.Before(p.received.Through.After())
		gap := p.streamOver(whileOpen(err))
		over := p.over()
		p.gen.changed(p.partition)
		r.mu.Unlock()
		if gap != nil {
			r.reportGap(ctx, *gap)
		}
		if over {
			return
		}
		if advanced || stream != nil && time.Since(began) > steadyLife {
			policy.Reset()
		}
		if errors.Is(err, source.ErrReplace) {
			if advanced {
				continue
			}
		} else if r.opts.Logger.Warn("reconnecting", "partition", p.name, "cause", err); lost && r.opts.Hooks.Reconnecting != nil {
			r.opts.Hooks.Reconnecting(p.name, err)
		}
		if !sleep(ctx, policy.Next()) {
			return
		}
	}
}

// streamOver records why a stream ended, or did not open.
func (p *pump) streamOver(err error) *Gap {
	p.stream = nil
	if !p.unwatched {
		p.unwatched, p.wasEmpty = true, p.beganEmpty
	}
	switch {
	case errors.Is(err, errEnded), errors.Is(err, source.ErrReplace):
	case errors.Is(err, errTerminated):
		p.stopped, p.err = terminated, nil
	case errors.Is(err, ErrNotFound) && p.reader.cluster.optional(p.name):
		return p.vanish()
	case permanent(err):
		p.fail(err)
	default:
		p.err = named(p.name, err)
	}
	return nil
}

// fail ends the partition with an error that only a seek clears.
func (p *partition) fail(err error) {
	if p.stopped != failed {
		p.stopped, p.err = failed, named(p.name, err)
		p.passWith(mark.ID{}, mark.ID{}, p.err)
	}
}

func (p *pump) open(ctx context.Context) (source.Stream, error) {
	r := p.reader
	r.mu.Lock()
	opts := p.streamOptions(p.gen.budget)
	r.mu.Unlock()
	stream, err := r.cluster.partition(p.name).Open(ctx, opts)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.err != nil && p.stopped == running {
		r.opts.Logger.Info("reconnected", "partition", p.name)
		p.err = nil
	}
	p.stream = stream
	return stream, nil
}

func (p *partition) streamOptions(budget *source.Budget) source.StreamOptions {
	if p.unproven || p.received.Through.IsZero() {
		// If the start is past the end, the broker would hide that, and all that is written before it.
		return source.StreamOptions{Budget: budget}
	}
	return source.StreamOptions{From: p.resumeFrom(), Replaying: !p.received.Replay.IsZero(), Budget: budget}
}

func (p *pump) drain(ctx context.Context, stream source.Stream) error {
	r := p.reader
	p.fresh = true
	r.mu.Lock()
	if p.behind() {
		stream.Await(p.lastInBroker)
	}
	r.mu.Unlock()
	for {
		if err := p.waitForRoom(ctx); err != nil {
			return err
		}
		run, err := stream.Read(ctx)
		switch err {
		case nil:
			err = p.take(ctx, run)
		case io.EOF: //nolint:errorlint // a lost connection may wrap an EOF
			err = p.finish(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// finish is for the end of a terminated topic, before which retention may have been at work too.
func (p *pump) finish(ctx context.Context) error {
	p.reader.mu.Lock()
	defer p.reader.mu.Unlock()
	if p.behind() || p.unwatched && !p.openGap {
		if err := p.examinePass(ctx); err != nil {
			return err
		}
	}
	p.pass(p.lastInBroker, p.received.Replay)
	return errTerminated
}

// examinePass comes before passing a head that was not delivered.
func (p *pump) examinePass(ctx context.Context) error {
	if p.reader.opts.ReadCompacted || p.received.Through.IsZero() && !p.unwatched && p.witness(mark.ID{}).IsZero() {
		return nil
	}
	return p.gen.examine(ctx, p.partition, nil)
}

func (p *pump) waitForRoom(ctx context.Context) error {
	p.reader.mu.Lock()
	over := p.over()
	p.paused = !over && p.bytes >= p.gen.queueLimit()
	paused := p.paused
	p.slow = p.slow || paused
	p.reader.mu.Unlock()
	if over {
		return errEnded
	}
	if paused {
		select {
		case <-p.room:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// take queues a run. It holds the lock throughout, but while it looks into a jump.
func (p *pump) take(ctx context.Context, run source.Run) error {
	r := p.reader
	r.mu.Lock()
	defer func() {
		if run.Release != nil {
			p.releaseLater(run.Release)
		}
		p.gen.changed(p.partition)
		r.mu.Unlock()
	}()
	for i := range run.Entries {
		if err := p.takeEntry(ctx, &run.Entries[i]); err != nil {
			return err
		}
	}
	if head := run.Passed; p.received.Through.After().Before(head.After()) && !p.over() {
		if err := p.examinePass(ctx); err != nil {
			return err
		}
		p.pass(head, run.Replay)
	}
	return nil
}

func (p *pump) takeEntry(ctx context.Context, e *source.Entry) error {
	repeat := p.repeats(e)
	p.wasEmpty = p.wasEmpty || e.Missed && p.start.Head.IsZero()
	switch {
	case p.over():
		return errEnded
	case p.unproven && repeat && e.ID.Compare(p.start.Through.WithSlot(mark.Whole, 0)) < 0:
		return fmt.Errorf("%w: position %s is past the newest message, %s; check that it is from this topic, partition and cluster",
			ErrBadTarget, p.start.Through, e.ID)
	case !repeat && p.suspect(e):
		hole := e.ID.Ledger() == p.received.Through.Ledger()
		if err := p.gen.examine(ctx, p.partition, e); err != nil {
			return err
		}
		if hole {
			p.trustUntil = time.Now().Add(holeTrust)
		}
	}
	if p.fresh {
		if err := p.gen.examineReplay(ctx, p.partition, e); err != nil {
			return err
		}
		p.fresh = false
	}
	if !repeat {
		p.accept(e)
		p.doubt = doubt{}
	}
	return nil
}

// suspect reports whether something may be missing before e.
func (p *pump) suspect(e *source.Entry) bool {
	switch from := p.received.Through; {
	case from.IsZero():
		gone := func(seen mark.ID) bool { return !seen.IsZero() && seen.Ledger() < e.ID.Ledger() }
		return p.unwatched || p.wasEmpty && e.Indexed || e.Missed || gone(p.witness(from)) || gone(p.oldest)
	case p.follows(e):
		return false
	case from.Ledger() == e.ID.Ledger():
		// Markers and compaction leave holes too, and too many to look into each.
		return !p.reader.opts.ReadCompacted && time.Now().After(p.trustUntil)
	}
	return true
}
