package reader

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/apache/pulsar-client-go/pulsar/backoff"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/reader/internal/cursor"
	"github.com/pulsarseek/pulsarseek/reader/internal/life"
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
	// isResuming lasts for the first attempt of a pump that follows a state which had none.
	isResuming bool
	// interrupt ends the attempt that is under way, if there is one.
	interrupt context.CancelFunc
}

// newPump returns the partition's one pump, which has yet to be run. plan is nil if the start is resolved.
func (p *partition) newPump(plan *plan) *pump {
	p.feed.pump = &pump{partition: p, name: p.name, plan: plan, interrupt: func() {}}
	return p.feed.pump
}

// quit makes way for another pump.
func (p *pump) quit() {
	if p.feed.pump == p {
		p.feed.pump = nil
	}
}

// run replaces a stream that fails with a fresh one, for as long as it takes.
func (p *pump) run() {
	r, ctx := p.gen.reader, p.gen.lifetime
	policy := r.opts.backoff()
	r.mu.Lock()
	defer r.mu.Unlock()
	defer p.quit()
	for {
		last := p.attempt(ctx)
		if ctx.Err() != nil || !p.afterStream(ctx, last) {
			return
		}
		r.unlocked(func() { p.backOff(ctx, last, policy) })
		p.feed.listedAs = layout.Name{}
		p.feed.expectsEntry = false
		p.isResuming = false
	}
}

// An attempt is one stream's time, or the failure to open one.
type attempt struct {
	began time.Time
	// headBefore is the newest head that was known when it began.
	headBefore mark.ID
	opened     bool
	// advanced says that it has brought something new.
	advanced bool
	// wasHealthy says that the partition had no error before this one.
	wasHealthy bool
	// err is why it ended.
	err error
}

// attempt opens a stream and reads it until it ends. It lets go of the lock to wait.
func (p *pump) attempt(ctx context.Context) attempt {
	ctx, p.interrupt = context.WithCancel(ctx)
	defer p.interrupt()
	a := attempt{began: time.Now(), headBefore: p.cursor.InBroker()}
	before := p.cursor.Received().Through.After()
	a.err = p.connect(ctx)
	a.opened = a.err == nil
	if a.opened {
		a.err = p.drain(ctx, a.headBefore)
	}
	p.watch.Left(absence(a.err, a.opened), time.Now()) // first, as a request for the head may be waiting for the close
	p.closeStream()
	a.wasHealthy = p.feed.err == nil
	a.advanced = before.Before(p.cursor.Received().Through.After())
	return a
}

// backOff tells of a lost stream, and waits until the next is due. It is called without the lock.
func (p *pump) backOff(ctx context.Context, last attempt, policy backoff.Policy) {
	r := p.gen.reader
	wasSteady := last.opened && time.Since(last.began) > steadyLife
	if last.advanced || wasSteady {
		policy.Reset()
	}
	switched := errors.Is(last.err, errSwitch)
	replaced := errors.Is(last.err, source.ErrReplace)
	if !switched && !replaced {
		r.topics.Recheck(p.name)
		r.opts.Logger.Warn("reconnecting", "partition", p.name, "cause", last.err)
		if last.wasHealthy && r.opts.Hooks.Reconnecting != nil {
			r.opts.Hooks.Reconnecting(p.name.String(), last.err)
		}
	}
	switch {
	case switched, replaced && last.advanced:
	case errors.Is(last.err, source.ErrUnloaded) && r.topics.Direct:
		// Come straight back, before messages can come and go. A stock client would create a topic that is being deleted.
		retry.Sleep(ctx, policy.Next()-time.Since(last.began))
	default:
		retry.Sleep(ctx, policy.Next())
	}
}

// connect does whatever is left to do before entries can come. It lets go of the lock for that.
func (p *pump) connect(ctx context.Context) error {
	if p.plan != nil && ctx.Err() == nil {
		if err := p.start(ctx); err != nil {
			return err
		}
	}
	if p.atStart != nil {
		if err := p.finishStart(ctx); err != nil {
			return err
		}
	}
	if !p.isWanted() || ctx.Err() != nil {
		return errEnded
	}
	if p.feed.stream == nil {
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

// subscribe lets go of the lock to open a stream, unless early, which may be nil, has the right one.
func (p *pump) subscribe(ctx context.Context, early *earlyStream) (err error) {
	from := p.cursor.Received()
	if p.watch.Unchecked() {
		from = mark.Progress{}
	}
	var stream source.Stream
	src, inCopy, opts := p.source(), p.inCopy(), p.streamOptions(from)
	p.gen.reader.unlocked(func() {
		stream = early.take(opts)
		if stream == nil {
			stream, err = src.Open(ctx, opts)
		}
	})
	if err != nil {
		return err
	}
	p.feed.stream = stream
	p.feed.inCopy = inCopy
	p.watch.Returned(time.Now())
	return nil
}

// streamOptions needs no lock.
func (p *pump) streamOptions(received mark.Progress) source.StreamOptions {
	opts := source.StreamOptions{Budget: p.gen.budget}
	through := received.Through
	if through.IsZero() {
		return opts
	}
	opts.From = cursor.ResumeFrom(received).WithPartition(0)
	opts.Replaying = !received.Replay.IsZero()
	opts.Through = through
	if through.EndsEntry() && through.Entry() >= 0 {
		opts.Ahead = 2 // the first is a repeat
	}
	return opts
}

// closeStream lets go of the lock.
func (p *pump) closeStream() {
	stream := p.feed.stream
	if stream != nil {
		p.feed.stream = nil
		p.gen.reader.unlocked(stream.Close)
	}
}

// gone reports whether err is the end of a partition that is free to go.
func (p *pump) gone(err error) bool {
	isFreeToGo := !p.gen.reader.topics.Names(p.name)
	return errors.Is(err, errGone) || errors.Is(err, ErrNotFound) && isFreeToGo
}

// afterStream records why an attempt ended, and reports whether another is wanted.
// It lets go of the lock to tell of a deletion.
func (p *pump) afterStream(ctx context.Context, last attempt) (again bool) {
	defer p.gen.changed(p.partition)
	err := last.err
	if errors.Is(err, ErrDenied) {
		p.denials++
	} else {
		p.denials = 0
	}
	mayBeLetInYet := p.denials > 0 && p.denials < minDenials
	switch {
	case !p.life.Pumped(): // the state has changed meanwhile. If it has failed, it keeps that error.
	case errors.Is(err, source.ErrReplace), errors.Is(err, errSwitch):
	case errors.Is(err, errEnded):
		p.feed.err = nil
	case errors.Is(err, errTerminated):
		p.feed.err = nil
		p.on(life.Terminated)
	case p.gone(err) && p.cursor.InBroker() != last.headBefore: // that head may be newer than the error
	case p.gone(err):
		p.leave(ctx, last)
		return false
	case source.Lasting(err) && !mayBeLetInYet:
		p.gen.reader.topics.Recheck(p.name)
		p.fail(err)
	default:
		p.feed.err = topics.Named(p.name, err)
	}
	return p.isWanted()
}

// isWanted reports whether the partition has use for a stream.
func (p *pump) isWanted() bool { return p.life.Pumped() && !p.over() }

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

// leave lets go of the lock to tell that the partition was deleted, and passes what it had. It may be back by then.
func (p *pump) leave(ctx context.Context, last attempt) {
	p.on(life.NotFound)
	// A listing can be stale. If nothing else shows that the topic was back, this is the deletion that has been told.
	wasNeverBack := p.isResuming && !last.opened && !p.cursor.Behind()
	if !wasNeverBack {
		err := p.examine(ctx, func() *loss.Evidence { return p.watch.WhenDeleted(p.cursor.Received(), time.Now()) })
		if err != nil {
			return // the generation is over
		}
	}
	p.feed.err = nil
	p.cursor.Pass(p.cursor.InBroker(), mark.ID{})
	p.quit()
	p.on(life.DeletionTold)
	if !p.feed.listedAs.IsZero() {
		p.comeBack(p.feed.listedAs)
		p.gen.ask(&p.heads)
	}
}

// drain moves the stream's runs into the queue until either ends. It lets go of the lock to wait.
func (p *pump) drain(ctx context.Context, headBefore mark.ID) error {
	p.awaitHead()
	isFirst := true
	for !p.over() {
		run, err := p.read(ctx)
		if err == io.EOF { //nolint:errorlint // a lost connection may wrap an EOF
			return p.atEnd(ctx, headBefore)
		}
		if err != nil {
			return err
		}
		if err := p.take(ctx, run, isFirst); err != nil {
			p.noteDropped(err)
			return err
		}
		isFirst = isFirst && len(run.Entries) == 0
	}
	return errEnded
}

// noteDropped is for a stream that is given up with entries in it, as when a request about a gap fails.
// Even if an unload was the cause, that is no handover: the stream has not given all that it was sent.
func (p *pump) noteDropped(cause error) {
	if !errors.Is(cause, errSwitch) {
		p.watch.Left(loss.BrieflyAway, time.Now())
	}
}

// read lets go of the lock to wait for room in the queue, and then for a run.
func (p *pump) read(ctx context.Context) (run source.Run, err error) {
	_, queued := p.cursor.Queued()
	if queued >= p.gen.queueLimit() {
		p.feed.room = make(chan struct{})
		p.watch.QueueFull()
	}
	stream, room := p.feed.stream, p.feed.room
	p.gen.reader.unlocked(func() {
		if room != nil {
			waitOn(ctx, room)
		}
		err = ctx.Err()
		if err == nil {
			run, err = stream.Read(ctx)
		}
	})
	return run, err
}

// atEnd is for the end of a terminated topic, and always returns an error. A head that has come
// since headBefore may be that of a new topic of the same name, so it is left to another stream.
func (p *pump) atEnd(ctx context.Context, headBefore mark.ID) error {
	head := p.cursor.InBroker()
	if head == headBefore || !p.cursor.Behind() {
		// Retention may have been at work before the end too.
		suspect := func() *loss.Evidence { return p.watch.AtEnd(p.cursor.Received(), head, p.cursor.Behind(), time.Now()) }
		if err := p.pass(ctx, head, p.cursor.Received().Replay, suspect); err != nil {
			return err
		}
	}
	if p.cursor.Behind() {
		return source.ErrReplace
	}
	return errTerminated
}
