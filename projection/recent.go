package projection

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/hidden"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/projection/internal/caughtup"
	"github.com/pulsarseek/pulsarseek/reader"
)

// A reader that keeps up goes on when a topic is deleted under it. A view may start a new session first,
// or read the topic in another process, and its new reader cannot know. So the view goes by its own heads.

// keepingUp is how lately a view must have processed a partition's head to have been keeping up with it.
// It is well below the minute for which a topic must be idle before a broker deletes it as inactive.
const keepingUp = 20 * time.Second

// recentHeads are what a view with a pattern remembers of the last moments.
type recentHeads struct {
	// earlier were processed just now, and each has a partition that the next one lacked.
	earlier []caughtup.Head
	// setback is when the view was last failing, as in an outage. No head from before that counts.
	setback time.Time
}

// noteRecent follows each change of the state. before is the head that was the last processed until then.
func (s *state) noteRecent(before caughtup.Head) {
	failing := cmp.Or(s.errs.run, s.errs.head)
	if failing != nil && !errors.Is(failing, reader.ErrNotFound) {
		s.recent.setback = time.Now()
	}
	now := s.fresh.Processed
	if now.Asked.Equal(before.Asked) {
		return
	}
	heads := slices.Clone(s.recent.earlier) // snapshots share the old slice
	if without(before.Set, now.Set.Names()).Len() > 0 {
		heads = append(heads, before)
	}
	s.recent.earlier = slices.DeleteFunc(heads, func(head caughtup.Head) bool { return time.Since(head.Asked) > keepingUp })
}

// wentUnseen reports whether err is only the end of a pattern's topic with which the view was keeping up,
// and which the reader that was opened at that time has never seen.
func (p *Projection) wentUnseen(err error, opened time.Time) bool {
	var gap *reader.LostError
	if !errors.As(err, &gap) || gap.Lost || !gap.Deleted {
		return false
	}
	opts := p.opts.Reader
	wantsError := opts.StrictGaps || hidden.In(&opts).Disposable
	if wantsError || !p.optional(layout.Of(gap.Partition)) {
		return false
	}
	now, _ := p.snapshot()
	var seen time.Time
	for _, head := range append(slices.Clone(now.recent.earlier), now.fresh.Processed) {
		if has(head.Set, layout.Of(gap.Partition)) {
			seen = head.Asked
		}
	}
	return time.Since(seen) <= keepingUp && seen.After(now.recent.setback) && seen.Before(opened)
}
