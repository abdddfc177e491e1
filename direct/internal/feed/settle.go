package feed

import (
	"context"
	"time"
)

// wait returns when something may have changed. While entries flow it costs the
// broker nothing; after a silence it acknowledges, and asks about head.
func (s *stream) wait(head place, state subscriptionState) error {
	if s.sub != nil && !s.topUp() {
		if _, empty := s.account.holding(); empty && state.permits <= 0 {
			return s.askForLarge()
		}
		head = start // nothing has been asked for, so silence means nothing
	}
	due := later(s.seen, s.proved).before(head)
	if !due {
		s.account.returnTicket()
	}
	var silence <-chan time.Time
	if due || s.sub == nil || s.acked.before(s.seen) || s.deadTail {
		silence = s.startTimer()
	} else {
		s.patience, s.timing = firstPatience, false
	}
	select {
	case <-s.wake:
		if s.sub == nil && s.patience > firstPatience {
			s.patience, s.timing = firstPatience, false // a head means that the partition has been made
		}
		return nil
	case <-s.life.Done():
		return context.Cause(s.life)
	case <-silence:
		s.patience, s.timing = min(2*s.patience, maxPatience), false
	}
	if s.sub == nil {
		if err := s.resubscribe(s.life); err != nil || s.sub != nil {
			return err
		}
		s.proved = later(s.proved, head)
		return nil
	}
	s.acknowledge()
	switch {
	case due:
		return s.settle(head)
	case s.deadTail:
		return s.passDeadTail()
	}
	return nil
}

// mayLag notes that the cursor may have stood still while compaction went past it.
func (s *stream) mayLag() { s.deadTail = s.config.ReadCompacted && !s.probe }

// passDeadTail acknowledges the entries at the end that compaction has removed.
// While they count as backlog, the broker never says that the topic is terminated.
func (s *stream) passDeadTail() error {
	raw := &subscription{from: latest}
	if err := s.subscribe(s.life, raw); err != nil {
		return err
	}
	defer raw.close()
	stored, err := raw.askEnd(s.life)
	if err != nil {
		return err
	}
	// Asked second, this covers all that was stored.
	found, answered, err := s.askEnd()
	if s.deadTail = !answered || s.seen.before(found.last); !s.deadTail && s.acked.before(stored.last) {
		s.acked = stored.last
		s.sub.acknowledge(stored.last)
	}
	return err
}

// startTimer leaves a running timer alone, so that wake-ups do not put it off.
func (s *stream) startTimer() <-chan time.Time {
	if s.timer == nil {
		s.timer = time.NewTimer(s.patience)
	} else if !s.timing {
		s.timer.Reset(s.patience)
	}
	s.timing = true
	return s.timer.C
}

// askEnd is the subscription's. It says nothing, with no error, if that has
// meanwhile closed itself for want of room.
func (s *stream) askEnd() (found end, answered bool, err error) {
	if found, err = s.sub.askEnd(s.life); err != nil && s.sub.isClosed() {
		return found, false, context.Cause(s.life)
	}
	return found, err == nil, err
}

func (s *stream) learnHead() error {
	found, answered, err := s.askEnd()
	if answered {
		s.known = later(s.known, found.last)
	}
	return err
}

// settle tries to prove that nothing more will come up to head.
func (s *stream) settle(head place) error {
	found, answered, err := s.askEnd()
	if e, state := s.sub.front(); !answered || e != nil || state.refused > 0 {
		return err
	}
	goal := earlier(head, found.last)
	if s.seen.before(goal) {
		if found.passed.before(goal) {
			return nil
		}
		// The cursor is past it. That may be the work of a filter, or of a time to
		// live, which moves cursors over entries that a new one would still be sent.
		skipped, err := s.peek(s.life, s.seen.next(), goal, s.config.ReadCompacted)
		if e, _ := s.sub.front(); err != nil || e != nil {
			return err
		}
		if skipped != nil {
			return s.resubscribe(s.life)
		}
	} else if found.passed.ledger == s.seen.ledger && s.acked.before(found.passed) && found.last == s.seen {
		s.sparse = true // the broker has acknowledged entries that are no messages
	}
	s.proved = head
	s.mayLag()
	return nil
}
