package projection

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// A session processes a fixed list of partitions under one claim:
//
//	reader -> pump -> lanes -> workers -> reader.Done -> watermark -> saver -> hold
type session struct {
	p    *Projection
	opts *Options

	partitions []string
	// index finds a partition in partitions by its mark.Key.
	index  map[string]int
	tokens checkpoint.Tokens
	reader *reader.Reader
	hold   *hold // nil without Options.Hold

	// live ends when the session begins to stop. Nothing more is read after that.
	live context.Context
	stop context.CancelFunc

	// gate keeps Flush and the handlers apart.
	gate    sync.RWMutex
	unsaved atomic.Int64
	saveNow bell

	mu sync.Mutex
	// cause is the gravest reason for the stop: a failure, else a setback, else nil.
	cause error
}

// begin claims this process's partitions and opens a reader at their checkpoint.
func (p *Projection) begin(ctx context.Context) (*session, error) {
	s := &session{p: p, opts: &p.opts, index: map[string]int{}, saveNow: newBell()}
	now, _ := p.snapshot()
	var err error
	if now.group != nil {
		s.partitions, err = now.group.share(ctx)
	} else {
		s.partitions, err = listPartitions(ctx, p.client, p.opts.Topics)
	}
	if err != nil {
		return nil, err
	}
	for i, partition := range s.partitions {
		s.index[mark.Key(partition)] = i
	}
	saved, err := s.open(ctx)
	if err != nil {
		s.close(ctx)
		return nil, err
	}
	s.live, s.stop = context.WithCancel(ctx)
	p.update(func() { p.session, p.saved, p.saves, p.err, p.saveErr, p.holdErr = s, saved, p.saves+1, nil, nil, nil })
	if now.group != nil {
		now.group.checkSession()
	}
	return s, nil
}

func (s *session) open(ctx context.Context) (saved mark.Set, err error) {
	var start position.Set
	if !s.opts.Shared { // a Shared view's record was made when it joined
		if err := s.p.checkOwner(ctx); err != nil {
			return mark.Set{}, err
		}
		if start, err = s.openIfNew(ctx); err != nil {
			return mark.Set{}, err
		}
	}
	record, tokens, err := s.p.claim(ctx, s.partitions, start)
	if err != nil {
		return mark.Set{}, err
	}
	s.tokens, saved = tokens, mark.Set(record.Set)
	if s.opts.Hold {
		if s.hold, err = openHold(ctx, s.p.client, s.opts.Name, s.partitions); err != nil {
			return mark.Set{}, err
		}
	}
	if s.reader != nil {
		if record.Set.Covers(start) && start.Covers(record.Set) {
			return saved, nil
		}
		_ = s.reader.Close() // another process made the record first
	}
	from := make([]mark.Progress, len(s.partitions))
	for i, partition := range s.partitions {
		from[i], _ = saved.Get(partition)
		from[i].Partition = partition
	}
	// What is saved comes last, to count over the blanks: in one process all of it,
	// so that the reader can object to a partition that is gone.
	if !s.opts.Shared {
		from = slices.AppendSeq(from, saved.All())
	}
	return saved, s.openReader(ctx, seek.Resume(position.Set(mark.NewSet(from...))))
}

// openIfNew opens the reader at Options.From if the view has no checkpoint, and
// returns that place. This reader is kept, as it alone knows of a gap before it.
func (s *session) openIfNew(ctx context.Context) (position.Set, error) {
	if isNew, err := s.p.isNew(ctx); !isNew {
		return position.Set{}, err
	}
	if err := s.p.restartHold(ctx, s.partitions); err != nil {
		return position.Set{}, err
	}
	if err := s.openReader(ctx, s.opts.From); err != nil {
		return position.Set{}, err
	}
	return s.reader.Position(), nil
}

func (s *session) openReader(ctx context.Context, from seek.Target) (err error) {
	now, _ := s.p.snapshot()
	opts := s.opts.Reader
	opts.Topics, opts.From, opts.Until, opts.TrackDone = s.opts.Topics, from, now.until, true
	if s.opts.Shared {
		opts.Topics = s.partitions
	}
	s.reader, err = reader.Open(ctx, s.p.client, opts)
	return err
}

func (p *Projection) isNew(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := p.opts.Store.Load(ctx, p.opts.Name)
	if err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
		return false, fmt.Errorf("loading the checkpoint: %w", err)
	}
	return err != nil, nil
}

// checkOwner keeps a run that starts again from undoing a takeover or a delete.
func (p *Projection) checkOwner(ctx context.Context) error {
	now, _ := p.snapshot()
	if now.tokens == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	if err := p.opts.Store.Save(ctx, p.opts.Name, now.tokens, position.Set{}); err != nil {
		return fmt.Errorf("checking the claim: %w", err)
	}
	return nil
}

// claim may have to wait for the database to end a frozen owner's transaction.
func (p *Projection) claim(ctx context.Context, partitions []string, start position.Set) (checkpoint.Record, checkpoint.Tokens, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	record, tokens, err := p.opts.Store.Claim(ctx, p.opts.view(), partitions, start)
	p.update(func() { p.tokens = tokens })
	if err != nil {
		err = fmt.Errorf("claiming the checkpoint: %w", err)
	}
	return record, tokens, err
}

// run returns once the session has stopped, with nil if the run is over too.
func (s *session) run(ctx context.Context) error {
	defer s.stop()
	// Work outlasts ctx, so that a clean stop leaves nothing half done.
	work, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	var background sync.WaitGroup
	background.Go(func() { s.keepSaving(work) })
	if s.hold != nil {
		background.Go(func() { s.hold.follow(work, s.p, s.partitions) })
	}

	crew := s.hire(work)
	s.pump(crew)
	s.stop()
	crew.dismiss()
	select {
	case <-crew.gone:
	case <-time.After(s.opts.StopTimeout):
		s.p.log.Warn("work was still unfinished at StopTimeout, and will be repeated")
	}
	abort()
	<-crew.gone
	background.Wait()

	if err := s.saveLast(ctx); err != nil {
		// With no session to follow, a failed save is the run's failure, unless
		// another process has taken over.
		if ctx.Err() == nil && s.reason() != nil || errors.Is(err, checkpoint.ErrFenced) {
			err = s.p.classify(err)
		}
		s.end(err)
	}
	status := s.reader.Status()
	s.p.update(func() { s.p.session, s.p.last = nil, status })
	s.close(ctx)
	return s.reason()
}

// end makes the session stop.
func (s *session) end(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if gravity(cause) > gravity(s.cause) {
		s.cause = cause
	}
	s.stop()
}

func gravity(cause error) int {
	switch cause.(type) { //nolint:errorlint // only our own outermost mark counts
	case nil:
		return 0
	case setback:
		return 1
	}
	return 2
}

func (s *session) reason() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cause
}

func (s *session) close(ctx context.Context) {
	if s.reader != nil {
		_ = s.reader.Close() // nothing is lost with a reader
	}
	if s.hold != nil {
		ctx, cancel := s.p.afterStop(ctx)
		defer cancel()
		now, _ := s.p.snapshot()
		// A hold that stays behind only keeps more, until the next run moves it.
		_ = s.hold.advance(ctx, now.saved)
		s.hold.close(ctx)
	}
}

func (s *session) owns(partition string) bool {
	_, ok := s.index[mark.Key(partition)]
	return ok
}

// own is the part of set that this session processes.
func (s *session) own(set mark.Set) mark.Set {
	return subset(set, func(part mark.Progress) bool { return s.owns(part.Partition) })
}

func subset(set mark.Set, keep func(mark.Progress) bool) mark.Set {
	var parts []mark.Progress
	for part := range set.All() {
		if keep(part) {
			parts = append(parts, part)
		}
	}
	return mark.NewSet(parts...)
}
