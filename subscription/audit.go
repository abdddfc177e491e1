package subscription

import (
	"context"
	"fmt"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/durable"
	"github.com/pulsarseek/pulsarseek/internal/durable/entries"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/topics"
)

// This file tells whether it was consumers that moved a cursor past what a wait is for.

// countPatience is how long the broker may take to count an expiry, after it has moved the cursor.
const countPatience = 2 * time.Second

// An audit is what a wait remembers of one partition from its last look.
type audit struct {
	looked  bool
	expired int64
	note    durable.Note
	// uncountedAt is when the cursor was first seen moved by an expiry that had no count.
	uncountedAt time.Time
}

// processed reports whether the wait is over for a partition whose cursor has passed, or has not.
func (s *Subscription) processed(ctx context.Context, w *wait, l look, passed bool) (bool, error) {
	last, stats := w.audit, l.stats
	w.audit.looked, w.audit.expired, w.audit.note = true, stats.Expired, stats.Note
	if stats.Note.Pending() && stats.Note != last.note {
		return false, nil // the cursor may have been read before the seek that left this note
	}
	if w.audit.awaitsCount(stats) {
		return false, nil
	}

	note := stats.Note.Seen(l.Cursor, stats.Expired)
	if err := s.admin.SetNote(ctx, w.partition, s.opts.Name, stats, note); err != nil {
		return false, err
	}
	w.audit.note = note
	want := entries.Of(w.want)
	if w.want.IsZero() && w.toHead {
		want = l.MarkDelete // the log is empty, and what it held may have been expired
	}
	inReplay := note.Pending() && !want.Before(note.Replay.From)
	if inReplay && (note.Doubt == durable.WasExpired || passed && note.Doubt != "") {
		return false, unprocessed(doubts[note.Doubt], "seek again once that is mended")
	}

	expiredSinceLook := last.looked && stats.Expired != 0 && stats.Expired != last.expired
	expiredBefore := passed && note.Fresh(stats.Expired) && !stats.Times.AdvancedByConsumer()
	// An expiry takes the entries just before where it leaves the cursor.
	reachesWanted := want != entries.Start && l.Stored.Count(want.Plus(1), l.MarkDelete) < max(stats.Expired, 1)
	if reachesWanted && (expiredSinceLook || expiredBefore) {
		cause := fmt.Sprintf("the broker has expired unacknowledged messages (entries since it loaded the topic: %d)", stats.Expired)
		return false, unprocessed(cause, "raise the TTL and seek back to replay them")
	}
	return passed, nil
}

// awaitsCount reports whether an expiry seems to have moved the cursor, and may yet be counted.
func (a *audit) awaitsCount(stats durable.Stats) bool {
	if !stats.Times.AdvancedWithExpiry() || stats.Note.Fresh(stats.Expired) {
		return false
	}
	if a.uncountedAt.IsZero() {
		a.uncountedAt = time.Now()
	}
	return time.Since(a.uncountedAt) < countPatience
}

var doubts = map[durable.Doubt]string{
	durable.WasExpired:   "the broker has expired messages since the seek",
	durable.MayBeEvicted: "the replay was forced past a backlog quota, and the broker does not say what it evicts",
	durable.MayBeDropped: "the replay was forced on a connected Exclusive or Failover consumer, and no part of it was seen " +
		"to be acknowledged before the cursor passed it all, as happens when such a consumer undoes a seek",
}

func unprocessed(cause, remedy string) error {
	return fmt.Errorf("%w: %s; %s, or accept the loss with SkipLost (--skip-lost)", ErrUnprocessed, cause, remedy)
}

// SkipLost accepts all that a wait would now report as ErrUnprocessed, so that later waits,
// in any process, go by the cursor again. It moves nothing.
func (s *Subscription) SkipLost(ctx context.Context) error {
	return s.call(ctx, func(ctx context.Context) error {
		names, err := s.list(ctx, topics.OpenPatience(ctx))
		if err != nil {
			return err
		}
		return topics.Each(ctx, names, func(ctx context.Context, _ int, partition layout.Name) error {
			stats, err := s.stats(ctx, partition)
			if err != nil {
				return topics.Named(partition, err)
			}
			return topics.Named(partition, retry.For(ctx, topics.OpenPatience(ctx), func() error {
				return s.admin.SetNote(ctx, partition, s.opts.Name, stats, durable.Note{Expired: stats.Expired})
			}))
		})
	})
}
