package projection

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/position"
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
	if n := s.unsaved.Add(added); n >= every && n-added < every {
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
		if err := s.saveFirmly(ctx); retry.Permanent(err) {
			s.end(s.classify(err))
			return
		} else if err == nil {
			saved.send()
		}
	}
}

// saveBeginnings saves before a partition's first message is handled, or else the checkpoint
// could say after a crash that the view has no key to delete. It fails if the session stops.
func (s *session) saveBeginnings(run []reader.Message) bool {
	now, _ := s.snapshot()
	if !slices.ContainsFunc(run, func(m reader.Message) bool {
		saved, _ := now.saved.Get(layout.Of(m.Topic()))
		return saved.Published == 0 && !foresees(saved, mark.ID(m.Position()))
	}) {
		return true
	}
	saved := make(signal, 1)
	select {
	case s.saveFirst <- saved:
		return saved.wait(s.live)
	case <-s.live.Done():
		return false
	}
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
	deleted := s.dropped(mark.Set(s.reader.Watermark()))
	err := s.saveFirmly(ctx)
	if now, _ := s.snapshot(); err == nil {
		s.deleted = placed(deleted.Names(), now.saved)
	}
	return err
}

// saveFirmly tries until a save succeeds, fails for good, or ctx ends.
func (s *session) saveFirmly(ctx context.Context) error {
	for backoff := retry.Work(); ; {
		if err := s.save(ctx); err == nil || retry.Permanent(err) || !backoff.Wait(ctx) {
			return err
		}
	}
}

// save stores the watermark where it has moved. It is taken before the flush,
// so it covers nothing that the flush does not.
func (s *session) save(ctx context.Context) error {
	s.unsaved.Store(0)
	now, _ := s.snapshot()
	watermark := mark.Set(s.reader.Watermark())
	moved := watermark.Merge(without(s.departures(), watermark.Names())).Filter(func(part mark.Progress) bool {
		saved, _ := now.saved.Get(part.Partition)
		return s.owns(part) && part != saved && part.Covers(saved)
	})
	if moved.Len() == 0 {
		if now.errs.save != nil { // a commit has saved it since
			s.update(func(now *state) { now.errs.save = nil })
		}
		return nil
	}
	err := s.flush(ctx)
	if err == nil {
		err = s.store(ctx, s.tokensOf(moved), moved)
	}
	if err == nil || !errors.Is(ctx.Err(), context.Canceled) { // else the last save is about to follow
		s.noteSave(moved, err)
	}
	if fenced := (*checkpoint.FencedError)(nil); errors.As(err, &fenced) && s.opts.Shared {
		// The partitions that are still ours need not repeat their work.
		if kept := moved.Filter(func(part mark.Progress) bool { return !slices.Contains(fenced.Partitions, part.Partition.String()) }); kept.Len() > 0 {
			s.noteSave(kept, s.store(ctx, s.tokensOf(kept), kept))
		}
	}
	return err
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

func (p *Projection) store(ctx context.Context, tokens checkpoint.Tokens, set mark.Set) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return while("saving the checkpoint", p.opts.Store.Save(ctx, p.opts.Name, tokens, position.Set(set)))
}

// tokensOf picks the tokens that a save of set needs, so that it contends with no other.
func (s *session) tokensOf(set mark.Set) checkpoint.Tokens {
	tokens := make(checkpoint.Tokens, set.Len())
	for part := range set.All() {
		claimed, _ := s.owned.Get(part.Partition)
		tokens[claimed.Partition.String()] = s.tokens[claimed.Partition.String()]
	}
	return tokens
}

func (s *session) noteSave(set mark.Set, err error) {
	if tell(s.opts.Hooks.Saved, err); err != nil {
		s.log.Warn("a save failed", "error", err)
	}
	s.update(func(now *state) {
		if now.errs.save = err; err == nil {
			now.saved, now.saves = advanced(now.saved, set), now.saves+1
		}
	})
	if s.hold != nil && err == nil {
		s.holdDue.send()
	}
}

// advanced is what a store makes of saved when it is given next.
func advanced(saved, next mark.Set) mark.Set {
	parts := slices.Collect(saved.All())
	for part := range next.All() {
		if old, _ := saved.Get(part.Partition); part.Covers(old) {
			parts = append(parts, part)
		}
	}
	return mark.NewSet(parts...)
}
