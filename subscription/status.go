package subscription

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/durable/entries"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
)

// Status is how far behind a subscription is.
type Status struct {
	// Name is the subscription's.
	Name string `json:"name"`
	// Partitions are sorted by topic and then by index.
	Partitions []PartitionStatus `json:"partitions"`
}

// PartitionStatus is the state of one partition. A zero position means none, or not known.
type PartitionStatus struct {
	// Partition is the full name.
	Partition string `json:"partition"`
	// Position is that through which all is acknowledged.
	Position position.Position `json:"position"`
	// Head is the last message.
	Head position.Position `json:"head"`
	// Backlog counts the messages that Subscription.Backlog would yield.
	Backlog Count `json:"backlog"`
	// Oldest is the first of those. It is nil if there is none, or with Err.
	Oldest *Unacknowledged `json:"oldest,omitempty"`
	// Consumers is the exact number connected, or -1 if that is not known.
	Consumers int `json:"-"`
	// Err is why something is not known, or nil.
	Err error `json:"-"`
}

// MarshalJSON adds Consumers, which is null if unknown, and Err as text under "error".
func (p PartitionStatus) MarshalJSON() ([]byte, error) {
	type fields PartitionStatus
	out := struct {
		fields
		Consumers *int   `json:"consumers"`
		Error     string `json:"error,omitempty"`
	}{fields: fields(p)}
	if p.Consumers >= 0 {
		out.Consumers = &p.Consumers
	}
	if p.Err != nil {
		out.Error = p.Err.Error()
	}
	return json.Marshal(out)
}

// Unacknowledged is a message that is waiting. Of a batch it is the first, which may be
// acknowledged already; they all have one publish time.
type Unacknowledged struct {
	Position position.Position `json:"position"`
	Key      string            `json:"key"`
	// Published is zero if the entry cannot be read.
	Published time.Time `json:"published,omitzero"`
}

// Age is the time since it was published, by the producer's clock.
func (u Unacknowledged) Age() (age time.Duration, known bool) {
	if u.Published.IsZero() {
		return 0, false
	}
	return max(time.Since(u.Published), 0), true
}

// MarshalJSON adds Age under "ageSeconds", which is null if unknown.
func (u Unacknowledged) MarshalJSON() ([]byte, error) {
	type fields Unacknowledged
	out := struct {
		fields
		AgeSeconds *float64 `json:"ageSeconds"`
	}{fields: fields(u)}
	if age, known := u.Age(); known {
		seconds := age.Seconds()
		out.AgeSeconds = &seconds
	}
	if year := u.Published.Year(); year < 0 || year > 9999 { // producers choose publish times, and JSON cannot hold these
		out.Published = time.Time{}
	}
	return json.Marshal(out)
}

// unacknowledged describes what a walk has returned. It is nil for a gap.
func unacknowledged(m reader.Message, err error) *Unacknowledged {
	switch at := unreadableAt(err); {
	case err == nil:
		return &Unacknowledged{Position: m.Position(), Key: m.Key(), Published: m.PublishTime().UTC()}
	case !at.IsZero():
		return &Unacknowledged{Position: position.Position(at)}
	}
	return nil
}

// Status asks the broker about each partition. To count messages it has to read them, at most
// CountBytes in one call, and for half of the time to ctx's deadline. It remembers their number, so each
// call reads only what is new, and a long backlog that is AtLeast at first becomes exact as it is polled.
//
// If some partitions fail, it returns the first of their errors, and the others' state all the same.
func (s *Subscription) Status(ctx context.Context) (Status, error) {
	status := Status{Name: s.opts.Name}
	err := s.call(ctx, func(ctx context.Context) error {
		release, err := acquire(ctx, s.counting)
		if err != nil {
			return err
		}
		defer release()
		names, err := s.list(ctx, topics.OpenPatience(ctx))
		if err != nil {
			return err
		}
		budget, stop := newBudget(ctx, s.opts.CountBytes)
		defer stop()
		counters := make(map[layout.Name]*counter, len(names))
		for _, name := range names {
			counters[name] = cmp.Or(s.counters[name], new(counter))
		}
		s.counters = counters
		status.Partitions, _ = each(ctx, names, func(ctx context.Context, name layout.Name) (PartitionStatus, error) {
			p := PartitionStatus{Partition: name.String(), Consumers: -1}
			p.Err = topics.Named(name, s.fill(ctx, name, &p, counters[name], budget))
			return p, nil
		})
		for _, p := range status.Partitions {
			err = cmp.Or(err, p.Err)
		}
		return err
	})
	return status, err
}

func (s *Subscription) fill(ctx context.Context, name layout.Name, p *PartitionStatus, c *counter, budget *budget) error {
	l, err := s.lookClosely(ctx, name)
	if err != nil {
		return err
	}
	p.Position, p.Head, p.Consumers = position.Position(l.position().Through), position.Position(l.head), l.stats.Consumers
	backlog, err := s.backlogOf(ctx, l)
	if err != nil {
		return err
	}
	p.Backlog, err = s.countAsRead(ctx, c, l, backlog, l.Sent(), budget)
	if err == nil && s.reads(l) == Compacted {
		p.Oldest, err = s.oldestCompacted(ctx, l, backlog)
		return err
	}
	switch first := c.tally.Sum().First; {
	case first == entries.End:
		return err
	case c.first != nil && entries.Of(mark.ID(c.first.Position)) == first:
	case err != nil:
		return err
	default:
		if c.first, err = s.oldest(ctx, l, backlog.stored); c.first == nil {
			return err
		}
	}
	oldest := *c.first
	p.Oldest = &oldest
	return err
}
