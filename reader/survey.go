package reader

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
)

// surveys counts the rounds in which a generation asks the broker for its
// partitions and their heads. A call that needs an answer newer than itself
// waits for round begun+1, and so shares it with every other such call.
type surveys struct {
	wanted, begun, finished uint64
	wake                    chan struct{}
	// err is why the current round is not getting on. If permanent, no round will.
	err error
}

func (s *surveys) ask(round uint64) uint64 {
	if round > max(s.wanted, s.begun) {
		s.wanted = round
		signal(s.wake)
	}
	return round
}

// fresh asks for a round that has not begun yet.
func (s *surveys) fresh() uint64 { return s.ask(s.begun + 1) }

// Head returns the last message of each partition, as of some moment during the
// call. It finds new partitions too, while Until is not fixed. An empty partition
// has the zero position, unless it was emptied before this reader had processed
// all that it knew of.
func (r *Reader) Head(ctx context.Context) (position.Set, error) {
	var heads []mark.Progress
	var asked *generation
	var round uint64
	err := r.await(ctx, func(g *generation) (bool, error) {
		if asked != g {
			asked, round = g, g.surveys.fresh()
		}
		if g.surveys.finished < round {
			return false, g.surveys.failure()
		}
		for _, p := range g.partitions {
			if p.forgotten() {
				continue
			}
			head := p.lastAnswer
			if head.IsZero() && p.processed().cut.Before(p.head().After()) {
				head = p.head() // waiting for the head must not end with messages, or a gap, still ahead
			}
			heads = append(heads, mark.Progress{Partition: p.name, Through: head, Head: head})
		}
		return true, nil
	})
	return position.Set(mark.NewSet(heads...)), err
}

func (s *surveys) failure() error {
	if permanent(s.err) {
		return s.err
	}
	return nil
}

// survey runs a round whenever one is wanted, a time bound falls due, or PollInterval has passed.
func (g *generation) survey() {
	r := g.reader
	timer := time.NewTimer(r.opts.PollInterval)
	defer timer.Stop()
	for polled := time.Now(); ; {
		r.mu.Lock()
		wait := r.opts.PollInterval - time.Since(polled)
		if due := r.limits.nextDue(); !due.IsZero() {
			wait = min(wait, time.Until(due))
		}
		r.mu.Unlock()
		timer.Reset(wait)
		select {
		case <-g.life.Done():
			return
		case <-g.surveys.wake:
		case <-timer.C:
		}
		poll := time.Since(polled) >= r.opts.PollInterval
		err := g.surveyOnce(g.life, poll)
		if poll {
			polled = time.Now()
		}

		r.mu.Lock()
		if g.surveys.err = err; err == nil {
			g.surveys.finished = g.surveys.begun
		}
		r.wakeAll()
		r.mu.Unlock()
		if err != nil {
			return
		}
	}
}

func (g *generation) surveyOnce(ctx context.Context, poll bool) error {
	r := g.reader
	r.mu.Lock()
	g.surveys.begun++
	fixed := r.limits.fixed
	inHand := make(map[*partition]mark.Cut, len(g.ready))
	for _, p := range g.ready {
		inHand[p] = p.received.Through.WithSlot(mark.Whole, 0).After()
	}
	r.mu.Unlock()
	askedAt := time.Now()

	if !fixed {
		if err := g.persist(ctx, func() error { return g.discover(ctx) }); err != nil {
			return err
		}
	}
	r.mu.Lock()
	partitions := g.partitions
	r.mu.Unlock()
	err := each(ctx, partitions, func(ctx context.Context, _ int, p *partition) error {
		return g.persist(ctx, func() error { return named(p.name, g.askHead(ctx, p, poll)) })
	})
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range partitions {
		// Trimming or compaction may have lowered the head below what is in hand.
		p.surveyed = p.lastAnswer.After()
		if held, ok := inHand[p]; ok && p.surveyed.Before(held) {
			p.surveyed = held
		}
	}
	if r.gen == g {
		r.limits.settle(partitions, askedAt)
	}
	return nil
}

// persist is retry that shows waiting calls what is going wrong.
func (g *generation) persist(ctx context.Context, attempt func() error) error {
	return retry(ctx, func() error {
		err := whileOpen(attempt())
		if err != nil && ctx.Err() == nil {
			g.reader.mu.Lock()
			g.surveys.err = err
			g.reader.mu.Unlock()
		}
		return err
	})
}

// discover starts reading new partitions, from their beginning.
func (g *generation) discover(ctx context.Context) error {
	r := g.reader
	names, err := r.cluster.list(ctx)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	for _, name := range names {
		switch p := g.byKey[mark.Key(name)]; {
		case p == nil:
			start := mark.Progress{Partition: name}
			if from := forNewcomer(g.from, name); from.Kind == mark.Time {
				start.NotBefore = max(from.Time.UnixMilli(), 0)
			}
			p = r.newPartition(start, r.limits.of(name))
			g.add(p)
			g.startPump(p)
			r.opts.Logger.Info("found a new partition", "partition", name)
		case p.stopped == deleted:
			p.stopped = running
			g.startPump(p)
		}
	}
	return nil
}

func (g *generation) askHead(ctx context.Context, p *partition, poll bool) error {
	r := g.reader
	r.mu.Lock()
	gone := p.stopped == deleted
	r.mu.Unlock()
	if gone {
		return nil // to ask through a stock client would create it again
	}
	askedAt := time.Now()
	head, err := r.cluster.partition(p.name).Last(ctx)
	if errors.Is(err, ErrNotFound) && r.cluster.optional(p.name) {
		return nil
	} else if err != nil {
		return err
	}

	r.mu.Lock()
	before := p.lastInBroker
	p.answered(head, askedAt)
	_, countable := p.storage.entriesBetween(p.lastDequeued.cut, p.head())
	r.mu.Unlock()
	if !head.IsZero() && !r.opts.ReadCompacted && head.Ledger() < before.Ledger() {
		return fmt.Errorf("%w: the last message was %s and is now %s, so this is not the log that was being read; "+
			"check the cluster, and open a new reader", ErrBadTarget, before, head)
	}
	if head.IsZero() {
		return g.examineEmptied(ctx, p)
	}
	if poll && !countable && r.opts.Admin != nil {
		// Only lag depends on this, and it can stay unknown.
		if storage, err := r.cluster.storage(ctx, p.name); err == nil {
			r.mu.Lock()
			p.storage = storage
			r.mu.Unlock()
		}
	}
	return nil
}
