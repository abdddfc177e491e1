package projection

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
)

// count notes finished messages, and asks for a save when SaveEvery is crossed.
func (s *session) count(messages int) {
	every := int64(s.opts.SaveEvery)
	if n := s.unsaved.Add(int64(messages)); n >= every && n-int64(messages) < every {
		s.saveNow.ring()
	}
}

// keepSaving saves by interval and on request, until ctx ends.
func (s *session) keepSaving(ctx context.Context) {
	for failures := 0; ; {
		if failures == 0 {
			select {
			case <-time.After(s.opts.SaveInterval):
			case <-s.saveNow:
			case <-ctx.Done():
				return
			}
		} else if !sleep(ctx, pauseAfter(failures)) {
			return
		}
		switch err := s.save(ctx); {
		case err == nil:
			failures = 0
		case permanent(err):
			s.end(s.p.classify(err))
			return
		default:
			failures++
		}
	}
}

// saveLast is the save at a stop, tried for up to StopTimeout.
func (s *session) saveLast(ctx context.Context) error {
	ctx, cancel := s.p.afterStop(ctx)
	defer cancel()
	for failures := 1; ; failures++ {
		if err := s.save(ctx); err == nil || permanent(err) || !sleep(ctx, pauseAfter(failures)) {
			return err
		}
	}
}

// save stores the watermark where it has moved. It is taken before the flush,
// so it covers nothing that the flush does not.
func (s *session) save(ctx context.Context) error {
	s.unsaved.Store(0)
	now, _ := s.p.snapshot()
	moved := subset(mark.Set(s.reader.Watermark()), func(part mark.Progress) bool {
		saved, _ := now.saved.Get(part.Partition)
		return s.owns(part.Partition) && part != saved && part.Covers(saved)
	})
	if moved.Len() == 0 {
		if now.saveErr != nil { // a commit has saved it since
			s.p.update(func() { s.p.saveErr = nil })
		}
		return nil
	}
	err := s.flush(ctx)
	if err == nil {
		err = s.store(ctx, moved)
	}
	if err == nil || !errors.Is(ctx.Err(), context.Canceled) { // else the last save is about to follow
		s.noteSave(moved, err)
	}
	if fenced := (*checkpoint.FencedError)(nil); errors.As(err, &fenced) && s.opts.Shared {
		// The partitions that are still ours need not repeat their work.
		kept := subset(moved, func(part mark.Progress) bool { return !slices.Contains(fenced.Partitions, part.Partition) })
		if kept.Len() > 0 {
			s.noteSave(kept, s.store(ctx, kept))
		}
	}
	return err
}

func (s *session) flush(ctx context.Context) (err error) {
	if s.opts.Flush == nil {
		return nil
	}
	s.gate.Lock()
	defer s.gate.Unlock()
	defer catch(&err)
	if err := s.opts.Flush(ctx); err != nil {
		return fmt.Errorf("flushing: %w", err)
	}
	return nil
}

func (s *session) store(ctx context.Context, set mark.Set) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := s.opts.Store.Save(ctx, s.opts.Name, s.tokensOf(set), position.Set(set)); err != nil {
		return fmt.Errorf("saving the checkpoint: %w", err)
	}
	return nil
}

// tokensOf picks the tokens that a save of set needs, so that it contends with no other.
func (s *session) tokensOf(set mark.Set) checkpoint.Tokens {
	tokens := make(checkpoint.Tokens, set.Len())
	for part := range set.All() {
		partition := s.partitions[s.index[mark.Key(part.Partition)]]
		tokens[partition] = s.tokens[partition]
	}
	return tokens
}

func (s *session) noteSave(set mark.Set, err error) {
	if s.opts.Hooks.Saved != nil {
		s.opts.Hooks.Saved(err)
	}
	if err != nil {
		s.p.log.Warn("a save failed", "error", err)
	}
	s.p.update(func() {
		if s.p.saveErr = err; err == nil {
			s.p.saved, s.p.saves = advanced(s.p.saved, set), s.p.saves+1
		}
	})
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
