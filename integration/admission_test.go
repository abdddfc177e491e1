package integration

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// A keeper stands in for a view. It admits what it has not been told to decline, and notes each offer and end.
type keeper struct {
	mu       sync.Mutex
	declined []string
	saved    position.Set
	failure  error
	offers   []reader.Offer
	ends     []reader.End
}

func (k *keeper) with(change func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	change()
}

func (k *keeper) admit(_ context.Context, offer reader.Offer) (reader.Admission, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.offers = append(k.offers, offer)
	taken := slices.DeleteFunc(slices.Concat(offer.Listed, offer.Gone), func(name string) bool { return slices.Contains(k.declined, name) })
	return reader.Admission{Partitions: taken, Saved: k.saved}, k.failure
}

func (k *keeper) onEnd(_ context.Context, ends []reader.End) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.failure == nil {
		k.ends = append(k.ends, ends...)
	}
	return k.failure
}

func (k *keeper) ended() (ends []reader.End) {
	k.with(func() { ends = slices.Clone(k.ends) })
	return ends
}

func (k *keeper) lastOffer() (offer reader.Offer) {
	k.with(func() { offer = k.offers[len(k.offers)-1] })
	return offer
}

// open gives opts the keeper's hooks. Only calls make it list.
func (k *keeper) open(t *testing.T, s *scenario.Stage, opts reader.Options) *replay {
	opts.PollInterval = time.Hour
	opts.View = reader.View{Admit: k.admit, OnEnd: k.onEnd}
	return openReplay(t, s, "", opts)
}

// topicWith creates a plain topic that has four messages from first on, and returns the Set that has read two.
func topicWith(t *testing.T, s *scenario.Stage, topic string, first int) position.Set {
	t.Helper()
	s.CreateTopic(t, topic, 0)
	s.Send(t, topic, testbroker.Messages{First: first, Count: 4})
	r := openReplay(t, s, topic, reader.Options{})
	r.take(2)
	require.NoError(t, r.Close())
	return throughJSON(t, r.Watermark())
}

func TestOnlyAdmittedPartitionsAreReadAndEachFromWhereItWasSaved(t *testing.T) {
	scenario.RunWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		a, b, c := prefix+"a", prefix+"b", prefix+"c"
		k := &keeper{saved: topicWith(t, s, a, 0).Merge(topicWith(t, s, b, 10)), declined: []string{b}}
		topicWith(t, s, c, 20)
		r := k.open(t, s, reader.Options{Topics: []string{a, b, c}, From: seek.Last(1)})
		assert.Equal(t, []string{a, b, c}, k.lastOffer().Listed)
		assert.ElementsMatch(t, []int{2, 3, 23}, r.drain())
		assert.Equal(t, []string{b}, k.lastOffer().Listed)
		requireOnly(t, r, a, c)
		assert.ErrorIs(t, r.WaitFor(r.ctx, k.saved), reader.ErrBadTarget, "it does not read b")

		k.with(func() { k.declined = nil })
		assert.Equal(t, []int{12, 13}, r.drain())
		assert.Empty(t, r.gaps())
	})
}

func TestTheOtherPartitionsReadOnWhileANewOneIsAdmitted(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		old, young := prefix+"old", prefix+"young"
		s.CreateTopic(t, old, 0)
		offered, release := make(chan struct{}), make(chan struct{})
		admit := func(ctx context.Context, offer reader.Offer) (reader.Admission, error) {
			if slices.Contains(offer.Listed, young) {
				close(offered)
				select {
				case <-release:
				case <-ctx.Done():
				}
			}
			return reader.Admission{Partitions: offer.Listed}, nil
		}
		r := openReplay(t, s, "", reader.Options{Pattern: prefix + ".*", PollInterval: time.Hour, View: reader.View{Admit: admit}})
		topicWith(t, s, young, 10)
		var head position.Set
		asking := inBackground(func() (err error) {
			head, err = r.Head(r.ctx)
			return err
		})
		awaitResult(t, offered)
		s.Send(t, old, testbroker.Messages{Count: 2})
		assert.Equal(t, []int{0, 1}, r.take(2))
		requireOnly(t, r, old)
		requireStillWaiting(t, asking)

		close(release)
		require.NoError(t, awaitResult(t, asking))
		assert.Equal(t, 2, head.Len())
		assert.Equal(t, testbroker.Numbers(10, 14), r.drain())
	})
}

func TestAFailedAdmissionFailsOpenAndIsTriedAgainLater(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		down := errors.New("the store is down")
		k := &keeper{failure: down}
		r := k.open(t, s, reader.Options{Pattern: prefix + ".*"})
		topicWith(t, s, prefix+"a", 0)
		_, err := reader.Open(r.ctx, s.Client, reader.Options{Pattern: prefix + ".*", View: reader.View{Admit: k.admit}})
		require.ErrorIs(t, err, down)

		asking := inBackground(func() error {
			_, err := r.Head(r.ctx)
			return err
		})
		viewtest.Await(t, "Status shows the failure", func() bool { return errors.Is(r.Status().Err, down) })
		k.with(func() { k.failure = nil })
		require.NoError(t, awaitResult(t, asking))
		assert.Equal(t, testbroker.Numbers(0, 4), r.drain())
	})
}

func TestASavedPartitionThatIsGoneEndsOnceItsLossIsSkipped(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		named bool
		until seek.Target
	}{"matched": {}, "named": {named: true}, "in a bounded read": {until: seek.Latest()}} {
		t.Run(name, func(t *testing.T) {
			scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
				topic := prefix + "orders"
				k := &keeper{saved: topicWith(t, s, topic, 0)}
				head := openReplay(t, s, topic, reader.Options{})
				all := head.head()
				require.NoError(t, head.Close())
				deleteUnseen(t, s, topic)
				opts := reader.Options{Pattern: prefix + ".*", From: seek.Resume(k.saved), Until: c.until}
				if c.named {
					opts.Topics, opts.Pattern = []string{topic}, ""
				}
				r := k.open(t, s, opts)
				assert.Equal(t, []string{topic}, k.lastOffer().Gone)

				_, err := r.Next(r.ctx)
				var lost *reader.LostError
				require.ErrorAs(t, err, &lost)
				assert.True(t, lost.Lost && lost.Deleted, "%v", lost)
				r.head()
				require.Empty(t, k.ended(), "the loss has not been skipped")
				require.NoError(t, r.Skip(err))
				requireOnly(t, r, topic)

				if c.until.IsZero() {
					require.False(t, r.hasNext())
				} else {
					require.Empty(t, r.toEnd())
				}
				ends := k.ended()
				require.Len(t, ends, 1)
				assert.Equal(t, topic, ends[0].Partition)
				assert.Equal(t, c.named, ends[0].MayReturn)
				requireSameSet(t, all, ends[0].Reached)
				requireOnly(t, r)
			})
		})
	}
}

func TestSurplusPartitionsEndForGood(t *testing.T) {
	withEachReshaping(t, readFour, func(t *testing.T, s *scenario.Stage, topic string, saved position.Set) {
		k := &keeper{saved: saved}
		r := k.open(t, s, reader.Options{Topics: []string{topic}, From: seek.Resume(saved)})
		gone := k.lastOffer().Gone
		assert.ElementsMatch(t, testbroker.Numbers(100, 104), r.skippingLosses())
		ends := k.ended()
		require.Len(t, ends, max(saved.Len()-r.Position().Len(), 0))
		for _, end := range ends {
			assert.Contains(t, gone, end.Partition)
			assert.False(t, end.MayReturn, end.Partition)
		}
	})
}

func TestADeletedPartitionEndsOnceItIsDoneAndStaysInTheSetsUntilThatIsHeard(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		topic, k := prefix+"orders", &keeper{}
		s.CreateTopic(t, topic, 0)
		ids := s.Send(t, topic, testbroker.Messages{Count: 1})
		r := k.open(t, s, reader.Options{Pattern: prefix + ".*"})
		unfinished := scenario.Next(t, r.Reader)
		deleteUnseen(t, s, topic)
		awaitGap(t, r)
		require.Empty(t, r.skippingLosses())
		require.Empty(t, k.ended(), "a message is not done")

		down := errors.New("the store is down")
		k.with(func() { k.failure = down })
		r.Done(unfinished)
		asking := inBackground(func() error {
			_, err := r.HasNext(r.ctx)
			return err
		})
		viewtest.Await(t, "Status shows the failure", func() bool { return errors.Is(r.Status().Err, down) })
		requireOnly(t, r, topic)
		k.with(func() { k.failure = nil })
		require.NoError(t, awaitResult(t, asking))
		require.Len(t, k.ended(), 1)
		requireSameSet(t, setThrough(t, topic, ids...), k.ended()[0].Reached)
		requireOnly(t, r)
	})
}

func TestADeclinedPartitionThatIsDeletedIsOfferedAsGone(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		saved, unsaved := prefix+"saved", prefix+"unsaved"
		k := &keeper{saved: topicWith(t, s, saved, 0), declined: []string{saved, unsaved}}
		topicWith(t, s, unsaved, 10)
		r := k.open(t, s, reader.Options{Topics: []string{saved}, Pattern: prefix + ".*"})
		deleteUnseen(t, s, saved)
		deleteUnseen(t, s, unsaved)
		require.False(t, r.hasNext())
		assert.Equal(t, []string{saved, unsaved}, k.lastOffer().Gone)

		k.with(func() { k.declined = nil })
		assert.Empty(t, r.skippingLosses())
		requireAGapInEach(t, k.saved, r.gaps(), true)
		require.Len(t, k.ended(), 1)
		assert.Equal(t, saved, k.ended()[0].Partition)
	})
}

func TestAPartitionThatWasAdmittedAsGoneEndsBeforeItIsOfferedAgain(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		topic := prefix + "orders"
		k := &keeper{saved: topicWith(t, s, topic, 0)}
		deleteUnseen(t, s, topic)
		r := k.open(t, s, reader.Options{Pattern: prefix + ".*", From: seek.Resume(k.saved)})
		k.with(func() { k.saved = position.Set{} })
		topicWith(t, s, topic, 10)
		r.head()

		assert.Equal(t, testbroker.Numbers(10, 14), r.skippingLosses())
		assert.Len(t, k.ended(), 1)
		assert.Equal(t, []string{topic}, k.lastOffer().Listed)
	})
}

func TestAStatefulReadersHeadWaitsForAGapThatNoHeadShows(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		topic := prefix + "orders"
		topicWith(t, s, topic, 0)
		first := openReplay(t, s, topic, reader.Options{})
		require.Len(t, first.drain(), 4)
		from := first.checkpoint()
		deleteUnseen(t, s, topic)

		r := openReplay(t, s, topic, reader.Options{From: from, View: reader.View{Stateful: true}})
		asking := inBackground(func() error {
			_, err := r.Head(r.ctx)
			return err
		})
		requireStillWaiting(t, asking)
		require.Empty(t, r.skippingLosses())
		require.NoError(t, awaitResult(t, asking))
	})
}

func TestAdmitAndOnEndMayCallTheReader(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		topic, k := prefix+"orders", &keeper{}
		var opened atomic.Pointer[replay]
		reenter := scenario.Reentry(t, func() { partitionsIn(opened.Load()) })
		r := openReplay(t, s, "", reader.Options{Pattern: prefix + ".*", View: reader.View{
			Admit: func(ctx context.Context, offer reader.Offer) (reader.Admission, error) {
				reenter("Admit")
				return k.admit(ctx, offer)
			},
			OnEnd: func(ctx context.Context, ends []reader.End) error {
				reenter("OnEnd")
				return k.onEnd(ctx, ends)
			},
		}})
		opened.Store(r)
		topicWith(t, s, topic, 0)
		require.Len(t, r.drain(), 4)
		deleteUnseen(t, s, topic)
		awaitGap(t, r)
		require.Empty(t, r.skippingLosses())
		assert.Len(t, k.ended(), 1)
	})
}

func TestABatchStopsAtItsLimitOfBytes(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		s.Send(t, topic, testbroker.Messages{Count: 10, Batch: 10, Size: 100})
		r := openReplay(t, s, topic, reader.Options{})
		buf := make([]reader.Message, 10)
		for _, c := range []struct {
			maxBytes int64
			want     int
		}{{0, 1}, {200, 2}, {250, 3}, {10_000, 4}} {
			n, err := r.NextBatchUpTo(r.ctx, buf, c.maxBytes)
			require.NoError(t, err)
			assert.Equal(t, c.want, n, "up to %d bytes", c.maxBytes)
		}
	})
}
