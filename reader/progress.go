package reader

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
)

// Position says how far each partition has been delivered. A reader that
// resumes from it goes on with the first message that Next has not returned.
func (r *Reader) Position() position.Set {
	return r.snapshot(func(p *partition) point { return p.lastDequeued })
}

// Watermark says how far each partition has been processed: every message up to
// there has been passed to Done. Without TrackDone it is Position.
func (r *Reader) Watermark() position.Set { return r.snapshot((*partition).processed) }

func (r *Reader) snapshot(at func(*partition) point) position.Set {
	r.mu.Lock()
	defer r.mu.Unlock()
	parts := make([]mark.Progress, 0, len(r.gen.partitions))
	for _, p := range r.gen.partitions {
		if p.forgotten() {
			continue
		}
		parts = append(parts, p.progressAt(at(p)))
	}
	return position.Set(mark.NewSet(parts...))
}

// Done says that m has been processed. Messages may be done in any order. It
// does nothing without TrackDone, nor for a Message that is zero, done already,
// from another reader, or from before a Seek.
func (r *Reader) Done(m Message) {
	if p := m.partition; p != nil && p.reader == r && p.done != nil {
		p.done.Finish(m.ticket)
	}
}

// WaitFor returns once the Watermark covers s. It needs TrackDone.
//
// It returns ErrSeeked if a Seek comes first, ErrBadTarget if s is beyond Until
// or has a partition that the reader does not read, and the *LostError or
// *UnreadableError at which a partition has stopped short of s.
func (r *Reader) WaitFor(ctx context.Context, s position.Set) error {
	wanted := slices.Collect(mark.Set(s).All())
	var g *generation
	var partitions []*partition
	var round uint64
	pending := slices.Clone(wanted)

	// First the way must be clear: all received, with no error on the way.
	err := r.await(ctx, func(now *generation) (_ bool, err error) {
		switch {
		case !r.opts.TrackDone:
			return true, errors.New("WaitFor needs Options.TrackDone: without it nothing says when a message is processed")
		case g != nil && g != now:
			return true, ErrSeeked
		}
		g = now
		pending = slices.DeleteFunc(pending, func(want mark.Progress) bool {
			clear, failure := g.clearTo(want, &round)
			if err == nil {
				err = failure
			}
			return clear
		})
		if len(pending) == 0 {
			for _, want := range wanted {
				partitions = append(partitions, g.byKey[mark.Key(want.Partition)])
			}
		}
		return len(pending) == 0, err
	})
	if err != nil {
		return err
	}

	wait, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(g.life, stop)()
	for i, p := range partitions {
		if p != nil && p.done.Wait(wait, point{cut: wanted[i].Needs()}) != nil {
			switch {
			case r.life.Err() != nil:
				return ErrClosed
			case g.life.Err() != nil:
				return ErrSeeked
			}
			return ctx.Err()
		}
	}
	return nil
}

// clearTo reports whether only Next and Done stand between the watermark and
// want. It asks for one survey, kept in round, if want is news to the reader.
func (g *generation) clearTo(want mark.Progress, round *uint64) (bool, error) {
	p := g.byKey[mark.Key(want.Partition)]
	switch {
	case want.Through.IsZero() && p == nil:
		return true, nil
	case p == nil && *round > 0 && g.surveys.finished >= *round:
		return false, fmt.Errorf("%w: this reader does not read %s, so it will never get there", ErrBadTarget, want.Partition)
	case p == nil:
	case !p.canReach(want) || p.stopped == terminated && !p.received.Covers(want):
		return false, fmt.Errorf("%w: %s: position %s is past the end of what this reader reads", ErrBadTarget, p.name, want.Through)
	case !p.lastDequeued.cut.Before(want.Needs()):
		return true, nil
	case p.inHand() && p.queue[0].err != nil:
		return false, p.queue[0].err
	case p.received.Covers(want):
		for _, s := range p.queue {
			if s.err != nil {
				return false, nil
			}
			if !s.id.FirstEntry().After().Before(want.Needs()) {
				break
			}
		}
		p.markPlace(want.Through)
		g.changed(p)
		return true, nil
	case !p.lastInBroker.After().Before(want.Needs()):
		return false, nil
	}
	if *round == 0 {
		*round = g.surveys.fresh()
	}
	return false, g.surveys.failure()
}
