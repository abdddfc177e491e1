package reader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader/internal/loss"
)

// Head returns the last message of each partition, as of some moment during the
// call. It finds new partitions too, while Until is not fixed. An empty partition
// has the zero position, unless it was emptied before this reader had processed
// all that it knew of.
func (r *Reader) Head(ctx context.Context) (position.Set, error) {
	var heads []mark.Progress
	var fresh round
	err := r.await(ctx, func(g *generation) (bool, error) {
		if answered, err := fresh.answered(g, func(*partition) bool { return true }); !answered {
			return false, err
		}
		// A view may have lost deletions that no head shows, as the compacted copy ends before them.
		if r.opts.mode.View && slices.ContainsFunc(g.partitions, func(p *partition) bool { return p.cursor.HoldsErr() }) {
			return false, nil
		}
		for _, p := range g.partitions {
			if p.forgotten() {
				continue
			}
			head, known := p.answer.head, p.cursor.Head()
			fallen := head.IsZero() || r.opts.mode.View && head.Compare(known) < 0 // to the end of the compacted copy
			if fallen && p.processed().Cut().Before(known.After()) {
				head = known // waiting for the head must not end with messages, or a gap, still ahead
			}
			heads = append(heads, mark.Progress{Partition: p.name, Through: head, Head: head})
		}
		return true, nil
	})
	return position.Set(mark.NewSet(heads...)), err
}

// askHead is the request of p.heads.
func (p *partition) askHead(ctx context.Context) (after func(), err error) {
	if p.missing() {
		return nil, nil // to ask through a stock client would create it again
	}
	r, name, a := p.gen.reader, p.name, answer{askedAt: time.Now()}
	polling, before := p.heads.answered < p.gen.rounds.polled, p.cursor.InBroker()
	r.unlocked(func() { a.head, err = r.topics.Head(ctx, name) })
	switch read := p.cursor.Ended() || p.feed.phase == terminated; {
	case name != p.name:
		return p.askHead(ctx)
	case p.missing(), errors.Is(err, ErrNotFound) && (read || !r.topics.Names(name)):
		return nil, nil // either nothing more is wanted of it, or its pump tells of the gap
	case err != nil:
		return nil, topics.Named(name, err)
	}
	p.answered(a)
	if p.feed.phase == terminated && p.cursor.Behind() {
		p.revive(name)
	}
	p.gen.changed(p)

	switch _, countable := p.storage.EntriesBetween(p.cursor.Dequeued().Cut(), p.cursor.Head()); {
	case a.head.IsZero() || r.opts.ReadCompacted && p.watch.WasAway():
		err = p.examineEmptied(ctx)
	case a.head.Ledger() < before.Ledger() && !r.opts.ReadCompacted:
		err = fmt.Errorf("%w: the last message was %s and is now %s, so this is not the log that was being read; "+
			"check the cluster, and open a new reader", ErrBadTarget, before, a.head)
		if !p.over() {
			p.fail(err)
		}
	case polling && !countable && r.opts.Admin != nil:
		after = func() { // only lag depends on this, and it can stay unknown
			if storage, err := r.topics.Storage(ctx, name, false); err == nil {
				r.mu.Lock()
				defer r.mu.Unlock()
				p.storage = storage
			}
		}
	}
	return after, topics.Named(name, err)
}

// examineEmptied is for a log that may hold nothing any more, so that no entry would come to show a gap.
func (p *partition) examineEmptied(ctx context.Context) error {
	var suspect *loss.Evidence
	err := p.examine(ctx, func() *loss.Evidence {
		if suspect = nil; p.feed.phase == reading && !p.cursor.Ended() && !p.cursor.Behind() {
			suspect = p.watch.WhenEmptied(p.cursor.Received())
		}
		return suspect
	})
	if suspect != nil && err == nil && p.feed.stream != nil {
		p.watch.Back()
	}
	return err
}
