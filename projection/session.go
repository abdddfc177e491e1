package projection

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection/internal/dispatch"
	"github.com/pulsarseek/pulsarseek/projection/internal/hold"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// A session is the life of one reader. Partitions come and go meanwhile: see partitions.go.
//
//	reader -> dispatch -> handler -> reader.Done -> watermark -> save -> hold
type session struct {
	*Projection
	claim  claim
	reader *reader.Reader
	roster *roster
	routes *dispatch.Routes
	// share is nil unless the view is Shared, and lease also if its handler has a transaction.
	share *share
	lease *lease
	// hold is nil if the view has none. holdDue asks for it to be moved.
	hold    *hold.Hold
	holdDue signal

	// isNewView says that the view has no checkpoint yet, and unclaimed are the partitions that
	// are being read meanwhile. Once there is a reader, both are under changing.
	isNewView bool
	unclaimed []layout.Name
	// begun is closed once the reader is open, and the view has a checkpoint.
	begun chan struct{}
	// changing holds a token while the reader has partitions claimed or retired, and for good once the session has stopped.
	changing chan struct{}

	// live ends when the session begins to stop. Nothing more is read after that.
	live context.Context
	stop context.CancelFunc
	// The first failure and the first setback are kept. A failure is the graver.
	failure, setback atomic.Pointer[error]

	// gate keeps Flush and the handlers apart.
	gate    sync.RWMutex
	unsaved atomic.Int64
	saveNow signal
	// saveFirst takes a request for a save, which is signalled once that has succeeded.
	saveFirst chan signal
	// finished says that all before Until has been handled.
	finished bool
	schemas  *schemaGuard
}

// begin makes a session, and opens its reader at the checkpoint.
func (r *runner) begin(ctx context.Context) (*session, error) {
	s := &session{
		Projection: r.Projection, claim: r.claim, roster: newRoster(), routes: dispatch.NewRoutes(r.opts.Workers),
		holdDue: make(signal, 1), begun: make(chan struct{}), changing: make(chan struct{}, 1),
		saveNow: make(signal, 1), saveFirst: make(chan signal), schemas: new(schemaGuard),
	}
	s.live, s.stop = context.WithCancel(ctx)
	s.hold = r.newHold(r.claim.confirm)
	if r.shared != nil {
		s.share = r.shared.newShare(s)
	}
	if r.opts.needsLease() {
		s.lease = newLease(s)
	}
	if err := s.open(s.live, r.until); err != nil {
		s.stop()
		s.changing <- struct{}{}
		s.close()
		return nil, err
	}
	close(s.begun)
	r.update(func(now *state) {
		now.session = s
		s.claim.publish(now)
		now.errs.run, now.errs.save, now.errs.hold = nil, nil, nil
	})
	return s, nil
}

func (s *session) hasBegun() bool {
	select {
	case <-s.begun:
		return true
	default:
		return false
	}
}

func (s *session) open(ctx context.Context, until seek.Target) error {
	// A run that starts again must not undo a takeover or a delete.
	if err := s.claim.confirm(ctx); err != nil {
		return err
	}
	saved, err := s.claim.load(ctx)
	isMissing := errors.Is(err, checkpoint.ErrNotFound)
	if isMissing && s.share == nil { // a Shared view has resolved From when it joined
		return s.openNew(ctx, until)
	}
	if err != nil && !isMissing {
		return err
	}
	return s.openReader(ctx, seek.Resume(position.Set(saved)), until)
}

// openNew makes the checkpoint of a view that has none. It keeps the reader that has resolved From,
// as that alone knows of a gap before the start.
func (s *session) openNew(ctx context.Context, until seek.Target) error {
	s.isNewView = true
	if _, err := s.list(ctx); err != nil { // topics that cannot be read get no hold
		return err
	}
	if err := s.openReader(ctx, s.opts.From, until); err != nil {
		return err
	}
	return s.whileLive(ctx, s.claimNew)
}

// claimNew makes the checkpoint where the reader stands.
func (s *session) claimNew(ctx context.Context) error {
	start := s.reader.Position()
	saved, err := s.claim.add(ctx, s.unclaimed, start)
	if err != nil {
		return err
	}
	startsThere := saved.Covers(mark.Set(start)) && mark.Set(start).Covers(saved)
	if !startsThere { // another process has made the checkpoint first
		return setback{errReassigned}
	}
	s.isNewView = false
	return s.startHold(ctx, s.unclaimed, saved)
}

func (s *session) openReader(ctx context.Context, from, until seek.Target) (err error) {
	opts := s.readerOptions(from, until)
	opts.View.Admit = s.admit
	opts.View.OnEnd = s.retire
	opts.View.FetchSchema = s.schemas.fetch
	if s.hold != nil {
		opts.View.Hold = s.holdPosition
	}
	s.reader, err = reader.Open(ctx, s.client, opts)
	return err
}

// run returns once the session has stopped, with nil if the run is over too.
func (s *session) run(ctx context.Context) error {
	s.work(ctx)
	s.changing <- struct{}{}
	if err := s.saveLast(ctx); err != nil {
		// With no session to follow, a failed save is the run's failure, unless another process has taken over.
		anotherFollows := ctx.Err() == nil && s.reason() != nil
		if anotherFollows || errors.Is(err, checkpoint.ErrFenced) {
			err = s.classify(err)
		}
		s.end(err)
	}
	s.lease.settle(ctx)
	status := s.reader.Status()
	s.update(func(now *state) { now.session, now.last, now.errs.schema = nil, status, nil })
	_ = s.reader.Close() // first, as it may be asking about the hold
	s.finishHold(ctx)
	s.close()
	return s.reason()
}

// work reads and handles messages until the session stops. None of its goroutines outlasts it.
func (s *session) work(ctx context.Context) {
	// Work outlasts ctx, so that a clean stop leaves nothing half done.
	working, abort := context.WithCancel(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	defer background.Wait()
	defer abort()
	defer s.stop()
	if s.opts.Reader.ReadCompacted {
		s.saveStarts()
	}
	background.Go(func() { s.keepSaving(working) })
	if s.hold != nil {
		background.Go(func() { s.keepHold(working) })
	}
	if s.share != nil {
		background.Go(s.share.follow)
	}
	d := dispatch.Start(working, s.dispatchOptions())
	s.schemas.handlers.Store(&handlers{session: s, ctx: working, abort: abort})
	atUntil, err := s.read(d)
	s.end(err)

	background.Go(func() {
		if retry.Sleep(working, s.opts.StopTimeout) {
			s.log.Warn("work was still unfinished at StopTimeout, and will be repeated")
			abort()
		}
	})
	d.Stop()
	s.schemas.handlers.Store(nil)
	s.finished = atUntil && d.Finished() && !s.schemas.failed.Load()
}

func (s *session) dispatchOptions() dispatch.Options {
	o := &s.opts
	return dispatch.Options{
		Routes: s.routes, Workers: o.Workers, MaxBatch: o.MaxBatch,
		MaxUnfinished: o.MaxUnfinished, MaxUnfinishedBytes: o.MaxUnfinishedBytes,
		ByKey: o.Order == ByKey, Unordered: o.Order == Unordered, Coalesce: o.Coalesce, Commits: o.HandleIn != nil,
		Filter: o.Filter, Apply: s.apply, Done: s.done, Fail: s.end,
	}
}

// read hands runs to d until the session stops, or has reached Until.
func (s *session) read(d *dispatch.Dispatcher) (atUntil bool, _ error) {
	buf := make([]reader.Message, dispatch.MaxRun)
	for {
		count, bytes := d.Room(s.live)
		if count == 0 {
			return false, nil
		}
		n, err := s.reader.NextBatchUpTo(s.live, buf[:count], bytes)
		ended := err == io.EOF //nolint:errorlint // the cause of a failure may wrap one
		switch {
		case err == nil:
			err = s.handOver(d, buf[:n])
			clear(buf[:n])
		case s.live.Err() != nil:
			return false, nil
		case ended && s.opts.Until.IsZero():
			<-s.live.Done() // the topics are terminated, and the view stays current
			return false, nil
		case ended:
			d.Drain(s.live)
			_, err = s.reader.HasNext(s.live) // which tells of the partitions that have ended with their last message
			return true, unlessEnded(s.live, err)
		case s.wentUnseen(err):
			err = s.reader.Skip(err)
		default:
			err = s.skipOr(s.reader, err)
		}
		if errors.Is(err, dispatch.ErrAbandoned) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
	}
}

// handOver gives a run to d. If the session stops first, it returns dispatch.ErrAbandoned.
func (s *session) handOver(d *dispatch.Dispatcher, run []reader.Message) error {
	if s.opts.Reader.ReadCompacted && s.saveBeginnings(run) != nil {
		return dispatch.ErrAbandoned
	}
	var through mark.Set
	if s.opts.HandleIn != nil {
		through = mark.Set(s.reader.Position())
	}
	if !d.Add(run, through) {
		return setback{errReassigned} // nothing may be handled without a claim
	}
	return nil
}

// errEnding says that no head is to be had until the checkpoint has the end of a partition that is gone.
var errEnding = errors.New("a partition that was deleted has yet to be retired")

// head is the reader's. A view must not count as caught up while a loss may be about to be told.
func (s *session) head(ctx context.Context) (mark.Set, error) {
	wasEnding := s.roster.awaitsEnd()
	head, err := s.reader.Head(ctx)
	if err == nil && (wasEnding || s.roster.awaitsEnd()) {
		return mark.Set{}, errEnding
	}
	return mark.Set(head), err
}

// end makes the session stop. cause may be nil.
func (s *session) end(cause error) {
	if isSetback(cause) {
		s.setback.CompareAndSwap(nil, &cause)
	} else if cause != nil {
		s.failure.CompareAndSwap(nil, &cause)
	}
	s.stop()
}

func (s *session) reason() error {
	return *cmp.Or(s.failure.Load(), s.setback.Load(), new(error))
}

func (s *session) close() {
	if s.reader != nil {
		_ = s.reader.Close() // nothing is lost with a reader
	}
	if s.hold != nil {
		s.hold.Detach()
	}
	if s.share != nil {
		s.share.close()
	}
}
