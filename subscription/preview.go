package subscription

import (
	"context"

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
	// batch without BatchIndexAck, and those among the chunks of a message that ends after it.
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
	m = Move{Partition: p.partition, Early: p.landing.Early, Consumers: p.consumers, Gap: p.gap}
	to, sent := p.landing.Entry, p.Sent()
	for _, figure := range []struct {
		count *Count
		set   entries.Set
		sent  entries.ID
	}{
		{&m.Prefetched, p.sent(), sent},
		{&m.Forgotten, p.Singles(), entries.Start},
		{&m.Skipped, p.Open.Within(entries.Start, to.Plus(-1)), sent},
		{&m.Replayed, p.Stored.Within(to, entries.End).Minus(p.Open), entries.Start},
	} {
		if *figure.count, err = s.count(ctx, new(counter), p.look, figure.set.Within(entries.Start, p.end()), figure.sent, budget); err != nil {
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
