package reader

import (
	"context"
	"errors"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/reader/internal/life"
	"github.com/pulsarseek/pulsarseek/reader/internal/loss"
	"github.com/pulsarseek/pulsarseek/reader/internal/until"
)

var errGone = errors.New("the partition no longer exists")

// A start is a plan, resolved: where a partition begins and ends, and the head that this rests on.
type start struct {
	answer
	from    mark.Progress
	bound   until.Bound
	storage source.Storage
}

// add gives the generation a partition that has yet to start, and returns its pump.
// Until it has, it stands at its saved position, or else at the earliest.
func (g *generation) add(plan plan, bound until.Bound) *pump {
	p := &partition{gen: g, name: plan.name}
	p.heads.request = p.askHead
	p.turn.cleared = mark.Start
	p.turn.pending = mark.Start
	if g.reader.opts.TrackDone {
		p.done = newTracker(g.reader.owner)
	}
	from, isSaved := plan.from.Set.Get(plan.name)
	from.Partition = plan.name
	from.NotBefore = max(from.NotBefore, plan.from.Time.UnixMilli())
	_, isFixed := bound.Last()
	if plan.gone && isFixed && isEntry(from.Head) {
		bound = bound.Through(from.Head) // its gap is told whole, so to skip that must pass all of it
	}
	p.moveTo(&plan, from, bound, mark.ID{})
	p.placed = isSaved
	g.byKey[plan.name.Key()] = p
	g.changed(p)
	if plan.gone {
		p.endsFirst = g.reader.opts.View.Admit != nil
		p.on(life.NotFound)
	}
	return p.newPump(&plan)
}

// start makes one attempt to resolve the plan, look for a gap there, and subscribe. It lets go of the
// lock for each. It tells nobody of the gap, as a seek may yet fail: that is left for finishStart.
func (p *pump) start(ctx context.Context) error {
	if p.plan.gone {
		return errGone
	}
	r := p.gen.reader
	early := p.newEarlyStream(ctx)
	defer r.unlocked(early.close)

	var at start
	var err error
	storage := p.storage
	r.unlocked(func() { at, err = p.resolve(ctx, storage, early) })
	if err != nil {
		return err
	}
	if !p.life.Accepts(life.Started) {
		return errEnded
	}
	p.adopt(&at)
	found, err := p.judgeStart(ctx, &at)
	if err != nil {
		return err
	}
	if !p.cursor.Ended() {
		if err := p.subscribeAt(ctx, at, early); err != nil {
			return err
		}
	}

	isAfterOpen := p.plan.until == nil
	lacksFingerprint := isEntry(at.from.Through) && at.from.Fingerprint == 0
	p.feed.awaitsFingerprint = isAfterOpen && lacksFingerprint && p.feed.stream != nil && !at.head.IsZero()
	p.feed.expectsEntry = p.plan.known == nil && isEntry(at.head)
	p.plan = nil
	p.atStart = found
	if found != nil && found.Gap() {
		return nil
	}
	return p.finishStart(ctx)
}

// isEntry reports whether id names an entry, and not nothing or the start of a ledger.
func isEntry(id mark.ID) bool { return !id.IsZero() && id.Entry() >= 0 }

// resolve is called without the lock. storage is what is known already.
func (p *pump) resolve(ctx context.Context, storage source.Storage, early *earlyStream) (at start, err error) {
	r, plan := p.gen.reader, p.plan
	find := p.gen.locator()
	find.search = early.begin(plan)
	at.storage = storage
	if plan.known != nil {
		at.answer = *plan.known
	} else {
		at.answer, err = r.askBroker(ctx, p.name)
		if err != nil {
			return at, err
		}
	}
	isOpen := plan.until != nil
	if isOpen || plan.admitted {
		at.storage, err = p.askStorage(ctx)
		if err != nil {
			return at, err
		}
	}
	if isOpen {
		at.bound, err = find.end(ctx, p.name, *plan.until, at.head)
		if err != nil {
			return at, err
		}
	}
	at.from, err = find.locate(ctx, p.name, plan.from, at.head)
	if err != nil {
		return at, err
	}
	if at.from.Created == 0 {
		at.from.Created = at.storage.Created
	}
	if p.takesSnapshot(at.from) {
		at.from.Snapshot, err = find.snapshot(ctx, p.name, at.from.Through, at.head)
		if err != nil {
			return at, err
		}
	}
	// After a seek to an earlier place, the stream brings the fingerprint.
	isAtHead := !at.from.Through.After().Before(at.head.After())
	if isOpen || isAtHead {
		find.identify(ctx, plan.from, &at.from)
	}
	return at, nil
}

// askStorage fails only if the admin API denies access, as a reader can do without. It is called without the lock.
func (p *pump) askStorage(ctx context.Context) (source.Storage, error) {
	r := p.gen.reader
	storage, err := r.topics.Storage(ctx, p.name, false)
	if errors.Is(err, ErrDenied) {
		return storage, err
	}
	if err != nil && ctx.Err() == nil {
		r.opts.Logger.Warn("starting without the admin API", "partition", p.name, "error", err)
	}
	return storage, nil
}

// takesSnapshot reports whether the partition is to begin with the compacted copy as it is now. It needs no lock.
func (p *pump) takesSnapshot(from mark.Progress) bool {
	opts := p.gen.reader.opts
	hasPlace := !mark.Later(from.Through, from.Snapshot).IsZero()
	hadBegun := hasPlace || from.WasEmpty && opts.mode.View
	resumes := p.plan.from.Kind == mark.Resume && hadBegun
	// A view is due all of a new partition, and takes from the copy only what it finds to be gone from the log.
	isDueWhole := p.plan.appeared && opts.mode.View
	return opts.ReadCompacted && !resumes && !isDueWhole
}

// adopt puts the partition at its start. A head that a round has brought meanwhile is kept, in the order of asking.
func (p *pump) adopt(at *start) {
	if p.plan.until == nil {
		at.bound = p.cursor.Bound()
	} else {
		p.turn.cleared = at.head.After() // Open asks for all the heads together
	}
	polled := p.answer
	p.moveTo(p.plan, at.from, at.bound, at.head)
	p.placed = true
	p.storage = at.storage
	if p.heads.answered > 0 && polled.askedAt.Before(at.askedAt) {
		p.answered(polled) // a caller may be waiting for that head, which retention may have taken since
	}
	p.answered(at.answer)
	if polled.askedAt.After(at.askedAt) {
		p.answered(polled)
	}
	if p.plan.known != nil {
		p.watch.Left(loss.Away, time.Now()) // the partition may have been emptied since
	}
	p.weigh(at.answer, nil)
}

// judgeStart looks for a gap at the start, and lets go of the lock for that. It returns nil if there is no question.
func (p *pump) judgeStart(ctx context.Context, at *start) (*finding, error) {
	e := p.suspectAtStart(*at)
	if e == nil {
		return nil, nil
	}
	found, err := p.judge(ctx, e)
	if err != nil {
		return nil, err
	}
	if e.Question == loss.StartTime && found.Gap() && !at.from.Through.IsZero() {
		// Nothing stored is too early, and the position may pass what is gone only once that is told.
		at.from.Through = mark.ID{}
		at.from.Fingerprint = 0
		e.From = at.from
		p.moveTo(p.plan, at.from, at.bound, at.head)
		p.answered(p.answer)
	}
	return found, nil
}

func (p *pump) suspectAtStart(at start) *loss.Evidence {
	switch {
	case p.plan.from.Kind == mark.Time:
		return p.watch.AtStartTime(at.from, at.head, p.gen.began, time.Now())
	case p.cursor.Ended() && !p.cursor.EndedEmpty():
		return nil
	}
	return p.watch.AtStart(at.from, at.head, p.cursor.EndedEmpty(), time.Now())
}

// subscribeAt lets go of the lock to open the first stream. Until that is open, retention may take the place that was resolved.
func (p *pump) subscribeAt(ctx context.Context, at start, early *earlyStream) error {
	wasEmpty := at.head.IsZero()
	if !wasEmpty && !p.cursor.Received().Through.IsZero() {
		p.watch.Left(loss.BrieflyAway, time.Now()) // the stream's first entry accounts for it
	}
	if err := p.subscribe(ctx, early); err != nil {
		return err
	}
	if !wasEmpty {
		return nil
	}
	// Once a later request is answered, the broker has the stream's first permits too, and sends
	// each message as it comes. If the request fails, so does the stream, which is noted then.
	r := p.gen.reader
	var later answer
	r.unlocked(func() { later, _ = r.askBroker(ctx, p.name) })
	before, now := at.emptyLog.Start, mark.Later(later.head, later.emptyLog.Start)
	if !before.IsZero() && before.Ledger() < now.Ledger() {
		p.watch.Interrupted(time.Now())
	}
	return nil
}

// finishStart tells of a gap at the start, if there is one, and begins to read. It lets go of the lock to tell.
func (p *pump) finishStart(ctx context.Context) error {
	if p.atStart != nil {
		if _, err := p.conclude(ctx, p.atStart); err != nil {
			return err
		}
		// A partition with no position in the original log keeps it so.
		hasPlaceInLog := !p.cursor.Received().Through.IsZero() && !p.inCopy()
		emptyLog := p.atStart.evidence.EmptyLog.Start
		if hasPlaceInLog && !emptyLog.IsZero() {
			p.cursor.PassEmptyLog(emptyLog)
		}
	}
	p.atStart = nil
	p.on(life.Started)
	return nil
}
