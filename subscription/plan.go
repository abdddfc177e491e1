package subscription

import (
	"context"
	"fmt"
	"sync"

	"github.com/pulsarseek/pulsarseek/internal/durable/entries"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// A plan is one partition's part of a seek, checked and not yet carried out.
type plan struct {
	look
	// before is where the subscription stands.
	before mark.Progress
	// place is the target, resolved, and landing the reset that serves it.
	place   mark.Progress
	landing entries.Landing
	gap     *reader.Gap
}

// forward reports whether the reset lets the broker delete what it has kept.
func (p plan) forward() bool { return p.Open.Count(entries.Start, p.landing.Entry.Plus(-1)) > 0 }

// sent are the unacknowledged entries that connected consumers have been sent.
func (p plan) sent() entries.Set {
	if p.consumers == 0 {
		return nil
	}
	return p.backlog().Within(entries.Start, p.Read.Plus(-1))
}

// plan resolves the target, and then looks at each partition, whose entries thus reach that far.
func (s *Subscription) plan(ctx context.Context, to seek.Target) ([]plan, error) {
	if to.IsZero() {
		return nil, fmt.Errorf("%w: none was given; use seek.Earliest, seek.Latest or another", reader.ErrBadTarget)
	}
	names, err := s.list(ctx, topics.OpenPatience(ctx))
	if err != nil {
		return nil, err
	}
	var gaps sync.Map // partition to reader.Gap
	opts := reader.Options{
		Topics: s.opts.Topics, From: to, Admin: s.opts.Admin,
		OnGap: func(gap reader.Gap) { gaps.LoadOrStore(gap.Partition, gap) },
	}
	r, err := s.openReader(ctx, opts)
	if err != nil {
		return nil, err
	}
	places := mark.Set(r.Position())
	_ = r.Close()

	return each(ctx, names, func(ctx context.Context, partition string) (p plan, err error) {
		var placed bool
		if p.place, placed = places.Get(partition); !placed {
			return p, fmt.Errorf("%w: it has gone meanwhile, and nothing was moved", reader.ErrNotFound)
		}
		if p.look, err = s.lookClosely(ctx, partition); err != nil {
			return p, err
		}
		p.before = s.resumable(ctx, p.look)
		// The broker would go to the oldest entry that it has, and say nothing.
		if first, _ := p.Stored.Next(entries.Start); !p.place.Through.IsZero() && p.place.Through.Ledger() < first.Ledger {
			if err := s.judgeStart(ctx, opts, p.place); err != nil {
				return p, err
			}
		}
		if found, ok := gaps.Load(partition); ok {
			gap := found.(reader.Gap)
			if p.gap = &gap; gap.Lost {
				return p, fmt.Errorf("nothing was moved; seek to the earliest to replay what is left: %w", &reader.LostError{Gap: gap})
			}
		}
		around, err := s.surroundings(ctx, p.look, p.place)
		p.landing = p.Land(p.place.Through, around, s.opts.BatchIndexAck)
		return p, err
	})
}

// judgeStart has opts.OnGap told of what is missing after place.
func (s *Subscription) judgeStart(ctx context.Context, opts reader.Options, place mark.Progress) error {
	opts.Topics, opts.From = []string{place.Partition}, seek.Resume(position.Set(mark.NewSet(place)))
	r, err := s.openReader(ctx, opts)
	if err != nil {
		return err
	}
	defer r.Close()
	if _, err = r.HasNext(ctx); passable(err) {
		return nil
	}
	return err
}

// surroundings reads LookBackEntries either side of place, and on while a chunked message from before it is unfinished.
func (s *Subscription) surroundings(ctx context.Context, l look, place mark.Progress) (around entries.Surroundings, err error) {
	at, stored := entries.Of(place.Through), l.Stored.Within(entries.Start, l.end())
	if stored.Count(entries.Start, at) == 0 {
		return around, nil
	}
	from := stored.Back(at.Plus(1), source.LookBackEntries)
	if replay, found := stored.Next(entries.Of(place.Replay)); found && !place.Replay.IsZero() && replay.Before(from) {
		from = replay
	}
	w, err := s.walk(ctx, l, stored, from, mark.ID{})
	if err != nil {
		return around, err
	}
	defer w.close()
	for {
		m, err := w.next(ctx)
		switch {
		case ended(err) && s.topics.Direct: // a stock client cannot tell an unfinished message from a marker
			around.Unfinished = w.replay()
			return around, nil
		case ended(err):
			return around, nil
		case passable(err):
			continue
		case err != nil:
			return around, err
		}
		id := mark.ID(m.Position())
		if id.Slot() > 0 || m.GetEncryptionContext() != nil {
			continue
		}
		if !at.Before(entries.Of(id.FirstEntry())) {
			around.Messages = append(around.Messages, id.WithSlot(id.Slot(), max(id.Size(), 1)))
		} else if stored.Count(at, w.at) > source.LookBackEntries && at.Before(w.unfinished()) {
			return around, nil
		}
	}
}
