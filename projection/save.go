package projection

import (
	"context"
	"errors"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/reader"
)

// done moves the watermark, and asks for a save when SaveEvery is crossed.
func (s *session) done(messages []reader.Message) {
	if s.schemas.failed.Load() {
		return // the handler or the filter may have passed over a message that it could not decode
	}
	for _, m := range messages {
		s.reader.Done(m)
	}
	every, added := int64(s.opts.SaveEvery), int64(len(messages))
	unsaved := s.unsaved.Add(added)
	if unsaved >= every && unsaved-added < every {
		s.saveNow.send()
	}
}

// keepSaving saves by interval and on request, until ctx ends.
func (s *session) keepSaving(ctx context.Context) {
	for {
		var saved signal // nil unless somebody waits
		select {
		case <-time.After(s.opts.SaveInterval):
		case <-s.saveNow:
		case saved = <-s.saveFirst:
		case <-ctx.Done():
			return
		}
		err := s.saveFirmly(ctx)
		if retry.Permanent(err) {
			s.end(s.classify(err))
			return
		}
		if err == nil {
			saved.send()
		}
	}
}

// saveAndWait returns once a save has succeeded that began after the call. It fails only if ctx ends.
func (s *session) saveAndWait(ctx context.Context) error {
	saved := make(signal, 1)
	select {
	case s.saveFirst <- saved:
		saved.wait(ctx)
	case <-ctx.Done():
	}
	return ctx.Err()
}

// saveStarts saves where the reader of a compacted view has opened. After a crash the view may
// have more than is saved, and must not take a later snapshot.
func (s *session) saveStarts() {
	opened := mark.Set(s.reader.Position()).Names()
	err := s.saveFirmly(s.live)
	if err == nil {
		s.roster.noteStartSaved(opened...)
	} else if s.live.Err() == nil {
		s.end(s.classify(err))
	}
}

// saveBeginnings saves before a compacted view handles a partition's first message, or else the checkpoint
// could say after a crash that the view has no key to delete. It fails if the session stops.
func (s *session) saveBeginnings(run []reader.Message) error {
	now, _ := s.snapshot()
	var topic string
	var saved mark.Progress
	due := false
	for _, m := range run {
		if m.Topic() != topic {
			topic = m.Topic()
			partition := layout.Of(topic)
			saved, _ = now.saved.Get(partition)
			due = s.startsUnsaved(partition) || due
		}
		due = due || saved.Published == 0 && !foresees(saved, mark.ID(m.Position()))
	}
	if !due {
		return nil
	}
	return s.saveAndWait(s.live)
}

// startsUnsaved is true at most once for a partition that came after saveStarts: if its start needs a save.
func (s *session) startsUnsaved(partition layout.Name) bool {
	if s.roster.get(partition).startSaved {
		return false
	}
	s.roster.noteStartSaved(partition)
	return has(s.moved(), partition)
}

// foresees reports whether id is in the snapshot, or else cannot be trimmed unless an unread head is too.
func foresees(saved mark.Progress, id mark.ID) bool {
	head := saved.Head
	return !saved.Snapshot.After().Before(id.After()) ||
		head.Entry() >= 0 && head.Ledger() <= id.Ledger() && !saved.Covers(mark.Progress{Through: head})
}

// saveLast is the save at a stop, tried for up to StopTimeout.
func (s *session) saveLast(ctx context.Context) error {
	ctx, cancel := s.afterStop(ctx)
	defer cancel()
	return s.saveFirmly(ctx)
}

// saveFirmly tries until a save succeeds, fails for good, or ctx ends.
func (s *session) saveFirmly(ctx context.Context) error {
	for backoff := retry.Work(); ; {
		err := s.save(ctx)
		if err == nil || retry.Permanent(err) || !backoff.Wait(ctx) {
			return err
		}
	}
}

// save stores the watermark where it has moved. It is taken before the flush,
// so it covers nothing that the flush does not.
func (s *session) save(ctx context.Context) error {
	s.unsaved.Store(0)
	moved := s.moved()
	if moved.Len() == 0 {
		now, _ := s.snapshot()
		if now.errs.save != nil { // a commit has saved it since
			s.update(func(now *state) { now.errs.save = nil })
		}
		return nil
	}
	err := s.flush(ctx)
	if err == nil {
		err = s.claim.save(ctx, moved)
	}
	lastSaveFollows := err != nil && errors.Is(ctx.Err(), context.Canceled)
	if !lastSaveFollows {
		s.noteSave(err)
	}
	return err
}

// moved is the watermark of the claimed partitions in which it differs from the checkpoint.
func (s *session) moved() mark.Set {
	return mark.Set(s.claim.tracker.Unsaved(s.reader.Watermark()))
}

func (s *session) flush(ctx context.Context) (err error) {
	if !s.buffers() {
		return nil
	}
	s.gate.Lock()
	defer s.gate.Unlock()
	defer catch(&err)
	return while("flushing", s.lease.flush(ctx, s.opts.Flush))
}

// noteSave tells of an attempt to save or to commit. One that was fenced may still have saved some partitions.
func (s *session) noteSave(err error) {
	tell(s.opts.Hooks.Saved, err)
	if err != nil {
		s.log.Warn("a save failed", "error", err)
	}
	s.update(func(now *state) {
		now.errs.save = err
		s.claim.publish(now)
	})
	if err == nil {
		s.holdDue.send()
	}
}
