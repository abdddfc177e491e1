package feed

import (
	"context"
	"time"

	"github.com/pulsarseek/pulsarseek/direct/internal/tail"
)

// scanWindow is the most that a scan fetches ahead, in bytes.
const scanWindow = 1 << 20

// A scan reads a stretch of a partition on a cursor of its own, and asks for
// little more than it is asked for. One goroutine uses it.
type scan struct {
	partition *partition
	sub       *subscription
	seen      tail.Place
	pace      tail.Pace
	// expected entries have been asked for at once. A broker sends an entry for each permit, unless it
	// is set to count messages, so more permits would bring more than is wanted.
	expected int
}

func (p *partition) scan(ctx context.Context, from tail.Place, compacted bool) (*scan, error) {
	if from == tail.Start && compacted {
		// A cursor at the earliest is marked as past all compacted entries whose
		// ledgers are gone, which would pass for a proof that they will not come.
		from = tail.At(0, 0)
	}
	s := &scan{partition: p, sub: &subscription{from: from, compacted: compacted}, seen: from.Previous()}
	return s, p.subscribe(ctx, s.sub)
}

// next returns the next entry, or nil once it is proved that there is none up to
// head. The entry may lie past head.
func (s *scan) next(ctx context.Context, head tail.Place) (*entry, error) {
	patience := tail.FirstPatience + 2*s.sub.conn().RoundTrip()
	timer := time.NewTimer(patience)
	defer timer.Stop()
	proved := !s.seen.Before(head)
	for {
		status := s.sub.status()
		switch {
		case status.Queued > 0:
			e := s.sub.pop()
			s.seen = e.at
			s.expected--
			s.pace.Observe(e.weight, e.slots)
			return e, nil
		case proved:
			return nil, nil
		case status.Err != nil:
			return nil, status.Err
		case status.Miscounted:
			sub := &subscription{from: s.seen.Next(), compacted: s.sub.compacted}
			if err := s.partition.subscribe(ctx, sub); err != nil {
				return nil, err
			}
			s.sub.close()
			s.sub = sub
			continue
		case status.Permits <= 0 && s.expected <= 0:
			s.sub.grant(max(s.pace.Permits(min(s.pace.Taken(), scanWindow)), 1))
		}
		select {
		case <-s.sub.wake:
		case <-timer.C:
			end, err := s.partition.askTrueEnd(ctx, s.sub, false)
			if err != nil {
				return nil, err
			}
			proved = end.Proves(s.seen, head)
			s.expected = 0
			patience = min(2*patience, tail.MaxPatience)
			timer.Reset(patience)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (s *scan) expect(entries int) {
	s.expected = entries
	s.sub.grant(int64(entries))
}

func (s *scan) close() { s.sub.close() }

// peek returns the first entry at or after from, or nil if there is none up to head.
func (p *partition) peek(ctx context.Context, from, head tail.Place, compacted bool) (*entry, error) {
	if head == tail.Start || head.Before(from) {
		return nil, nil
	}
	s, err := p.scan(ctx, from, compacted)
	if err != nil {
		return nil, err
	}
	defer s.close()
	e, err := s.next(ctx, head)
	if e != nil && head.Before(e.at) {
		return nil, nil
	}
	return e, err
}
