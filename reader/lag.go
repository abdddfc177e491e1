package reader

import (
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
)

// stalePolls is how many PollIntervals a head may age before being level with it proves nothing.
const stalePolls = 3

// Status returns what the reader knows of each partition. It does not ask the
// broker: heads are as of the last Head, HasNext or PollInterval.
func (r *Reader) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	status := Status{
		Path: r.path(), Partitions: make([]PartitionStatus, len(r.gen.partitions)), Err: r.gen.rounds.listing.err,
	}
	for i, p := range r.gen.partitions {
		status.Partitions[i] = p.status(now)
	}
	return status
}

func (r *Reader) path() Path {
	if r.topics.Direct {
		return PathDirect
	}
	return PathStock
}

func (p *partition) status(now time.Time) PartitionStatus {
	s := PartitionStatus{
		Partition:     p.name.String(),
		Path:          p.gen.reader.path(),
		Start:         position.Position(p.cursor.Start()),
		LastDelivered: position.Position(p.cursor.LastMessage()),
		Head:          position.Position(p.cursor.Head()),
		Lag:           p.lag(now),
		Terminated:    p.life.Complete(),
		Err:           p.err(),
	}
	s.UnknownGaps, s.LostGaps = p.watch.Gaps()
	floor := p.cursor.Dequeued()
	if p.done != nil {
		floor = p.done.status(&s, floor.Cut())
	}
	progress, askedAt := floor.Progress(), p.answer.askedAt
	s.Watermark = position.Position(progress.Through)
	if s.AsOf.IsZero() && progress.Published > 0 {
		s.AsOf = time.UnixMilli(progress.Published)
	}
	if !floor.Cut().Before(p.cursor.InBroker().After()) && p.cursor.Err() == nil && (s.AsOf.Before(askedAt) || s.AsOf.After(now)) {
		s.AsOf = askedAt
	} else if s.AsOf.After(now) {
		s.AsOf = time.Time{} // the producer's clock is ahead, by who knows how much
	}
	return s
}

func (p *partition) lag(now time.Time) (lag Lag) {
	c := p.cursor
	head, from, published := c.Head(), c.Dequeued().Cut(), c.Dequeued().Published()
	fresh := now.Sub(p.answer.askedAt) < stalePolls*max(p.gen.reader.opts.PollInterval, time.Second)
	current := p.life.Complete() || p.feed.err == nil && fresh
	if !c.InHand() && !from.Before(head.After()) {
		return Lag{hasTime: current, hasEntries: current, hasMessage: current}
	}
	if c.InHand() && c.Err() == nil {
		// Counting from the next message leaves out a ledger change just before it.
		var next mark.ID
		next, published = c.Front()
		from = next.Previous().After()
	}
	if published > 0 {
		lag.time, lag.hasTime = max(now.Sub(time.UnixMilli(published)), 0), true
	}
	if current && c.Err() == nil {
		lag.entries, lag.hasEntries = p.storage.EntriesBetween(from, head)
		if lag.hasMessage = !c.Received().Through.After().Before(head.After()); lag.hasMessage {
			lag.messages, _ = c.Queued()
		}
	}
	return lag
}
