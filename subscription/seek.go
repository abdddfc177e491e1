package subscription

import (
	"context"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/durable"
	"github.com/pulsarseek/pulsarseek/internal/durable/entries"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/seek"
)

const (
	// resetPatience is short, because every partition has just answered and others may have moved already.
	resetPatience = 10 * time.Second
	// seekGrace is how long each step of a seek that has begun goes on after its context has ended.
	seekGrace = 2 * time.Second
)

// Seek resolves a target once, as a reader does, and moves the subscription there. Consumers are
// disconnected for a moment, and then get every message after the target. They also get the start of
// its batch, unless BatchIndexAck is set. A time in the future is the latest. If publish times are out of order, a
// seek by time skips no message from that time on, and some earlier ones come too: see Move.Early.
//
// It moves nothing, and returns a *RefusedError, where the seek would not do what its Preview
// counts or would harm producers. [HazardKind] lists those cases, and Options.Force goes ahead. A
// target whose messages are known to be lost is a *reader.LostError without Force.
//
// A reset forgets which later messages were acknowledged singly. Preview counts them, and the
// Logger is warned. A replay is noted in the subscription's property "pulsarseek.replay", so
// that a wait in any process can tell whether consumers got it.
//
// All partitions are checked before any moves. If one then fails, those that have moved are put back, and a
// *SeekError says where each stands. For that, Seek may outlast ctx by six seconds. It never creates a subscription.
func (s *Subscription) Seek(ctx context.Context, to seek.Target) error {
	return s.call(ctx, func(ctx context.Context) error {
		release, err := acquire(ctx, s.seeking)
		if err != nil {
			return err
		}
		defer release()
		plans, err := s.plan(ctx, to)
		if err != nil {
			return err
		}
		hazards := hazardsOf(plans)
		if len(hazards) > 0 && !s.opts.Force {
			return &RefusedError{Hazards: hazards}
		}
		resets := make([]*reset, len(plans))
		for i, p := range plans {
			resets[i] = &reset{plan: p}
		}
		// What a move forward passes may be deleted at once, so those go last.
		for _, forward := range []bool{false, true} {
			if err == nil {
				err = s.move(ctx, slices.DeleteFunc(slices.Clone(resets), func(r *reset) bool { return r.forward() != forward }))
			}
		}
		if err == nil {
			err = s.leaveNotes(ctx, plans)
		}
		if err != nil {
			failure := s.putBack(ctx, resets)
			before, target := ends(plans)
			failure.Before, failure.target, failure.Err = position.Set(before), target, err
			return failure
		}
		for _, p := range plans {
			s.tell(p)
		}
		return nil
	})
}

// A reset is a plan being carried out.
type reset struct {
	plan
	state state
}

type state int

const (
	unmoved state = iota
	uncertain
	moved
	restored
)

// lingering returns a context that ends seekGrace after ctx does, or after now if it has.
func lingering(ctx context.Context) (context.Context, func()) {
	late, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		retry.Sleep(late, seekGrace)
		cancel()
	})
	return late, func() {
		stop()
		cancel()
	}
}

// move starts no request after the first failure, but lets those finish that are under way, so as to know their outcome.
func (s *Subscription) move(ctx context.Context, resets []*reset) error {
	late, done := lingering(ctx)
	defer done()
	return topics.Each(ctx, resets, func(ctx context.Context, _ int, r *reset) error {
		return topics.Named(r.partition, retry.For(ctx, resetPatience, func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			err := s.admin.Reset(late, r.partition, s.opts.Name, r.landing)
			if err == nil {
				r.state = moved
			} else if !retry.Permanent(err) {
				r.state = uncertain
			}
			return err
		}))
	})
}

// leaveNotes comes after the resets, so that no wait takes a cursor that has yet to move for a replay that is done.
func (s *Subscription) leaveNotes(ctx context.Context, plans []plan) error {
	return topics.Each(ctx, plans, func(ctx context.Context, _ int, p plan) error {
		note := durable.Note{Replay: p.replay, Doubt: p.doubt, Expired: p.stats.Expired}
		if !note.Pending() && note == p.stats.Note {
			return nil
		}
		return topics.Named(p.partition, retry.For(ctx, resetPatience, func() error {
			// A wait may have changed the note since the plan was made.
			now, err := s.admin.Stats(ctx, p.partition, s.opts.Name)
			if err != nil {
				return err
			}
			return s.admin.SetNote(ctx, p.partition, s.opts.Name, now, note)
		}))
	})
}

func (s *Subscription) putBack(ctx context.Context, resets []*reset) *SeekError {
	late, done := lingering(ctx)
	_ = topics.Each(late, resets, func(ctx context.Context, _ int, r *reset) error {
		if r.state == unmoved {
			return nil
		}
		_ = retry.For(ctx, resetPatience, func() error {
			err := s.admin.Reset(ctx, r.partition, s.opts.Name, entries.Landing{Entry: r.MarkDelete.Plus(1)})
			if err == nil {
				r.state = restored
			} else if !retry.Permanent(err) {
				r.state = uncertain
			}
			return err
		})
		return nil
	})
	done()

	late, done = lingering(ctx)
	defer done()
	_ = topics.Each(late, resets, func(ctx context.Context, _ int, r *reset) error {
		if r.state == uncertain {
			now, err := s.admin.Cursor(ctx, r.partition, s.opts.Name)
			if err == nil {
				r.state = r.judge(now)
			}
		}
		return nil
	})
	failure := new(SeekError)
	lists := map[state]*[]string{uncertain: &failure.Unknown, moved: &failure.Moved, restored: &failure.Restored}
	for _, r := range resets {
		list := lists[r.state]
		if list != nil {
			*list = append(*list, r.partition.String())
		}
	}
	return failure
}

// judge tells from the cursor what became of requests that had no clear answer.
func (r *reset) judge(now entries.Cursor) state {
	standsBefore := func(entry entries.ID) bool {
		first, _ := now.Stored.Next(now.MarkDelete.Plus(1))
		wanted, _ := now.Stored.Next(entry)
		return first == wanted
	}
	switch {
	case standsBefore(r.MarkDelete.Plus(1)) && now.Singles().Len() >= r.Singles().Len():
		return unmoved
	case standsBefore(r.MarkDelete.Plus(1)):
		return restored
	case standsBefore(r.landing.Entry):
		return moved
	}
	return uncertain
}

func (s *Subscription) tell(p plan) {
	log := s.opts.Logger.With("subscription", s.opts.Name, "partition", p.partition)
	log.Info("moved the subscription", "from", describe(p.before.Through), "to", describe(p.place.Through), "early", p.landing.Early)
	n := p.Singles().Len()
	if n > 0 {
		log.Warn("the seek has forgotten single acknowledgements", "entries", n)
	}
	for _, h := range p.hazards {
		log.Warn("the seek was forced", "hazard", h.Kind, "cause", h.Cause)
	}
	for _, policy := range p.unchecked {
		log.Warn("the role may not see a policy that could cut the replay short", "policy", policy)
	}
}
