package reader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader/internal/loss"
)

// Head returns the last message of each partition, as of some moment during the
// call. It finds new partitions too, while Until is not fixed. An empty partition
// has the zero position, unless it was emptied before this reader had processed
// all that it knew of.
//
// Under View.Stateful it also waits until Skip has passed each gap that no head would show.
func (r *Reader) Head(ctx context.Context) (position.Set, error) {
	var heads []mark.Progress
	var fresh round
	err := r.await(ctx, func(g *generation) (bool, error) {
		settled, err := fresh.settled(g, func(*partition) bool { return true })
		if !settled {
			return false, err
		}
		if slices.ContainsFunc(g.partitions, (*partition).hidesGap) {
			return false, nil
		}
		for _, p := range g.partitions {
			if !p.inSets() {
				continue
			}
			head, known := p.answer.head, p.cursor.Head()
			fallen := head.IsZero() || r.opts.mode.View && head.Compare(known) < 0 // to the end of the compacted copy
			if fallen && p.processed().Cut().Before(known.After()) {
				head = known // waiting for the head must not end with messages, or a gap, still ahead
			}
			place := mark.Progress{Partition: p.name, Through: head, Head: head}
			if head.IsZero() {
				place.Head = p.answer.emptyLog.Start // a reader that resumes from here needs it to prove that it has missed nothing
			}
			heads = append(heads, place)
		}
		return true, nil
	})
	return position.Set(mark.NewSet(heads...)), err
}

// hidesGap reports whether a view could get to the partition's head before it is told of a gap. An emptied log
// has no head to stand behind the gap, and a compacted copy ends before the deletions that it has lost.
// Nor does a head show anything to a partition that stands there already, by a position that may yet be refused.
func (p *partition) hidesGap() bool {
	opts := p.gen.reader.opts
	hasNothingAhead := p.answer.head.IsZero() || !p.cursor.Dequeued().Cut().Before(p.answer.head.After())
	headShowsNothing := opts.mode.View || opts.View.Stateful && hasNothingAhead
	return headShowsNothing && (p.life.MayTell() || p.cursor.HoldsErr())
}

// askHead is the request of p.heads.
func (p *partition) askHead(ctx context.Context) (after func(), err error) {
	if p.life.Missing() {
		return nil, nil // to ask through a stock client would create it again
	}
	r, name, stream := p.gen.reader, p.name, p.feed.stream
	polling, before := p.heads.answered < p.gen.rounds.polled, p.cursor.InBroker()
	var a answer
	r.unlocked(func() { a, err = r.askBroker(ctx, name) })
	mayBeGone := p.cursor.Ended() || p.life.Complete() || !r.topics.Names(name)
	switch {
	case name != p.name:
		return p.askHead(ctx)
	case p.life.Missing(), errors.Is(err, ErrNotFound) && mayBeGone:
		return nil, nil // either nothing more is wanted of it, or its pump tells of the gap
	case err != nil:
		return nil, topics.Named(name, err)
	}
	p.weigh(a, stream)
	p.answered(a)
	if p.life.Complete() && p.cursor.Behind() {
		p.comeBack(name)
	}
	p.followEmptyLog(a.emptyLog.Start)
	p.gen.changed(p)

	_, countable := p.storage.EntriesBetween(p.cursor.Dequeued().Cut(), p.cursor.Head())
	copyMayHideGap := r.opts.ReadCompacted && p.watch.WasAway() || p.watch.NeedsDeletionSearch()
	switch {
	case a.head.IsZero() || copyMayHideGap:
		err = p.examineEmptied(ctx, a, stream)
	case a.head.Ledger() < before.Ledger() && !r.opts.ReadCompacted:
		err = fmt.Errorf("%w: the last message was %s and is now %s, so this is not the log that was being read; "+
			"check the cluster, and open a new reader", ErrBadTarget, before, a.head)
		if !p.over() {
			p.fail(err)
		}
	case polling && !countable && r.opts.Admin != nil:
		after = func() { // only lag depends on this, and it can stay unknown
			storage, err := r.topics.Storage(ctx, name, false)
			if err == nil {
				r.mu.Lock()
				defer r.mu.Unlock()
				p.storage = storage
			}
		}
	}
	return after, topics.Named(name, err)
}

// askBroker gets a partition's head, and the ends of its log if that is empty. It is called without the lock.
func (r *Reader) askBroker(ctx context.Context, name layout.Name) (a answer, err error) {
	a.askedAt = time.Now()
	a.head, err = r.topics.Head(ctx, name)
	// The head of a view's empty log is its start. A plain reader of the copy does not see the log's head.
	empty := a.head.IsZero() && !r.opts.ReadCompacted || a.head.Entry() < 0
	if err == nil && empty {
		a.emptyLog, err = r.endsOf(ctx, name)
	}
	return a, err
}

// weigh lets an answer account for time without a stream. stream is the one that was open when it was asked for.
func (p *partition) weigh(a answer, stream source.Stream) {
	received, stored := p.cursor.Received(), a.head
	if !a.emptyLog.Start.IsZero() {
		p.watch.SawEmptyLog(received, a.emptyLog)
		stored = a.emptyLog.Start
	}
	if stream != nil && stream == p.feed.stream {
		p.watch.SawStored(received, stored)
	}
}

// followEmptyLog has the stream get to the start of a log that has been emptied, as it would to
// a head. The pump then judges the way there, and a position that is saved later can be proved intact.
func (p *partition) followEmptyLog(start mark.ID) {
	through := p.cursor.Received().Through
	unmoved := through.IsZero() && start.Compare(p.watch.Anchor()) == 0
	if start.IsZero() || unmoved || !p.life.WatchesLog() || p.cursor.Ended() {
		return
	}
	p.cursor.SawHead(start, time.Time{})
	p.awaitHead()
}

// examineEmptied is for a log that may hold nothing any more, so that no entry would come to show a gap.
// stream is the one that was open when a was asked for.
func (p *partition) examineEmptied(ctx context.Context, a answer, stream source.Stream) error {
	var suspect *loss.Evidence
	err := p.examine(ctx, func() *loss.Evidence {
		suspect = nil
		if p.life.WatchesLog() && !p.cursor.Ended() && !p.cursor.Behind() {
			suspect = p.watch.WhenEmptied(p.cursor.Received(), time.Now())
		}
		return suspect
	})
	if suspect == nil || err != nil || stream == nil || stream != p.feed.stream {
		return err
	}
	p.watch.Accounted()
	// A direct stream shows that it is level by getting to the start of the empty log. A stock one cannot.
	if !p.gen.reader.topics.Direct && !p.cursor.Behind() && !p.cursor.InHand() {
		p.watch.Level(a.askedAt)
	}
	return nil
}

// askHeadAgain opens a round for this partition alone.
func (p *partition) askHeadAgain() {
	p.gen.rounds.newest++
	p.gen.ask(&p.heads)
}
