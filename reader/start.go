package reader

import (
	"context"
	"errors"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/reader/internal/loss"
	"github.com/pulsarseek/pulsarseek/reader/internal/until"
)

// A plan says how a partition starts. Open, Seek and discovery differ only in this.
type plan struct {
	from mark.Spec
	// until is set by Open, which resolves it. Later a partition is handed its bound.
	until *mark.Spec
	// known, if set, is a head from before a seek that saves asking for one.
	known *answer
	// gone says that the partition does not exist, and is there only to tell of that.
	gone bool
	// appeared says that the partition is newer than the place where reading began, so that all of it is due.
	appeared bool
	// tried says that an attempt to start has been made.
	tried bool
}

var errGone = errors.New("the partition no longer exists")

// add gives the generation a partition that has yet to start, and returns its pump.
// Until it has, it stands at its saved position, or else at the earliest.
func (g *generation) add(name layout.Name, plan plan, bound until.Bound) *pump {
	p := &partition{gen: g, name: name}
	if plan.gone {
		p.feed.phase = leaving
	}
	p.heads.request = p.askHead
	p.turn.cleared, p.turn.pending = mark.Start, mark.Start
	if g.reader.opts.TrackDone {
		p.done = newTracker(g.reader.owner)
	}
	from, _ := plan.from.Set.Get(name)
	from.Partition, from.NotBefore = name, max(from.NotBefore, plan.from.Time.UnixMilli())
	p.begin(&plan, from, bound, mark.ID{})
	g.byKey[name.Key()] = p
	g.changed(p)
	return &pump{partition: p, name: name, plan: &plan}
}

// start makes one attempt to resolve the plan, look for a gap there, and subscribe.
// It tells nobody of the gap, as a seek may yet fail: that is left for run.
func (p *pump) start(ctx context.Context) (err error) {
	if p.plan.gone {
		return errGone
	}
	r := p.gen.reader
	var at place
	storage, early := p.storage, p.newEarlyStream(ctx)
	defer r.unlocked(early.close)
	if r.unlocked(func() { at, err = p.resolve(ctx, storage, early) }); err != nil {
		return err
	}
	if p.feed.phase != starting {
		return errEnded
	}
	if p.plan.until == nil {
		at.bound = p.cursor.Bound()
	} else {
		p.turn.cleared = at.head.After() // Open asks for all the heads together
	}
	polled := p.answer
	p.begin(p.plan, at.from, at.bound, at.head)
	p.storage = at.storage
	if p.heads.answered > 0 && polled.askedAt.Before(at.askedAt) {
		p.answered(polled) // a caller may be waiting for that head, which retention may have taken since
	}
	if p.answered(at.answer); polled.askedAt.After(at.askedAt) {
		p.answered(polled)
	}
	if p.plan.known != nil {
		p.watch.Left(loss.Away, time.Now()) // the partition may have been emptied since
	}
	p.weigh(at.answer, nil)

	var found *finding
	if e := p.suspectAtStart(at); e != nil {
		if found, err = p.judge(ctx, e); err != nil {
			return err
		}
		if e.Question == loss.StartTime && found.Gap() && !at.from.Through.IsZero() {
			// Nothing stored is too early, and the position may pass what is gone only once that is told.
			at.from.Through, at.from.Fingerprint = mark.ID{}, 0
			e.From = at.from
			p.begin(p.plan, at.from, at.bound, at.head)
			p.answered(p.answer)
		}
	}
	if !p.cursor.Ended() {
		if err := p.subscribeAt(ctx, at, early); err != nil {
			return err
		}
	}
	p.feed.expectsEntry = p.plan.known == nil && !at.head.IsZero() && at.head.Entry() >= 0
	p.feed.unheard = p.feed.stream != nil && p.plan.until == nil && at.from.Fingerprint == 0 && !at.head.IsZero() && !at.from.Through.IsZero() && at.from.Through.Entry() >= 0
	if p.plan, p.atStart = nil, found; found == nil || !found.Gap() {
		return p.finishStart(ctx)
	}
	return nil
}

// subscribeAt opens the first stream. Until that is open, retention may take the place that was resolved.
func (p *pump) subscribeAt(ctx context.Context, at place, early *earlyStream) error {
	if !at.head.IsZero() && !p.cursor.Received().Through.IsZero() {
		p.watch.Left(loss.BrieflyAway, time.Now()) // the stream's first entry accounts for it
	}
	if err := p.subscribe(ctx, early); err != nil || !at.head.IsZero() {
		return err
	}
	// Once a later request is answered, the broker has the stream's first permits too, and sends
	// each message as it comes. If the request fails, so does the stream, which is noted then.
	r := p.gen.reader
	var later answer
	r.unlocked(func() { later, _ = r.askBroker(ctx, p.name) })
	ledger := at.emptyLog.Start
	if !ledger.IsZero() && ledger.Ledger() < mark.Later(later.head, later.emptyLog.Start).Ledger() {
		p.watch.Interrupted(time.Now())
	}
	return nil
}

// finishStart tells of a gap at the start, if there is one, and begins to read.
func (p *pump) finishStart(ctx context.Context) error {
	if found := p.atStart; found != nil {
		if _, err := p.conclude(ctx, found); err != nil {
			return err
		}
		if start := found.evidence.EmptyLog.Start; !start.IsZero() && p.canPassEmptyLog() {
			p.cursor.PassEmptyLog(start)
		}
	}
	p.atStart = nil
	if p.feed.phase == starting {
		p.feed.phase = reading
	}
	p.gen.changed(p.partition)
	return nil
}

// canPassEmptyLog reports whether the partition has a position in the original log. One with none keeps that.
func (p *partition) canPassEmptyLog() bool {
	return !p.cursor.Received().Through.IsZero() && !p.inCopy()
}

func (p *pump) suspectAtStart(at place) *loss.Evidence {
	switch {
	case p.plan.from.Kind == mark.Time:
		return p.watch.AtStartTime(at.from, at.head, p.gen.began, time.Now())
	case p.cursor.Ended() && !p.cursor.EndedEmpty():
		return nil
	}
	return p.watch.AtStart(at.from, at.head, p.cursor.EndedEmpty(), time.Now())
}
