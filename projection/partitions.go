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

// This file is how a session gains and loses a partition while the others read on.
// The reader finds partitions and judges their ends. It calls admit and retire, one call at a time.

// admit answers the reader's offer. A partition is claimed and held before it is read.
func (s *session) admit(ctx context.Context, offer reader.Offer) (reader.Admission, error) {
	listed, gone := layout.OfAll(offer.Listed), layout.OfAll(offer.Gone)
	var saved mark.Set
	var err error
	if s.share != nil {
		listed, gone, saved, err = s.pickShared(ctx, listed, gone)
	} else {
		err = s.whileLive(ctx, func(ctx context.Context) (err error) {
			saved, err = s.claimAlone(ctx, listed)
			return err
		})
	}
	if err != nil {
		return reader.Admission{}, err
	}
	s.startReading(listed)
	for _, partition := range gone {
		if has(saved, partition) {
			s.roster.assign(judged, partition)
		}
	}
	return reader.Admission{Partitions: layout.Strings(slices.Concat(listed, gone)), Saved: position.Set(saved)}, nil
}

// claimAlone claims and holds partitions for a view that is not Shared. It returns the checkpoint.
func (s *session) claimAlone(ctx context.Context, partitions []layout.Name) (mark.Set, error) {
	if s.isNewView { // the claim follows once the reader has resolved From
		if err := s.holdFromStart(ctx, s.hold, partitions); err != nil {
			return mark.Set{}, err
		}
		s.unclaimed = append(s.unclaimed, partitions...)
		return mark.Target(s.opts.From).Spec().Set, nil
	}
	// A process that has been replaced must not take a new partition from its successor.
	if err := s.claim.confirm(ctx); err != nil {
		return mark.Set{}, err
	}
	saved, err := s.claim.add(ctx, partitions, position.Set{})
	if err != nil {
		return mark.Set{}, err
	}
	return saved, s.startHold(ctx, partitions, saved)
}

// pickShared returns those of the offered partitions that this process of a Shared view is to take, and where they stand.
func (s *session) pickShared(ctx context.Context, listed, gone []layout.Name) (ready, ours []layout.Name, saved mark.Set, err error) {
	for _, partition := range listed {
		if s.roster.get(partition).role == leftToOwner { // it is back
			s.roster.assign(unknown, partition)
		}
	}
	if len(gone) > 0 {
		err = s.whileLive(ctx, func(ctx context.Context) (err error) {
			ours, saved, err = s.pickGone(ctx, gone)
			return err
		})
		if err != nil {
			return nil, nil, mark.Set{}, err
		}
	}
	ready, claimed := s.share.takeReady(listed)
	return ready, ours, without(saved, placed(ready, claimed)).Merge(claimed), nil
}

// pickGone leaves a deleted partition to the process that had it, which knows best whether anything was lost.
// That one may have died, so it gets only as long as an owner that stands still does.
func (s *session) pickGone(ctx context.Context, gone []layout.Name) (ours []layout.Name, saved mark.Set, err error) {
	saved, err = s.claim.load(ctx)
	if err != nil && !errors.Is(err, checkpoint.ErrNotFound) {
		return nil, mark.Set{}, err
	}
	for _, partition := range gone {
		if !has(saved, partition) { // it has been retired, and the reader only has to forget it
			if err := s.forget(ctx, partition); err != nil {
				return nil, mark.Set{}, err
			}
			ours = append(ours, partition)
			continue
		}
		s.roster.assign(leftToOwner, partition)
		mayHaveOwner := s.hasBegun() && !s.share.has(partition)
		waited := time.Since(s.roster.get(partition).since)
		if !mayHaveOwner || waited > s.opts.stallPatience() {
			ours = append(ours, partition)
		}
	}
	return ours, saved, nil
}

func (s *session) startReading(partitions []layout.Name) {
	if len(partitions) == 0 {
		return
	}
	s.routes.Add(partitions...)
	s.roster.assign(read, partitions...)
	s.update(s.claim.publish) // which also wakes a wait that is for one of them
}

// retire is told of partitions that have ended, and whose messages are all done.
func (s *session) retire(ctx context.Context, ends []reader.End) error {
	select {
	case <-s.begun: // until then nothing saves, and a new view needs changing for its claim
	case <-ctx.Done():
		return ctx.Err()
	}
	retired := make([]checkpoint.End, len(ends))
	for i, end := range ends {
		retired[i] = checkpoint.End{Reached: end.Reached, MayReturn: end.MayReturn}
	}
	return s.whileLive(ctx, func(ctx context.Context) error {
		// Their last messages have to be flushed first.
		if err := s.saveAndWait(ctx); err != nil {
			return err
		}
		if err := s.claim.retire(ctx, retired); err != nil {
			return err
		}
		onEnd := s.opts.Reader.View.OnEnd
		if onEnd != nil {
			if err := onEnd(ctx, ends); err != nil {
				return err
			}
		}
		for _, end := range ends {
			s.log.Info("leaving a partition that was deleted", "partition", end.Partition)
			if err := s.forget(ctx, layout.Of(end.Partition)); err != nil {
				return err
			}
		}
		return nil
	})
}

// forget undoes all that the session has done to take a partition. If that comes back, it is a newcomer.
func (s *session) forget(ctx context.Context, partition layout.Name) error {
	if s.hold != nil {
		if err := s.hold.Remove(ctx, partition); err != nil {
			return err
		}
	}
	s.claim.tracker.Release(partition.String())
	s.routes.Remove(partition)
	s.roster.assign(unknown, partition)
	if s.share != nil {
		s.share.remove(partition)
	}
	s.update(s.claim.publish)
	return nil
}

// whileLive does work on one of the reader's goroutines, such that none outlasts the session.
// The reader tries again after an error, so one that no retry can mend ends the session here.
func (s *session) whileLive(readers context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(readers)
	defer cancel()
	defer context.AfterFunc(s.live, cancel)()
	var err error
	select {
	case s.changing <- struct{}{}:
		err = work(ctx)
		<-s.changing
	case <-ctx.Done():
		err = ctx.Err()
	}
	if retry.Permanent(err) && s.hasBegun() { // until then, the reader's Open fails with it
		s.end(s.classify(err))
	}
	if err != nil && s.live.Err() != nil {
		<-readers.Done() // the reader is about to be closed, and need not report a failure
	}
	return err
}
