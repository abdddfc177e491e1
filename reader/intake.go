package reader

import (
	"context"
	"fmt"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader/internal/loss"
)

// This file takes a stream's entries into the queue. A method that takes a context lets go of the lock to judge a gap.

// take queues a run, which has the stream's first entry if first is set.
func (p *pump) take(ctx context.Context, run source.Run, first bool) error {
	p.feed.taking = true
	defer func() {
		p.feed.taking = false
		if run.Release != nil {
			p.cursor.ReleaseLater(run.Release)
		}
		p.gen.changed(p.partition)
	}()
	now := time.Now()
	p.feed.awaitsFingerprint = false
	if run.Interrupted {
		p.watch.Interrupted(now)
	}
	for i := range run.Entries {
		if err := p.takeEntry(ctx, &run.Entries[i], first && i == 0, now); err != nil {
			p.noteUntaken(run.Entries[i:])
			return err
		}
	}
	if run.Missed {
		p.watch.Missed()
	}
	// A stock stream shows no sequence IDs, so only a newer head can show that it has missed nothing.
	if !p.gen.reader.topics.Direct && p.watch.Lagging() && !p.cursor.Behind() {
		p.askHeadAgain()
	}
	head := run.Passed
	if p.cursor.Received().Through.After().Before(head.After()) && !p.over() {
		return p.pass(ctx, head, run.Replay, func() *loss.Evidence { return p.watch.BeforePass(p.cursor.Received(), head, now) })
	}
	if p.feed.inCopy != p.inCopy() {
		return errSwitch
	}
	return nil
}

// noteUntaken keeps in mind a message that was sent and is dropped with its stream, in case the next stream finds it gone.
func (p *pump) noteUntaken(entries []source.Entry) {
	for _, e := range entries {
		if e.Count() > 0 && !p.feed.inCopy {
			p.watch.SawHead(e.ID, p.processed().Cut())
			return
		}
	}
}

// pass moves on to a head that the stream will not deliver, once suspect has been settled.
func (p *pump) pass(ctx context.Context, head, replay mark.ID, suspect func() *loss.Evidence) error {
	if err := p.examine(ctx, suspect); err != nil {
		return err
	}
	if err := p.checkSource(head, replay, false); err != nil {
		return err
	}
	switch {
	case head.Entry() < 0 && !p.feed.inCopy:
		p.cursor.PassEmptyLog(head)
		p.watch.SawStored(p.cursor.Received(), head)
		p.watch.Level(time.Now()) // a stream gets there only once it has permits, and the broker has nothing for them
	default:
		p.cursor.Pass(head, replay)
	}
	return nil
}

func (p *pump) takeEntry(ctx context.Context, e *source.Entry, first bool, now time.Time) (err error) {
	if e.Missed {
		p.watch.Missed()
	}
	switch {
	case p.over():
		return errEnded
	case p.feed.inCopy != p.inCopy():
		return errSwitch
	case !p.cursor.Repeats(e):
		err = p.examine(ctx, func() *loss.Evidence { return p.watch.BeforeEntry(p.cursor.Received(), e, now) })
	case p.watch.Unchecked() && e.ID.Compare(p.cursor.Start().WithSlot(mark.Whole, 0)) < 0:
		err = fmt.Errorf("%w: position %s is past the newest message, %s; check that it is from this topic, partition and cluster",
			ErrBadTarget, p.cursor.Start(), e.ID)
	}
	if err == nil && first {
		err = p.examine(ctx, func() *loss.Evidence { return p.watch.BeforeStream(p.cursor.Received(), e, now) })
	}
	if err != nil {
		return err
	}
	if p.cursor.Repeats(e) {
		p.takeRepeat(e, now)
		return nil
	}
	if err := p.checkSource(e.ID, e.Replay, true); err != nil {
		return err
	}
	if e.Err != nil {
		e.Err = &UnreadableError{Partition: p.name.String(), Position: position.Position(e.ID.WithSlot(mark.Whole, 0)), Err: e.Err}
	}
	p.watch.Received(p.cursor.Received(), e)
	if e.Starved {
		p.watch.Starved(now)
	}
	p.cursor.Accept(e)
	return nil
}

// takeRepeat is for an entry that a new stream has read again.
func (p *pump) takeRepeat(e *source.Entry, now time.Time) {
	// After an unload the entry's ledger is closed, so to wait there for permits only adds a moment to the handover.
	if e.Starved && !p.watch.WasHandedOver() {
		p.watch.Starved(now)
	}
	p.cursor.Recognise(e)
	p.watch.SawStored(p.cursor.Received(), e.ID)
	if e.Starved && !p.cursor.Behind() {
		p.askHeadAgain() // the stream has granted more by now, so the answer can show that the reader is level
	}
}
