package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

const (
	defaultName = "pulsarseek"
	// stopPatience is how long the last save may take after a signal.
	stopPatience = 10 * time.Second
)

// A saver keeps the checkpoint of a read or a copy. It saves in the background, because
// it waits for the output's reader and the printer must not.
type saver struct {
	*app
	store   *store
	view    checkpoint.View
	resumes bool              // there was a checkpoint
	loaded  checkpoint.Record // as this run found it

	tracker *checkpoint.Tracker // nil before start
	feed    feed

	mu sync.Mutex
	// ends are the partitions that the reader has let go of, and that the checkpoint still has as they were.
	ends []checkpoint.End

	trail  trail      // it belongs to the save that is under way, if there is one
	result chan error // of that save, or nil
	abort  context.CancelFunc
	life   context.Context
}

func (a *app) newSaver(ctx context.Context, f *scanFlags, of topics, definition string) (*saver, error) {
	st, err := f.store.open()
	if err != nil {
		return nil, err
	}
	s := &saver{app: a, store: st, view: checkpoint.View{
		Name: cmp.Or(f.store.name, defaultName), Topics: of.names, Pattern: of.pattern, Definition: definition,
		Reading: &checkpoint.Reading{Compacted: f.compacted},
	}}
	if err := s.load(ctx, f.store.name); err != nil {
		st.close()
		return nil, err
	}
	s.life, s.abort = context.WithCancel(context.WithoutCancel(ctx))
	return s, nil
}

func (s *saver) load(ctx context.Context, name string) error {
	if !s.store.isFile {
		name = s.view.Name // the table's only view may well be someone else's
	}
	record, err := s.store.find(ctx, name)
	theirs, _ := cutJob(record.Definition)
	switch {
	case errors.Is(err, checkpoint.ErrNotFound):
		return nil
	case err != nil:
		return err
	case !ofCommand(theirs):
		return fmt.Errorf("%w: %q belongs to a program's view, and reading would move it past messages that the view has not seen: "+
			"give this command a checkpoint of its own", checkpoint.ErrMismatch, record.Name)
	case theirs != s.view.Definition:
		return fmt.Errorf("%w: it is for %q, and this is %q: use another checkpoint", checkpoint.ErrMismatch, theirs, s.view.Definition)
	}
	s.view.Name, s.view.Definition = record.Name, record.Definition
	s.loaded, s.resumes = record, true
	if err := record.Check(s.view); err != nil {
		return fmt.Errorf("%s: %w", s.store.label, err)
	}
	return nil
}

// job names the runs that must not repeat each other's messages. It comes before start.
// A checkpoint that has been set has no owner, and begins a new job: whoever set it wants them again.
// One whose pattern has matched nothing yet has no owner either, but its run may have sent messages.
func (s *saver) job(ctx context.Context) (string, error) {
	definition, job := cutJob(s.view.Definition)
	wasSet := len(s.loaded.Tokens) == 0 && s.loaded.Set.Len() > 0
	if job != "" && !wasSet {
		return job, nil
	}
	job = newJob()
	s.view.Definition = definition + jobMark + job
	if !s.resumes {
		return job, nil
	}
	return job, s.store.Rewind(ctx, s.view, s.loaded.Set)
}

// start claims the checkpoint, which records where a first run began, before anything is printed or sent.
func (s *saver) start(ctx context.Context, from feed) error {
	s.tracker, s.feed = checkpoint.NewTracker(s.store, s.view), from
	begin := from.Watermark()
	stored, err := s.tracker.Claim(ctx, begin.Partitions(), begin)
	if err != nil {
		return err
	}
	s.trail.add(0, stored)
	expected := begin
	if s.resumes {
		expected = s.loaded.Set
	}
	if stored.Equal(expected) {
		return nil
	}
	return from.Seek(ctx, seek.Resume(stored)) // another run saved while the reader opened
}

// noteEnds is the reader's OnEnd. The next save retires those partitions, once their last messages are safe.
func (s *saver) noteEnds(_ context.Context, ends []reader.End) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, end := range ends {
		s.ends = append(s.ends, checkpoint.End{Reached: end.Reached, MayReturn: end.MayReturn})
	}
	return nil
}

// A moment is what one save stores, and how much output must be safe before it does.
type moment struct {
	set     position.Set
	ends    []checkpoint.End
	written int64
}

// now is for when all that the feed counts as processed has been written.
func (s *saver) now() moment {
	// The watermark comes first: a partition leaves it only after its end has been noted.
	set := s.feed.Watermark()
	s.mu.Lock()
	defer s.mu.Unlock()
	return moment{set: set, ends: slices.Clone(s.ends), written: s.out.Written()}
}

// offer begins a save, unless one is under way. It returns an earlier save's error if that is the end of the run.
func (s *saver) offer() error {
	if s.result != nil && len(s.result) == 0 {
		return nil
	}
	err := s.awaitSave()
	if errors.Is(err, checkpoint.ErrFenced) || errors.As(err, &outputError{}) {
		s.abort()
		return err
	}
	if err != nil {
		s.console.warnf("warning: %v; trying again", err)
	}
	now := s.now()
	if s.isNews(now) {
		result := make(chan error, 1)
		s.result = result
		go func() { result <- s.save(now) }()
	}
	return nil
}

// awaitSave returns the result of the save that offer began last, once.
func (s *saver) awaitSave() error {
	if s.result == nil {
		return nil
	}
	err := <-s.result
	s.result = nil
	return err
}

// finish makes the last save. ctx may have ended already.
func (s *saver) finish(ctx context.Context) error {
	if s.life.Err() != nil {
		return nil // offer has told why
	}
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopPatience, s.abort) })()
	err := s.awaitSave()
	// A sync that has failed once can succeed again without the data being there.
	if !errors.As(err, &outputError{}) {
		// Also with no news, as the signal that ends this run may be ending the output's reader too.
		err = s.save(s.now())
	}
	if err != nil && s.life.Err() != nil {
		return fmt.Errorf("the checkpoint was not saved within %v, so the next run goes back to the save before", stopPatience)
	}
	return err
}

// An outputError means that what was written may not have arrived.
type outputError struct{ error }

func (e outputError) Unwrap() error { return e.error }

func (s *saver) isNews(now moment) bool {
	return len(now.ends) > 0 || len(s.unclaimed(now.set)) > 0 || s.tracker.Unsaved(now.set).Len() > 0
}

func (s *saver) unclaimed(set position.Set) []string {
	return slices.DeleteFunc(set.Partitions(), s.tracker.Owns)
}

func (s *saver) save(now moment) error {
	if err := s.out.Settle(s.life, now.written); err != nil {
		return outputError{err}
	}
	if err := s.claimNew(now.set); err != nil {
		return err
	}
	if err := s.tracker.Save(s.life, now.set); err != nil {
		return err
	}
	if err := s.retire(now.ends); err != nil {
		return err
	}
	s.trail.add(now.written, s.tracker.Saved())
	return nil
}

// claimNew claims the partitions that have appeared during the run.
func (s *saver) claimNew(set position.Set) error {
	appeared := s.unclaimed(set)
	if len(appeared) == 0 {
		return nil
	}
	// If a newer run has taken over, they are its own.
	if err := s.tracker.Confirm(s.life); err != nil {
		return err
	}
	_, err := s.tracker.Claim(s.life, appeared, position.Set{})
	return err
}

// retire takes the oldest of s.ends.
func (s *saver) retire(ends []checkpoint.End) error {
	if len(ends) == 0 {
		return nil
	}
	if err := s.tracker.Retire(s.life, ends...); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ends = s.ends[len(ends):]
	return nil
}

func (s *saver) close() {
	s.abort()
	s.store.close()
}
