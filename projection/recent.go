package projection

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/projection/internal/caughtup"
	"github.com/pulsarseek/pulsarseek/reader"
)

// A reader that keeps up goes on when a topic is deleted under it. But a Shared view's topic may go just as
// it changes hands, and the reader that gets it then cannot know. So the view goes by its own heads.

// keepingUp is how lately a view must have processed a partition's head to have been keeping up with it.
// It is well below the minute for which a topic must be idle before a broker deletes it as inactive.
const keepingUp = 20 * time.Second

// recentHeads are what a Shared view with a pattern remembers of the last moments.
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
	if without(before.Set, now.Set).Len() > 0 {
		heads = append(heads, before)
	}
	s.recent.earlier = slices.DeleteFunc(heads, func(head caughtup.Head) bool { return time.Since(head.Asked) > keepingUp })
}

// wentUnseen reports whether err is only the end of a pattern's topic with which the view was
// keeping up, and which was gone by the time that this session's reader got it.
func (s *session) wentUnseen(err error) bool {
	var gap *reader.LostError
	if !errors.As(err, &gap) || gap.Lost || !gap.Deleted {
		return false
	}
	partition := layout.Of(gap.Partition)
	wantsError := s.opts.Reader.StrictGaps || s.opts.Reader.View.Disposable
	if !s.opts.Shared || wantsError || !s.optional(partition) {
		return false
	}
	now, _ := s.snapshot()
	var seen time.Time
	for _, head := range append(slices.Clone(now.recent.earlier), now.fresh.Processed) {
		if has(head.Set, partition) {
			seen = head.Asked
		}
	}
	keptUp := time.Since(seen) <= keepingUp && seen.After(now.recent.setback)
	return keptUp && seen.Before(s.roster.get(partition).since)
}
