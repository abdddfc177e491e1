package reader

import (
	"time"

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
	status := Status{Path: r.cluster.path, PathReason: r.cluster.pathReason, Partitions: make([]PartitionStatus, len(r.gen.partitions))}
	for i, p := range r.gen.partitions {
		status.Partitions[i] = p.status(now)
	}
	return status
}

func (p *partition) status(now time.Time) PartitionStatus {
	s := PartitionStatus{
		Partition:     p.name,
		Path:          p.reader.cluster.path,
		Start:         position.Position(p.start.Through),
		LastDelivered: position.Position(p.lastMessage.id()),
		Head:          position.Position(p.head()),
		Lag:           p.lag(now),
		UnknownGaps:   p.unknownGaps,
		LostGaps:      p.lostGaps,
		Err:           p.err,
	}
	floor := p.lastDequeued
	if p.done != nil {
		state := p.done.State()
		floor, s.AsOf, s.Unfinished = state.Floor, state.Time, state.Unfinished
		if oldest := state.Oldest; state.Unfinished > 0 {
			id := oldest.Position.step.position(oldest.Position.slot)
			s.Oldest = &Unfinished{Position: position.Position(id), Key: oldest.Key, Age: oldest.Age}
		}
	}
	progress := floor.progress()
	s.Watermark = position.Position(progress.Through)
	if s.AsOf.IsZero() && progress.Published > 0 {
		s.AsOf = time.UnixMilli(progress.Published)
	}
	if !floor.cut.Before(p.lastInBroker.After()) && !p.blocked() && (s.AsOf.Before(p.askedAt) || s.AsOf.After(now)) {
		s.AsOf = p.askedAt
	} else if s.AsOf.After(now) {
		s.AsOf = time.Time{} // the producer's clock is ahead, by who knows how much
	}
	return s
}

func (p *partition) blocked() bool { return p.inHand() && p.queue[0].err != nil }

func (p *partition) lag(now time.Time) (lag Lag) {
	head, from := p.head(), p.lastDequeued.cut
	current := p.stopped == terminated || p.err == nil && now.Sub(p.askedAt) < stalePolls*max(p.reader.opts.PollInterval, time.Second)
	if !p.inHand() && !from.Before(head.After()) {
		return Lag{hasTime: current, hasEntries: current, hasMessage: current}
	}
	published := p.lastDequeued.step.published
	if p.inHand() && !p.blocked() {
		// Counting from the next message leaves out a ledger change just before it.
		s := p.queue[0]
		published, from = s.published, s.id.Previous().After()
	}
	if published > 0 {
		lag.time, lag.hasTime = max(now.Sub(time.UnixMilli(published)), 0), true
	}
	if current && !p.blocked() {
		lag.entries, lag.hasEntries = p.storage.entriesBetween(from, head)
		if !p.received.Through.After().Before(head.After()) {
			lag.messages, lag.hasMessage = p.messages, true
		}
	}
	if !lag.hasEntries {
		lag.entries = 0
	}
	return lag
}
