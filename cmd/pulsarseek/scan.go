package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/idlist"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

const (
	// prefetchBytes is enough to keep the output busy, and a quarter of the library's default.
	prefetchBytes = 16 << 20
	// reconnectNoteEvery keeps an outage from flooding standard error.
	reconnectNoteEvery = 10 * time.Second
	maxBatch           = 512
)

// A feed is a reader.Reader, or a picker.
type feed interface {
	NextBatch(ctx context.Context, buf []reader.Message) (int, error)
	Skip(err error) error
	Seek(ctx context.Context, to seek.Target) error
	Done(m reader.Message)
	Watermark() position.Set
	Close() error
}

// A scan goes through the messages that scanFlags choose. Call plan, open, next until it fails, finish and close.
type scan struct {
	*app
	flags *scanFlags
	sieve

	opts reader.Options
	ids  []idlist.Item

	source *cluster
	feed   feed
	saver  *saver // or nil

	batch []reader.Message // its length is how many to ask for next
	// These are for the progress line too. Of the messages seen, those that pass the filters are taken.
	seen, taken    atomic.Int64
	firstPublished atomic.Int64
}

// newScan checks the flags that sift needs.
func (a *app) newScan(f *scanFlags) (s *scan, err error) {
	if f.count < 0 || f.clockSkew < 0 {
		return nil, usagef("--count and --clock-skew cannot be negative")
	}
	s = &scan{app: a, flags: f, batch: make([]reader.Message, 1, maxBatch)}
	return s, errors.Join(f.filter.check(), s.prepareSieve())
}

// plan checks all else that can be checked without the network.
func (s *scan) plan(ctx context.Context, args []string) (err error) {
	f := s.flags
	if err := f.selection.check(args, s.console); err != nil {
		return err
	}
	if !f.given("checkpoint") && (f.given("name") || f.given("table") || f.given("db-schema")) {
		return usagef("--name, --table and --db-schema need --checkpoint")
	}
	if f.given("ids") {
		if s.ids, err = s.loadIDs(ctx); err != nil {
			return err
		}
	}
	s.opts = reader.Options{TimeOrder: f.timeOrder, ClockSkew: f.clockSkew, StrictGaps: f.strictGaps, PrefetchBytes: prefetchBytes}
	s.opts.Hooks.Reconnecting = s.noteReconnects()
	now := time.Now()
	s.opts.From, s.opts.Until, err = s.readRange(f, now)
	end, endsAtTime := s.opts.Until.Time()
	s.opts.UntilHead = endsAtTime && end.After(now) && !f.follow
	return err
}

func (a *app) noteReconnects() func(partition string, cause error) {
	var noted atomic.Int64
	return func(partition string, cause error) {
		if last, now := noted.Load(), time.Now().UnixNano(); now-last > int64(reconnectNoteEvery) && noted.CompareAndSwap(last, now) {
			a.console.notef("reconnecting to %s: %v", partition, cause)
		}
	}
}

// open starts reading, from the checkpoint if there is one. It must have been saved under definition.
func (s *scan) open(ctx context.Context, definition string) error {
	if err := s.findStart(ctx, definition); err != nil {
		return err
	}
	return s.begin(ctx)
}

// findStart is the first half of open. It connects, and completes opts.
func (s *scan) findStart(ctx context.Context, definition string) (err error) {
	f, opts := s.flags, &s.opts
	if s.source, err = s.connect(ctx, f.compacted); err != nil {
		return err
	}
	of, err := f.narrow(ctx, s.source)
	if err != nil {
		return err
	}
	if err := s.source.checkIndexes(ctx, of, opts.From, opts.Until); err != nil {
		return err
	}
	opts.Topics, opts.Pattern = of.names, of.pattern
	if f.given("ids") {
		definition += " of the IDs " + idlist.Digest(s.ids)
	}
	if f.given("checkpoint") {
		if s.saver, err = s.newSaver(ctx, f, of, definition); err != nil {
			return err
		}
		if s.saver.resumes {
			if !opts.From.IsZero() {
				s.console.notef("resuming from the checkpoint, not from %s", opts.From)
			}
			opts.From = seek.Resume(s.saver.loaded.Set)
		}
	}
	return nil
}

// begin is the second half of open.
func (s *scan) begin(ctx context.Context) (err error) {
	opts := s.opts
	hasSavedTopics := false
	if s.saver != nil {
		opts.View.OnEnd = s.saver.noteEnds
		hasSavedTopics = s.saver.loaded.Set.Len() > 0 // if they are all deleted, this run must still save that
	}
	s.feed, err = s.openFeed(ctx, opts)
	if err != nil {
		return err
	}
	if opts.Pattern == "" || hasSavedTopics || s.feed.Watermark().Len() > 0 {
		return nil
	}
	if !s.flags.follow {
		return errNoMatch(opts.Pattern)
	}
	s.console.notef("no topic matches %q yet", opts.Pattern)
	return nil
}

func (s *scan) openFeed(ctx context.Context, opts reader.Options) (opened feed, err error) {
	of := topics{opts.Topics, opts.Pattern}
	if s.flags.given("ids") {
		opened, err = s.openPicker(ctx, of)
	} else {
		opened, err = s.source.open(ctx, opts)
	}
	if err != nil {
		return nil, s.source.explainID(ctx, err, of, opts.From, opts.Until)
	}
	return opened, nil
}

// next returns about bufferBytes of messages, so that a slow output holds up no save for long,
// and never more than --count has left. They last until the next call, and may be none.
func (s *scan) next(ctx context.Context) ([]reader.Message, error) {
	batch := s.batch
	if s.flags.count > 0 || s.flags.given("count") {
		if batch = batch[:min(int64(len(batch)), s.flags.count-s.taken.Load())]; len(batch) == 0 {
			return nil, io.EOF
		}
	}
	clear(s.batch[:cap(s.batch)])
	n, err := s.feed.NextBatch(ctx, batch)
	if err != nil {
		if err := s.mayPass(err); err != nil {
			return nil, err
		}
		return nil, s.feed.Skip(err)
	}
	bytes := 1
	for _, m := range batch[:n] {
		bytes += len(m.Payload())
	}
	s.batch = s.batch[:min(max(n*bufferBytes/bytes, 1), maxBatch)]
	return batch[:n], nil
}

// mayPass warns of err and returns nil if a flag allows that, and otherwise names the flag.
func (s *scan) mayPass(err error) error {
	var (
		lost       *reader.LostError
		unreadable *reader.UnreadableError
	)
	switch {
	case errors.As(err, &lost) && s.flags.skipLost:
		s.console.warnf("warning: skipping: %s", lost.Gap)
	case lost != nil:
		return fmt.Errorf("%w (--skip-lost)", err)
	case errors.As(err, &unreadable) && s.flags.skipUnreadable:
		s.console.warnf("warning: skipping: %s: entry %s cannot be read: %v", unreadable.Partition, unreadable.Position, unreadable.Err)
	case unreadable != nil:
		return fmt.Errorf("%w (--skip-unreadable)", err)
	default:
		return err
	}
	return nil
}

// finish makes the last save, and returns what the run that err ended has come to.
func (s *scan) finish(ctx context.Context, err error) error {
	// A cause may wrap an EOF of the network. A signal is how following ends.
	if err == io.EOF || s.opts.Until.IsZero() && errors.Is(err, context.Canceled) { //nolint:errorlint // as said
		err = nil
	}
	if s.saver == nil {
		return err
	}
	saveErr := s.saver.finish(ctx)
	switch {
	case saveErr == nil:
		return err
	case err != nil && ctx.Err() == nil:
		s.console.warnf("%v", saveErr)
		return err
	}
	return saveErr
}

func (s *scan) close() {
	if s.feed != nil {
		_ = s.feed.Close()
	}
	if s.saver != nil {
		s.saver.close()
	}
	if s.source != nil {
		s.source.close()
	}
}
