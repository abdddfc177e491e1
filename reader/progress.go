package reader

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader/internal/cursor"
)

// Position says how far each partition has been delivered. A reader that
// resumes from it goes on with the first message that Next has not returned.
//
// Where Until is a time, a partition's position stays before the first message that
// was too late. The Set then also says which later ones were delivered.
func (r *Reader) Position() position.Set {
	return r.snapshot(func(p *partition) cursor.Point { return p.cursor.Dequeued() })
}

// Watermark says how far each partition has been processed: every message up to
// there has been passed to Done. Without TrackDone it is Position.
func (r *Reader) Watermark() position.Set { return r.snapshot((*partition).processed) }

func (r *Reader) snapshot(at func(*partition) cursor.Point) position.Set {
	r.mu.Lock()
	defer r.mu.Unlock()
	parts := make([]mark.Progress, 0, len(r.gen.partitions))
	for _, p := range r.gen.partitions {
		// A checkpoint would take a partition with no position for one that was seen empty.
		isGuess := !p.placed && r.opts.View.Admit != nil
		if p.inSets() && !isGuess {
			parts = append(parts, p.progress(at(p)))
		}
	}
	return position.Set(mark.NewSet(parts...))
}

func (p *partition) progress(at cursor.Point) mark.Progress {
	progress := p.watch.Stamp(at.Progress(), p.cursor.Head(), p.cursor.First())
	progress.Partition = p.name
	return progress
}

// Done says that m has been processed. Messages may be done in any order. It
// does nothing without TrackDone, nor for a Message that is zero, done already,
// from another reader, or from before a Seek.
func (r *Reader) Done(m Message) {
	entry, slot := mark.Message(m).Place()
	w, isTracked := entry.(*work)
	if isTracked && w.owner == r.owner {
		w.finish(slot)
	}
}

// WaitFor returns once the Watermark covers s. It needs TrackDone.
//
// It returns ErrSeeked if a Seek comes first, ErrBadTarget if s is beyond Until
// or has a partition that the reader does not read, and the *LostError or
// *UnreadableError at which a partition has stopped short of s.
func (r *Reader) WaitFor(ctx context.Context, s position.Set) error {
	if r.opts.TrackDone && mark.Set(s).HasLedgerStart() {
		heads, err := r.Head(ctx)
		if err != nil {
			return err
		}
		s = position.Set(mark.Set(s).WithoutEmptyLedgers(mark.Set(heads)))
	}
	wanted := slices.Collect(mark.Set(s).All())
	var g *generation
	var partitions []*partition
	var needs []mark.Cut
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
				p := g.byKey[want.Partition.Key()]
				if p != nil {
					want = p.cursor.Outstanding(want)
				}
				partitions, needs = append(partitions, p), append(needs, want.Needs())
			}
		}
		return len(pending) == 0, err
	})
	if err != nil {
		return err
	}

	wait, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(g.lifetime, stop)()
	for i, p := range partitions {
		if p != nil && p.done.wait(wait, needs[i]) != nil {
			switch {
			case r.lifetime.Err() != nil:
				return ErrClosed
			case g.lifetime.Err() != nil:
				return ErrSeeked
			}
			return ctx.Err()
		}
	}
	return nil
}

// clearTo reports whether only Next and Done stand between the watermark and want.
// If want is news to the reader it asks the broker, in one round for the whole wait.
func (g *generation) clearTo(want mark.Progress, round *uint64) (bool, error) {
	p, news := g.byKey[want.Partition.Key()], &g.rounds.listing
	if p != nil {
		want = p.cursor.Outstanding(want)
	}
	switch {
	case p == nil && want.Through.IsZero():
		return true, nil
	case p == nil:
	case !p.cursor.CanReach(want) || p.life.Complete() && !p.cursor.Received().Covers(want):
		return false, fmt.Errorf("%w: %s: position %s is past the end of what this reader reads", ErrBadTarget, p.name, want.Through)
	case !p.cursor.Dequeued().Cut().Before(want.Needs()):
		return true, nil
	case p.cursor.Err() != nil:
		return false, p.cursor.Err()
	case p.cursor.ClearTo(want):
		g.changed(p)
		return true, nil
	case !p.cursor.Head().After().Before(want.Needs()):
		return false, nil
	default:
		news = &p.heads
	}
	if *round == 0 {
		g.rounds.newest++
		*round = g.rounds.newest
	}
	if news.wanted < *round {
		g.ask(news)
	}
	answered, err := news.result(*round)
	switch {
	case !answered || p != nil:
		return false, err
	case slices.Contains(g.unread, want.Partition):
	case g.reader.topics.Covers(want.Partition) && !g.furthestEnd.Before(want.Needs()):
		return true, nil // it was deleted, and processed as far as it could be
	}
	return false, fmt.Errorf("%w: this reader does not read %s, so it will never get there", ErrBadTarget, want.Partition)
}
