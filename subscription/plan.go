package subscription

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/durable"
	"github.com/pulsarseek/pulsarseek/internal/durable/entries"
	"github.com/pulsarseek/pulsarseek/internal/layout"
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
	// replay is zero unless consumers are to get something again.
	replay durable.Replay
	// published is when the first message of the replay was, if that is known.
	published time.Time
	risks
}

// forward reports whether the reset lets the broker delete what it has kept.
func (p plan) forward() bool { return p.Open.Count(entries.Start, p.landing.Entry.Plus(-1)) > 0 }

func (p plan) replays() bool { return p.replay != durable.Replay{} }

// replayed are the acknowledged entries that the reset opens again.
func (p plan) replayed() entries.Set { return p.Stored.Within(p.landing.Entry, p.end()).Minus(p.Open) }

// skipped are the unacknowledged entries that it passes.
func (p plan) skipped() entries.Set {
	return p.backlog().Within(entries.Start, p.landing.Entry.Plus(-1))
}

// sent are the unacknowledged entries that connected consumers have been sent.
func (p plan) sent() entries.Set {
	if p.stats.Consumers == 0 {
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
	var gaps sync.Map // partition to *reader.Gap
	opts := reader.Options{
		Topics: s.opts.Topics, From: to, Admin: s.opts.Admin,
		OnGap: func(gap reader.Gap) { gaps.LoadOrStore(gap.Partition, &gap) },
	}
	r, err := s.openReader(ctx, opts)
	if err != nil {
		return nil, err
	}
	places := mark.Set(r.Position())
	_ = r.Close()

	plans, err := each(ctx, names, func(ctx context.Context, partition layout.Name) (p plan, err error) {
		var placed bool
		if p.place, placed = places.Get(partition); !placed {
			return p, fmt.Errorf("%w: it has gone meanwhile, and nothing was moved", reader.ErrNotFound)
		}
		if p.look, err = s.lookClosely(ctx, partition); err != nil {
			return p, err
		}
		p.before = s.resumable(ctx, p.look)
		if found, told := gaps.Load(partition); told {
			p.gap = found.(*reader.Gap)
		} else if p.gap, err = s.findGap(ctx, p); err != nil {
			return p, err
		}
		if p.gap != nil && p.gap.Lost && !s.opts.Force {
			return p, fmt.Errorf("nothing was moved; seek to the earliest, or force the seek, to replay what is left: %w", &reader.LostError{Gap: *p.gap})
		}
		around, err := s.surroundings(ctx, p.look, p.place)
		if err != nil {
			return p, err
		}
		p.landing = p.Land(p.place.Through, around, s.opts.BatchIndexAck)
		return p, s.findReplay(ctx, &p)
	})
	if err != nil {
		return nil, err
	}
	return plans, s.assess(ctx, plans)
}

// findGap asks a reader about a place before the oldest stored entry. The broker would go to that entry, and say nothing.
func (s *Subscription) findGap(ctx context.Context, p plan) (*reader.Gap, error) {
	through := p.place.Through
	if through.IsZero() && !p.place.Head.IsZero() && p.place.Head.Entry() < 0 {
		through = p.place.Head // the partition was empty, and its messages began there
	}
	first, _ := p.Stored.Next(entries.Start)
	var from seek.Target
	switch {
	case p.Stored.Count(entries.Start, entries.Of(through)) > 0:
		return nil, nil
	case p.place.NotBefore > 0: // a time that a Preview has resolved
		from = seek.Time(time.UnixMilli(p.place.NotBefore))
	case !through.IsZero() && through.Ledger() < first.Ledger:
		from = seek.Resume(position.Set(mark.NewSet(p.place)))
	default:
		return nil, nil
	}
	var told atomic.Pointer[reader.Gap]
	r, err := s.openReader(ctx, reader.Options{
		Topics: []string{p.partition.String()}, From: from, Admin: s.opts.Admin,
		OnGap: func(gap reader.Gap) { told.CompareAndSwap(nil, &gap) },
	})
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if _, err = r.HasNext(ctx); err != nil && !passable(err) {
		return nil, err
	}
	return told.Load(), nil
}

// findReplay reads the first message that consumers are to get again.
func (s *Subscription) findReplay(ctx context.Context, p *plan) error {
	again := p.replayed()
	if earlier := p.stats.Note; len(again) == 0 && earlier.Pending() {
		// The replay of an earlier seek has not got this far, and consumers have still seen those messages before.
		again = p.Stored.Within(p.landing.Entry, earlier.Replay.To.Plus(-1))
	}
	first, err := s.oldest(ctx, p.look, again)
	if first != nil {
		p.replay = durable.Replay{From: entries.Of(mark.ID(first.Position)), To: again.Last().Plus(1)}
		p.published = first.Published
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
		case ended(err):
			around.Unfinished = w.replay()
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
