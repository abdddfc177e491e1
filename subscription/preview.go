package subscription

import (
	"context"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/durable/entries"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// A Preview is what a Seek would do.
type Preview struct {
	// From is the subscription's Position, and To the target, resolved. A Seek to
	// seek.Resume(To) does what was previewed, and one to seek.Resume(From) undoes it.
	From, To position.Set
	// Moves are sorted by topic and then by index.
	Moves []Move
}

// A Move is what a Seek would do to one partition.
type Move struct {
	// Partition is the full name.
	Partition string
	// Replayed are acknowledged messages that consumers would get again. The
	// acknowledged part of a batch that is not yet finished comes again too, and is not counted.
	Replayed Count
	// Skipped are unacknowledged messages that they would never get.
	Skipped Count
	// Early is how many messages from before the target they would get too: the start of its
	// batch without BatchIndexAck, those among the chunks of a message that ends after it, and
	// for a time, those that were published before it and stored after a message that was not.
	Early int64
	// Forgotten are messages that were acknowledged out of order. A reset forgets that,
	// so they come again if they are after the target, or after an undo.
	Forgotten Count
	// Prefetched are unacknowledged messages that the Consumers connected have been sent.
	// They still hand those out after the reset, and their acknowledgements count.
	Prefetched Count
	// Consumers is the number connected.
	Consumers int
	// Gap, if set, says that the broker may no longer have all that follows the target.
	Gap *reader.Gap
	// Hazards are the reasons for which a Seek without Force would be refused.
	Hazards []Hazard
	// Unchecked names the policies that could cut the replay short and that Options.Admin
	// may not see: "TTL", and with the stock admin client "backlog quota".
	Unchecked []string
}

// Refusal is the *RefusedError that a Seek without Force would return, or nil.
func (p Preview) Refusal() error {
	var hazards []Hazard
	for _, m := range p.Moves {
		hazards = append(hazards, m.Hazards...)
	}
	if len(hazards) == 0 {
		return nil
	}
	return &RefusedError{Hazards: hazards}
}

// Preview makes the checks of Seek and counts what it would do, within the limits of Status. It changes nothing.
func (s *Subscription) Preview(ctx context.Context, to seek.Target) (preview Preview, err error) {
	err = s.call(ctx, func(ctx context.Context) error {
		plans, err := s.plan(ctx, to)
		if err != nil {
			return err
		}
		budget, stop := newBudget(ctx, s.opts.CountBytes)
		defer stop()
		moves := make([]Move, len(plans))
		err = topics.Each(ctx, plans, func(ctx context.Context, i int, p plan) (err error) {
			moves[i], err = s.measure(ctx, p, budget)
			return topics.Named(p.partition, err)
		})
		if err == nil {
			before, target := ends(plans)
			preview = Preview{position.Set(before), position.Set(target), moves}
		}
		return err
	})
	return preview, err
}

// ends are where the plans begin and end.
func ends(plans []plan) (before, target mark.Set) {
	from, to := make([]mark.Progress, len(plans)), make([]mark.Progress, len(plans))
	for i, p := range plans {
		from[i], to[i] = p.before, p.place
	}
	return mark.NewSet(from...), mark.NewSet(to...)
}

func (s *Subscription) measure(ctx context.Context, p plan, budget *budget) (m Move, err error) {
	m = Move{
		Partition: p.partition.String(), Early: p.landing.Early, Consumers: p.stats.Consumers,
		Gap: p.gap, Hazards: p.hazards, Unchecked: p.unchecked,
	}
	latecomers, err := s.latecomers(ctx, p)
	if err != nil {
		return m, err
	}
	m.Early += latecomers
	to, sent := p.landing.Entry, p.Sent()
	replayed, skipped := portion{stored: p.replayed()}, portion{stored: p.skipped()}
	// A reset to the start of the log gives consumers that read compacted all of the copy, and any other takes that away.
	if p.Stored.Count(entries.Start, to.Plus(-1)) == 0 {
		replayed.trimmed, err = s.trimmedFrom(ctx, p.look, entries.Start)
	} else {
		skipped.trimmed, err = s.trimmedBacklog(ctx, p.look)
	}
	if err != nil {
		return m, err
	}
	for _, figure := range []struct {
		count *Count
		of    portion
		sent  entries.ID
	}{
		{&m.Prefetched, portion{stored: p.sent()}, sent},
		{&m.Forgotten, portion{stored: p.Singles().Within(entries.Start, p.end())}, entries.Start},
		{&m.Skipped, skipped, sent},
		{&m.Replayed, replayed, entries.Start},
	} {
		if *figure.count, err = s.countAsRead(ctx, new(counter), p.look, figure.of, figure.sent, budget); err != nil {
			return m, err
		}
	}
	if slots := int64(p.landing.Slots); !p.Open.Has(to) {
		m.Replayed.Messages -= slots
	} else if m.Skipped.Messages += slots; slots > 0 && to.Before(sent) && m.Skipped.Precision == Exact {
		m.Skipped.Precision = AtMost
	}
	return m, nil
}

// latecomers counts the messages after a time's place that were published before that time.
// A reader filters them out, and a cursor cannot.
func (s *Subscription) latecomers(ctx context.Context, p plan) (count int64, err error) {
	if p.place.NotBefore == 0 || !p.place.Through.After().Before(p.head.After()) {
		return 0, nil
	}
	start := mark.Progress{Partition: p.partition, Through: p.place.Through, Replay: p.place.Replay}
	r, err := s.openReader(ctx, reader.Options{
		Topics: []string{p.partition.String()}, From: seek.Resume(position.Set(mark.NewSet(start))), Until: seek.Time(time.UnixMilli(p.place.NotBefore)),
	})
	if err != nil {
		return 0, err
	}
	defer r.Close()
	for {
		// HasNext comes first, as Next would wait for a time that is yet to come.
		more, err := r.HasNext(ctx)
		var m reader.Message
		if more && err == nil {
			m, err = r.Next(ctx)
		}
		switch {
		case passable(err):
			if err := r.Skip(err); err != nil {
				return count, err
			}
		case err != nil:
			return count, err
		case !more || p.end().Before(entries.Of(mark.ID(m.Position()))):
			return count, nil
		default:
			count++
		}
	}
}
