package reader

import (
	"context"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/position"
)

// This file says when a partition looks for a gap, and what it does with one.

// recallEvidence takes from the target what could later prove a loss.
func (p *partition) recallEvidence(from mark.Spec, head mark.ID) {
	p.unproven = head.IsZero() && !p.start.Through.IsZero() && !p.reader.opts.ReadCompacted
	p.beganEmpty = head.IsZero()
	switch from.Kind {
	case mark.Resume:
		if saved, ok := from.Set.Get(p.name); ok {
			p.addWitness(p.start.Head)
			p.wasEmpty = saved.Head.IsZero() || saved.WasEmpty
			p.beganEmpty = p.beganEmpty || p.wasEmpty
			p.unwatched = !head.IsZero() || !p.wasEmpty
		}
	case mark.At:
		// An ID that names another partition does not show that this one had the message.
		ours := from.ID.Partition() <= 0 || from.ID.Partition() == p.start.Through.Partition()
		if !head.IsZero() && from.ID.Entry() >= 0 && ours {
			p.addWitness(from.ID)
		}
	}
}

// gapAtStart finds the gaps that no entry will come to show, and queues them.
func (c *cluster) gapAtStart(ctx context.Context, p *partition, from mark.Spec, head mark.ID) (gap *Gap, err error) {
	j := &jump{from: p.start, witness: p.witness(p.start.Through)}
	switch {
	case from.Kind == mark.Time:
		gap, p.oldest, err = c.gapBeforeTime(ctx, p.start, head)
	case p.ended() && !p.last.IsZero():
	case p.ended() && (!p.start.Through.IsZero() || p.unwatched), // the bound was fixed when nothing was left
		head.IsZero() && (!p.start.Through.IsZero() || !j.witness.IsZero()):
		if gap, err = c.judge(ctx, j); gap != nil && !head.IsZero() && p.shrugs(gap, j) {
			gap = nil
		}
	}
	if gap != nil && err == nil {
		p.enterGap(*gap, j)
	}
	return gap, err
}

// shrugs reports whether gap is a mere doubt before a start at the earliest,
// which is whatever is still there.
func (p *partition) shrugs(gap *Gap, j *jump) bool {
	return j.from.Through.IsZero() && j.from.NotBefore == 0 && !gap.Lost && !p.wasEmpty
}

// examine looks into the jump to an entry, or to nothing. It is called with the
// lock, and lets go of it meanwhile.
func (g *generation) examine(ctx context.Context, p *partition, to *source.Entry) error {
	r := g.reader
	g.changed(p)
	r.mu.Unlock()
	p.examining.Lock()
	defer p.examining.Unlock()
	r.mu.Lock()

	j := &jump{from: p.received, to: to, witness: p.witness(p.received.Through), prompt: !p.unwatched && !p.slow}
	r.mu.Unlock()
	gap, err := r.cluster.judge(ctx, j)
	r.mu.Lock()
	switch {
	case err != nil || gap == nil:
		return err
	case p.received.Through != j.from.Through:
		return nil // a survey asked, and the pump has gone on meanwhile
	case p.shrugs(gap, j):
		return nil
	}
	// Tell first: queueing the way over the gap lets the position move.
	if !p.openGap || gap.Lost {
		r.mu.Unlock()
		r.reportGap(ctx, *gap)
		r.mu.Lock()
	}
	p.enterGap(*gap, j)
	g.changed(p)
	return nil
}

// examineEmptied is for a partition that holds nothing any more. While it had
// no stream, messages may have come and gone, and no entry will come to show it.
func (g *generation) examineEmptied(ctx context.Context, p *partition) error {
	g.reader.mu.Lock()
	defer g.reader.mu.Unlock()
	if !p.unwatched || p.openGap || p.over() || p.behind() || p.received.Through.IsZero() || g.reader.opts.ReadCompacted {
		return nil
	}
	err := g.examine(ctx, p, nil)
	if err == nil && p.stream != nil {
		p.unwatched = false
	}
	return err
}

// examineReplay is for a new stream whose first entry lies in a later ledger than
// the one that it was to replay chunks from. Nothing after the position need be
// missing, and yet a message that ends after it may have lost its start.
func (g *generation) examineReplay(ctx context.Context, p *partition, first *source.Entry) error {
	r, replay := g.reader, p.received.Replay
	if replay.IsZero() || first.ID.FirstEntry().Ledger() <= replay.Ledger() {
		return nil
	}
	gap := Gap{
		Partition: p.name, After: position.Position(replay.Previous()), Before: position.Position(first.ID),
		Reason: "a chunked message may have begun in what is no longer stored",
	}
	r.mu.Unlock()
	oldest, err := source.First(ctx, r.cluster.partition(p.name), mark.ID{}, first.ID)
	gone := err == nil && (oldest.ID.IsZero() || oldest.ID.FirstEntry().Ledger() > replay.Ledger())
	if gone {
		r.reportGap(ctx, gap)
	}
	r.mu.Lock()
	if gone {
		p.received.Replay = mark.ID{}
		p.enterGap(gap, &jump{})
	}
	return err
}

// vanish stops a partition whose topic has been deleted, and returns the gap if that is news.
func (p *partition) vanish() *Gap {
	j := &jump{from: p.received, witness: p.witness(p.received.Through)}
	gap := Gap{Partition: p.name, After: position.Position(p.received.Through), Lost: !j.witness.IsZero(), Reason: "the topic was deleted"}
	p.stopped, p.err = deleted, nil
	news := p.enterGap(gap, j)
	p.pass(p.lastInBroker, mark.ID{})
	if news {
		return &gap
	}
	return nil
}

// enterGap queues the way over a gap, behind an error if the gap calls for one.
// It reports whether the gap is news.
func (p *partition) enterGap(gap Gap, j *jump) bool {
	known := p.openGap && !gap.Lost
	through := mark.ID(gap.Before).FirstEntry().Previous()
	if p.openGap = through.IsZero(); p.openGap && gap.Lost {
		// Pass the evidence too, or the same loss would be found again.
		if through = j.witness; j.storage.confirmed.Ledger() == j.from.Through.Ledger() && through.Compare(j.storage.confirmed) < 0 {
			through = j.storage.confirmed
		}
	}
	var err error
	switch {
	case known:
	case gap.Lost:
		p.lostGaps++
		err = &LostError{gap}
	default:
		p.unknownGaps++
		if p.reader.opts.StrictGaps {
			err = &LostError{gap}
		}
	}
	if j.storage.created != 0 && j.storage.created != p.received.Created {
		p.received.Created, p.received.Indexed, p.received.Sparse = j.storage.created, false, false
	}
	p.passWith(through, mark.ID{}, err)
	return !known
}

func (r *Reader) reportGap(generation context.Context, gap Gap) {
	r.gapMu.Lock()
	defer r.gapMu.Unlock()
	if generation.Err() != nil {
		return
	}
	r.opts.Logger.Warn("gap", "partition", gap.Partition, "lost", gap.Lost, "after", gap.After, "before", gap.Before, "reason", gap.Reason)
	for _, tell := range []func(Gap){r.opts.OnGap, r.opts.Hooks.Gap} {
		if tell != nil {
			tell(gap)
		}
	}
}
