package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/seek"
)

const (
	defaultName = "pulsarseek"
	// readDefinition keeps read from moving a projection's checkpoint past
	// messages that the view has not processed.
	readDefinition = "pulsarseek read"
	// jobMark comes between a copy's definition and its job.
	jobMark = ", job "
	// stopPatience is how long the last save may take after a signal.
	stopPatience = 10 * time.Second
)

// A saver keeps the checkpoint of a read or a copy. It saves in the background, because
// it waits for the output's reader and the printer must not.
type saver struct {
	*app
	*store
	view    checkpoint.View
	resumes bool // there was a checkpoint

	// These belong to the save that is under way, if there is one.
	tokens checkpoint.Tokens
	saved  position.Set
	trail  trail

	result chan error // of the save under way, or nil
	abort  context.CancelFunc
	life   context.Context
}

func (a *app) newSaver(ctx context.Context, f *storeFlags, of topics, definition string) (*saver, error) {
	st, err := f.open()
	if err != nil {
		return nil, err
	}
	s := &saver{app: a, store: st, view: checkpoint.View{Name: cmp.Or(f.name, defaultName), Topics: of.names, Pattern: of.pattern, Definition: definition}}
	if err := s.load(ctx, f.name); err != nil {
		st.close()
		return nil, err
	}
	s.life, s.abort = context.WithCancel(context.WithoutCancel(ctx))
	return s, nil
}

func (s *saver) load(ctx context.Context, name string) error {
	if !s.isFile {
		name = s.view.Name // the table's only view may well be someone else's
	}
	record, err := s.find(ctx, name)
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
	s.view.Name, s.view.Definition, s.saved, s.tokens, s.resumes = record.Name, record.Definition, record.Set, record.Tokens, true
	if err := record.Check(s.view); err != nil {
		return fmt.Errorf("%s: %w", s.label, err)
	}
	return nil
}

// ofCommand reports whether a checkpoint is a read's or a copy's, and not a program's view.
func ofCommand(definition string) bool { return strings.HasPrefix(definition, "pulsarseek ") }

func cutJob(definition string) (rest, job string) {
	if at := strings.LastIndex(definition, jobMark); at >= 0 {
		return definition[:at], definition[at+len(jobMark):]
	}
	return definition, ""
}

func newJob() string { return strings.ToLower(rand.Text()[:10]) }

// job names the runs that must not repeat each other's messages. It comes before start.
// A checkpoint that has been set has no owner, and begins a new job: whoever set it wants them again.
// One whose pattern has matched nothing yet has no owner either, but its run may have sent messages.
func (s *saver) job(ctx context.Context) (string, error) {
	definition, job := cutJob(s.view.Definition)
	if job != "" && (len(s.tokens) > 0 || s.saved.Len() == 0) {
		return job, nil
	}
	job = newJob()
	if s.view.Definition = definition + jobMark + job; s.resumes {
		return job, s.Rewind(ctx, s.view, s.saved)
	}
	return job, nil
}

// start claims the checkpoint, which records where a first run began, before anything is printed or sent.
func (s *saver) start(ctx context.Context, r feed) error {
	begin := r.Watermark()
	record, tokens, err := s.Claim(ctx, s.view, begin.Partitions(), begin)
	if err != nil {
		return err
	}
	if !s.resumes {
		s.saved = begin
	}
	if !record.Set.Equal(s.saved) { // another run saved while the reader opened
		if err := r.Seek(ctx, seek.Resume(record.Set)); err != nil {
			return err
		}
	}
	s.tokens, s.saved = tokens, record.Set
	s.trail.add(0, s.saved)
	return nil
}

// offer begins to save set, all of which has been written, unless a save is
// under way. It returns an earlier save's error if that is the end of the run.
func (s *saver) offer(set position.Set) error {
	if s.result != nil {
		select {
		case err := <-s.result:
			s.result = nil
			if errors.Is(err, checkpoint.ErrFenced) || errors.As(err, &outputError{}) {
				s.abort()
				return err
			} else if err != nil {
				s.console.warnf("warning: %v; trying again", err)
			}
		default:
			return nil
		}
	}
	result, written := make(chan error, 1), s.out.Written()
	s.result = result
	go func() { result <- s.save(set, written) }()
	return nil
}

// finish makes the last save. ctx may have ended already.
func (s *saver) finish(ctx context.Context, set position.Set) error {
	if s.life.Err() != nil {
		return nil // offer has told why
	}
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopPatience, s.abort) })()
	var err error
	if s.result != nil {
		err = <-s.result
		s.result = nil
	}
	// A sync that has failed once can succeed again without the data being there.
	switch {
	case errors.As(err, &outputError{}):
	case set.Equal(s.saved): // the signal that ends this run may be ending the output's reader too
		err = s.out.Settle(s.life, s.out.Written())
	default:
		err = s.save(set, s.out.Written())
	}
	if err != nil && s.life.Err() != nil {
		return fmt.Errorf("the checkpoint was not saved within %v, so the next run goes back to the save before", stopPatience)
	}
	return err
}

// An outputError means that what was written may not have arrived.
type outputError struct{ error }

func (e outputError) Unwrap() error { return e.error }

func (s *saver) save(set position.Set, written int64) error {
	if set.Equal(s.saved) {
		return nil
	}
	if err := s.out.Settle(s.life, written); err != nil {
		return outputError{err}
	}
	if fresh := slices.DeleteFunc(set.Partitions(), func(name string) bool { return s.tokens[name] != "" }); len(fresh) > 0 {
		_, tokens, err := s.Claim(s.life, s.view, fresh, position.Set{})
		if err != nil {
			return fmt.Errorf("saving the checkpoint: %w", err)
		}
		maps.Copy(s.tokens, tokens)
	}
	if err := s.Save(s.life, s.view.Name, s.tokens, set); err != nil {
		return fmt.Errorf("saving the checkpoint: %w", err)
	}
	s.saved = set
	s.trail.add(written, set)
	return nil
}

func (s *saver) close() {
	s.abort()
	s.store.close()
}
