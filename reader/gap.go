package reader

import (
	"context"
	"slices"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader/internal/loss"
)

// This file fetches what package loss asks for, and carries out its verdict.

// A finding is a verdict, and what it rests on.
type finding struct {
	loss.Verdict
	evidence *loss.Evidence
}

// examine settles the question that suspect raises, if it does. A pump and a head
// request may both be at it, so it asks again if the other has moved the partition.
func (p *partition) examine(ctx context.Context, suspect func() *loss.Evidence) error {
	for e := suspect(); e != nil; e = suspect() {
		p.gen.changed(p) // what came before it need not wait
		found, err := p.judge(ctx, e)
		if err != nil {
			return err
		}
		current, err := p.conclude(ctx, found)
		if current || err != nil {
			return err
		}
	}
	return nil
}

// judge returns source.ErrReplace if the stream has skipped what is still stored.
func (p *partition) judge(ctx context.Context, e *loss.Evidence) (_ *finding, err error) {
	r, name, src := p.gen.reader, p.name, p.source()
	for {
		verdict, need := loss.Judge(e)
		switch {
		case need != 0:
			r.unlocked(func() { err = r.fetch(ctx, name, src, e, need) })
			if err != nil {
				return nil, err
			}
		case verdict.Outcome == loss.Skipped:
			return nil, source.ErrReplace
		default:
			return &finding{verdict, e}, nil
		}
	}
}

// fetch is called without the lock.
func (r *Reader) fetch(ctx context.Context, name layout.Name, src source.Partition, e *loss.Evidence, fact loss.Fact) (err error) {
	e.Has |= fact
	switch fact {
	case loss.Head:
		e.Head, err = src.Last(ctx)
	case loss.Following:
		from := e.From.Through
		err = source.ScanAhead(ctx, src, from.WithSlot(mark.Whole, 0), e.Head, 2, func(entry source.Entry) bool {
			e.Following = append(e.Following, entry.ID)
			return !from.After().Before(entry.End())
		})
	case loss.Oldest:
		e.Oldest, err = source.First(ctx, src, mark.ID{}, e.Head)
	case loss.Holes:
		from := e.From.Through.WithSlot(mark.Whole, 0)
		next := source.LookBack(from).Entry()
		err = source.Scan(ctx, src, source.LookBack(from), from, func(entry source.Entry) bool {
			e.Holes, next = entry.Sparse || entry.ID.Entry() != next, next+1
			return !e.Holes
		})
	case loss.Lacking:
		e.Lacking = slices.ContainsFunc(e.Between(), func(ledger int64) bool { return r.topics.Lacks(ctx, name, ledger) })
		err = ctx.Err()
	case loss.Storage:
		e.Storage, e.NoStorage = r.topics.Storage(ctx, name, e.Since().IsZero() || e.Question == loss.StartTime)
		err = ctx.Err()
		if e.NoStorage != nil && err == nil {
			r.opts.Logger.Warn("judging a gap without the admin API", "partition", name, "error", e.NoStorage)
		}
	case loss.EmptyLog:
		e.EmptyLog, err = r.endsOf(ctx, name)
		if err == nil && e.Head.IsZero() && e.EmptyLog.HoldEntries() {
			// They are markers, or else a message has come since the head was asked for. That may be gone again too.
			e.Head, err = src.Last(ctx)
			e.Has &^= loss.Oldest
			if err == nil && e.Head.IsZero() {
				e.EmptyLog, err = r.endsOf(ctx, name)
			}
		}
	case loss.OldestLedger:
		log := r.topics.Log(name)
		_, err = log.Last(ctx)
		if err == nil { // the ends are remembered for as long as this answer stays the same
			e.OldestLedger, _, err = log.Ends(ctx)
		}
	case loss.Hold:
		var hold position.Position
		hold, err = r.opts.View.Hold(ctx, name.String())
		e.Hold = mark.ID(hold)
	case loss.Beheaded:
		e.Beheaded, err = isBeheaded(ctx, src, e.Oldest.ID, e.Head)
	case loss.Survivor:
		var first source.Entry
		since := e.Since()
		after := mark.NewID(since.Ledger(), since.Entry()+1, mark.Whole, 0)
		if since.IsZero() {
			after = mark.ID{}
		}
		first, err = source.First(ctx, r.topics.Partition(name), after, e.GapEnd())
		e.Survivor = first.ID
	case loss.Deletions:
		e.Deletions, err = findDeletion(ctx, src, mark.Later(e.From.Through, e.From.Snapshot))
	}
	return err
}

// isBeheaded reports whether a producer's first message is gone. It is called without the lock.
func isBeheaded(ctx context.Context, src source.Partition, oldest, head mark.ID) (bool, error) {
	var origins loss.Origins
	trimmedSince := true // unless the scan begins where oldest was found
	err := source.ScanAhead(ctx, src, mark.ID{}, head, loss.OriginSample, func(entry source.Entry) bool {
		trimmedSince = trimmedSince && entry.ID.Ledger() > oldest.Ledger()
		return origins.Add(&entry)
	})
	return trimmedSince || origins.Beheaded(), err
}

// endsOf is for a partition whose log has just been found empty. It is called without the lock.
func (r *Reader) endsOf(ctx context.Context, name layout.Name) (ends loss.Ends, err error) {
	ends.Start, ends.Confirmed, err = r.topics.Log(name).Ends(ctx)
	return ends, err
}

// conclude acts on a finding, unless the partition has moved since it was asked about.
func (p *partition) conclude(ctx context.Context, f *finding) (current bool, err error) {
	r := p.gen.reader
	if f.Gap() {
		if r.unlocked(func() { err = acquire(ctx, r.telling) }); err != nil {
			return false, err
		}
		defer func() { <-r.telling }()
	}
	now, then := p.cursor.Received(), f.evidence.From
	hasMoved := now.Through != then.Through || now.Snapshot != then.Snapshot
	if ctx.Err() != nil || hasMoved {
		return false, ctx.Err()
	}
	var stop error
	news := p.watch.News(f.Verdict)
	p.watch.Record(f.evidence, f.Verdict) // now, as an entry may come while the gap is told
	if news {
		gap := Gap{
			Partition: p.name.String(),
			After:     position.Position(f.After),
			Before:    position.Position(f.Before),
			Lost:      f.Outcome == loss.Lost,
			Likely:    f.Likely,
			Deleted:   f.evidence.Question == loss.Deleted,
			Reason:    f.Reason,
		}
		// Tell first: queueing the way over the gap lets the position move.
		r.unlocked(func() { r.tell(gap) })
		if f.Stops() {
			stop = &LostError{gap}
		}
	}
	if f.Gap() {
		if f.evidence.Question == loss.Replay {
			p.cursor.ForgetReplay()
		}
		created := f.evidence.Storage.Created
		if r.opts.mode.View && f.evidence.Question != loss.Deleted {
			p.cursor.Snapshot(f.Through, created, stop) // the copy has what is left of the gap
		} else {
			p.cursor.PassGap(f.Through, created, stop)
		}
		if f.evidence.Reading.MayMissDeletion {
			p.cursor.Snapshot(mark.Later(p.cursor.InBroker(), f.Before), 0, nil) // one report stands for all that is there now
		}
		p.gen.changed(p)
	} else if clear := f.evidence.Deletions.NoneThrough; !clear.IsZero() {
		p.cursor.Snapshot(clear, 0, nil) // up to there, compaction can remove only what is replaced
	}
	return true, nil
}

func (r *Reader) tell(gap Gap) {
	r.opts.Logger.Warn("gap", "partition", gap.Partition, "lost", gap.Lost, "after", gap.After, "before", gap.Before, "reason", gap.Reason)
	for _, tell := range []func(Gap){r.opts.OnGap, r.opts.Hooks.Gap} {
		if tell != nil {
			tell(gap)
		}
	}
}
