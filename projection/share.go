package projection

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection/internal/assign"
)

// A share is the partitions that a session of a Shared view has taken from the broker. It grows while
// the session runs. To lose a partition to another process ends the session.
type share struct {
	*shared
	session *session
	// turn stays empty unless the session has a lease.
	turn *assign.Turn
	// removed asks for another look at the terms. A partition that has ended may be back, under a term that still runs.
	removed signal

	mu sync.Mutex
	// taken are by Key.
	taken map[layout.Name]*takenPartition
}

// A takenPartition is on its way to the reader, or is being read.
type takenPartition struct {
	term *assign.Term
	// unwatch stops the wait for the end of the term.
	unwatch func() bool
	// ready says that it is claimed and held, that no earlier owner can still write, and that the reader does not have it yet.
	ready bool
	// claimed is the whole checkpoint as of the claim, while it is ready.
	claimed mark.Set
}

func (sh *shared) newShare(s *session) *share {
	return &share{
		shared: sh, session: s, taken: map[layout.Name]*takenPartition{}, removed: make(signal, 1),
		turn: assign.NewTurn(sh.cursors(), topics.TurnName(sh.opts.Name)),
	}
}

// follow takes each partition that the broker gives to this process, until the session stops.
func (sh *share) follow() {
	s := sh.session
	for {
		terms, changed, err := sh.member.Share(s.live)
		if err == nil {
			err = sh.take(s.live, sh.enter(terms))
		}
		if err != nil && s.live.Err() == nil {
			s.end(s.classify(err))
		}
		select {
		case <-changed:
		case <-sh.removed:
		case <-s.live.Done():
			return
		}
	}
}

// enter notes the terms that are new, and returns their partitions.
func (sh *share) enter(terms []*assign.Term) (gained []layout.Name) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	for _, term := range terms {
		known := sh.taken[term.Partition.Key()]
		if known == nil {
			unwatch := context.AfterFunc(term.Life, func() { sh.lose(term) })
			sh.taken[term.Partition.Key()] = &takenPartition{term: term, unwatch: unwatch}
			gained = append(gained, term.Partition)
		} else if known.term != term { // it may have been another's in between
			sh.session.end(setback{errReassigned})
		}
	}
	return gained
}

// take readies partitions for the reader, and has the reader offer them.
func (sh *share) take(ctx context.Context, partitions []layout.Name) error {
	if len(partitions) == 0 || ctx.Err() != nil {
		return nil
	}
	s := sh.session
	sh.log.Info("taking a share", "partitions", partitions)
	saved, err := sh.claimInTurn(ctx, partitions)
	if err != nil {
		return err
	}
	if err := s.startHold(ctx, partitions, saved); err != nil {
		return err
	}
	if !retry.Sleep(ctx, time.Until(sh.leaseBegins)) {
		return ctx.Err()
	}
	if err := s.lease.extendToNewClaims(ctx); err != nil {
		return err
	}
	sh.makeReady(partitions, saved)
	sh.askForOffer(ctx)
	return nil
}

// askForOffer has the reader list its partitions now. The heads do not matter, so a silent broker is not waited for.
func (sh *share) askForOffer(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, pollInterval)
	defer cancel()
	_, _ = sh.session.reader.Head(ctx)
}

// claimInTurn claims partitions once their last owners have finished, and returns the checkpoint.
func (sh *share) claimInTurn(ctx context.Context, partitions []layout.Name) (mark.Set, error) {
	if !sh.opts.needsLease() {
		return sh.claim.add(ctx, partitions, position.Set{})
	}
	const stepsOfAStop = 3
	if err := sh.turn.Take(ctx, partitions, stepsOfAStop*sh.opts.StopTimeout); err != nil {
		return mark.Set{}, err
	}
	takesOver, err := sh.claim.contested(ctx, partitions)
	if err != nil {
		return mark.Set{}, err
	}
	saved, err := sh.claim.add(ctx, partitions, position.Set{})
	if takesOver {
		sh.leaseBegins = time.Now().Add(leaseTime)
	}
	return saved, err
}

func (sh *share) makeReady(partitions []layout.Name, claimed mark.Set) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	for _, partition := range partitions {
		taken := sh.taken[partition.Key()]
		if taken == nil {
			// It has ended while it was being claimed, and that claim is of no use.
			sh.session.end(setback{errReassigned})
			return
		}
		taken.ready, taken.claimed = true, claimed
	}
}

// takeReady hands over those of the listed partitions that are ready, with the checkpoint's places for them.
func (sh *share) takeReady(listed []layout.Name) (ready []layout.Name, saved mark.Set) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	var places []mark.Progress
	for _, partition := range listed {
		taken := sh.taken[partition.Key()]
		if taken == nil || !taken.ready {
			continue
		}
		ready = append(ready, partition)
		place, isSaved := taken.claimed.Get(partition)
		if isSaved {
			places = append(places, place)
		}
		taken.ready, taken.claimed = false, mark.Set{}
	}
	return ready, mark.NewSet(places...)
}

func (sh *share) has(partition layout.Name) bool {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	return sh.taken[partition.Key()] != nil
}

// lose is for a term that has ended. No other process can get a partition that was deleted, so its end is left to the reader.
func (sh *share) lose(term *assign.Term) {
	s := sh.session
	if term.WasDropped() && sh.isDeleted(s.live, term.Partition) {
		return
	}
	s.end(setback{errReassigned})
}

// isDeleted waits while the topic has no broker, as no other process can get it then either.
func (sh *share) isDeleted(ctx context.Context, partition layout.Name) bool {
	ctx, cancel := context.WithTimeout(ctx, leaseTime)
	defer cancel()
	for {
		_, err := sh.directory.Head(ctx, partition)
		if !source.IsBetweenOwners(err) || !retry.Sleep(ctx, pollInterval) {
			return errors.Is(err, source.ErrNotFound)
		}
	}
}

// remove is for a partition that has ended.
func (sh *share) remove(partition layout.Name) {
	sh.turn.Remove(partition)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	taken := sh.taken[partition.Key()]
	if taken != nil {
		taken.unwatch()
		delete(sh.taken, partition.Key())
		sh.removed.send()
	}
}

// close is for a session that has stopped. The next one may get other partitions.
func (sh *share) close() {
	sh.claim.tracker.Release(sh.claim.tracker.Owned()...)
	sh.turn.End()
	sh.mu.Lock()
	defer sh.mu.Unlock()
	for _, taken := range sh.taken {
		taken.unwatch()
	}
}
