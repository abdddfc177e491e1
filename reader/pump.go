package reader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader/internal/cursor"
	"github.com/pulsarseek/pulsarseek/reader/internal/loss"
)

const (
	// A stream that lasts steadyLife, or brings something new, resets the backoff.
	steadyLife = 5 * time.Second
	// minDenials is how often in a row access must be denied. An authorizer that fails may only say no.
	minDenials = 6
)

var (
	errEnded      = errors.New("nothing more is wanted of the partition")
	errTerminated = errors.New("the topic is terminated")
)

// A pump is the goroutine that moves one partition's entries from streams into its queue.
type pump struct {
	*partition
	name layout.Name // the partition's, for use without the lock
	// plan is set until the start is resolved, and atStart until its verdict is told.
	plan    *plan
	atStart *finding
	denials int
}

// run replaces a stream that fails with a fresh one, for as long as it takes.
func (p *pump) run() {
	r, ctx := p.gen.reader, p.gen.life
	policy := r.opts.backoff()
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		before, known, began := p.cursor.Received().Through.After(), p.cursor.InBroker(), time.Now()
		err := p.connect(ctx)
		connected := err == nil
		if connected {
			err = p.drain(ctx, known)
		}
		p.watch.Left(absence(err, connected), time.Now()) // first, as a request for the head may be waiting for the close
		p.closeStream()
		lost, advanced := p.feed.err == nil, before.Before(p.cursor.Received().Through.After())
		if ctx.Err() != nil || !p.streamOver(ctx, err, known) {
			return
		}
		r.unlocked(func() {
			if advanced || connected && time.Since(began) > steadyLife {
				policy.Reset()
			}
			switched := errors.Is(err, errSwitch)
			replaced := switched || errors.Is(err, source.ErrReplace)
			if !replaced {
				r.topics.Recheck(p.name)
				if r.opts.Logger.Warn("reconnecting", "partition", p.name, "cause", err); lost && r.opts.Hooks.Reconnecting != nil {
					r.opts.Hooks.Reconnecting(p.name.String(), err)
				}
			}
			switch {
			case switched, replaced && advanced:
			case errors.Is(err, source.ErrUnloaded) && r.topics.Direct:
				// Come straight back, before messages can come and go. A stock client would create a topic that is being deleted.
				retry.Sleep(ctx, policy.Next()-time.Since(began))
			default:
				retry.Sleep(ctx, policy.Next())
			}
		})
		p.feed.listedAs, p.feed.expectsEntry = layout.Name{}, false
	}
}

// connect does whatever is left to do before entries can come.
func (p *pump) connect(ctx context.Context) (err error) {
	if p.plan != nil && ctx.Err() == nil {
		err = p.start(ctx)
	}
	if err == nil && p.atStart != nil {
		err = p.finishStart(ctx)
	}
	switch {
	case err != nil:
		return err
	case p.over() || ctx.Err() != nil:
		return errEnded
	case p.feed.stream == nil:
		if err := p.subscribe(ctx, nil); err != nil {
			return err
		}
	}
	r := p.gen.reader
	// The evidence that an empty log has lost nothing lasts only until the next write.
	if r.topics.Direct && p.watch.WasAway() && !p.feed.expectsEntry {
		p.askHeadAgain()
	}
	if p.feed.err != nil && !p.over() {
		p.feed.err = nil
		r.unlocked(func() { r.opts.Logger.Info("reconnected", "partition", p.name) })
	}
	return nil
}

func (p *pump) subscribe(ctx context.Context, early *earlyStream) (err error) {
	from := p.cursor.Received()
	if p.watch.Unchecked() {
		from = mark.Progress{}
	}
	var stream source.Stream
	src, inCopy, opts := p.source(), p.inCopy(), p.streamOptions(from)
	p.gen.reader.unlocked(func() {
		if stream = early.take(opts); stream == nil {
			stream, err = src.Open(ctx, opts)
		}
	})
	if err == nil {
		p.feed.stream, p.feed.inCopy = stream, inCopy
		p.watch.Returned(time.Now())
	}
	return err
}

// streamOptions needs no lock.
func (p *pump) streamOptions(received mark.Progress) source.StreamOptions {
	opts := source.StreamOptions{Budget: p.gen.budget}
	if through := received.Through; !through.IsZero() {
		opts.From, opts.Replaying = cursor.ResumeFrom(received).WithPartition(0), !received.Replay.IsZero()
		opts.Through = through
		if through.EndsEntry() && through.Entry() >= 0 {
			opts.Ahead = 2 // the first is a repeat
		}
	}
	return opts
}

func (p *pump) closeStream() {
	if stream := p.feed.stream; stream != nil {
		p.feed.stream = nil
		p.gen.reader.unlocked(stream.Close)
	}
}

// gone reports whether err is the end of a partition that is free to go.
func (p *pump) gone(err error) bool {
	return errors.Is(err, errGone) || errors.Is(err, ErrNotFound) && !p.gen.reader.topics.Names(p.name)
}

// streamOver records why a stream ended, or did not open, and reports whether another is wanted.
// known is the newest head from before the attempt.
func (p *pump) streamOver(ctx context.Context, err error, known mark.ID) bool {
	defer p.gen.changed(p.partition)
	if p.denials++; !errors.Is(err, ErrDenied) {
		p.denials = 0
	}
	switch {
	case p.feed.phase == failed, errors.Is(err, source.ErrReplace), errors.Is(err, errSwitch):
	case errors.Is(err, errEnded):
		p.feed.err = nil
	case errors.Is(err, errTerminated):
		p.feed.phase, p.feed.err = terminated, nil
	case p.gone(err) && p.cursor.InBroker() != known: // that head may be newer than the error
	case p.gone(err):
		p.leave(ctx)
		return false
	case source.Lasting(err) && (p.denials == 0 || p.denials >= minDenials):
		p.gen.reader.topics.Recheck(p.name)
		p.fail(err)
	default:
		p.feed.err = topics.Named(p.name, err)
	}
	return !p.over()
}

// absence says what kind of time without a stream begins with err. While the broker
// itself answers that the topic is not to be had, nobody is writing to it either.
// But a stream that had opened, and ends on such an answer, may have dropped what it was sent.
func absence(err error, opened bool) loss.Presence {
	for _, orderly := range []error{source.ErrUnloaded, errSwitch, errGone, ErrNotFound} {
		if errors.Is(err, orderly) {
			return loss.HandedOver
		}
	}
	if !opened && source.IsBetweenOwners(err) {
		return loss.HandedOver
	}
	return loss.BrieflyAway
}

// leave tells that the partition was deleted, and passes what it had. It may be back by then.
func (p *pump) leave(ctx context.Context) {
	p.feed.phase = leaving
	if p.examine(ctx, func() *loss.Evidence { return p.watch.WhenDeleted(p.cursor.Received(), time.Now()) }) != nil {
		return
	}
	p.feed.phase, p.feed.err = deleted, nil
	p.cursor.Pass(p.cursor.InBroker(), mark.ID{})
	if name := p.feed.listedAs; !name.IsZero() {
		p.revive(name)
		p.gen.ask(&p.heads)
	}
}

func (p *pump) drain(ctx context.Context, known mark.ID) (err error) {
	r, stream := p.gen.reader, p.feed.stream
	p.awaitHead()
	for first := true; err == nil; {
		if p.over() {
			return errEnded
		}
		if _, bytes := p.cursor.Queued(); bytes >= p.gen.queueLimit() {
			p.feed.room = make(chan struct{})
			p.watch.Paused()
		}
		var run source.Run
		room := p.feed.room
		r.unlocked(func() {
			if room != nil {
				waitOn(ctx, room)
			}
			if err = ctx.Err(); err == nil {
				run, err = stream.Read(ctx)
			}
		})
		switch err {
		case nil:
			err, first = p.take(ctx, run, first), first && len(run.Entries) == 0
		case io.EOF: //nolint:errorlint // a lost connection may wrap an EOF
			err = p.atEnd(ctx, known)
		}
	}
	return err
}

// atEnd is for the end of a terminated topic. A head that has come since known may be
// that of a new topic of the same name, so it is left to another stream.
func (p *pump) atEnd(ctx context.Context, known mark.ID) (err error) {
	if head := p.cursor.InBroker(); head == known || !p.cursor.Behind() {
		// Retention may have been at work before the end too.
		err = p.pass(ctx, head, p.cursor.Received().Replay, func() *loss.Evidence { return p.watch.AtEnd(p.cursor.Received(), head, p.cursor.Behind(), time.Now()) })
	}
	if p.cursor.Behind() {
		return cmp.Or(err, source.ErrReplace)
	}
	return cmp.Or(err, errTerminated)
}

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
	p.feed.unheard = false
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
	if head := run.Passed; p.cursor.Received().Through.After().Before(head.After()) && !p.over() {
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
	err := p.examine(ctx, suspect)
	if err == nil {
		err = p.checkSource(head, replay, false)
	}
	switch {
	case err != nil:
		return err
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
	} else if p.cursor.Repeats(e) {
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
