package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

func TestAllEndsAtUntilWithoutAnErrorAndLosesNothingOnABreak(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		r := s.Open(t, reader.Options{Topics: []string{topic.name}, Until: seek.Latest()})
		var got []int
		for range 2 {
			for m, err := range r.All(testbroker.Context(t)) {
				require.NoError(t, err)
				if got = append(got, testbroker.Number(m)); len(got) == 3 {
					break
				}
			}
		}
		require.Equal(t, testbroker.Numbers(0, 10), got)
		_, err := r.Next(testbroker.Context(t))
		require.ErrorIs(t, err, io.EOF)
	}))
}

func TestAllYieldsAtMostOneError(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		var errs []error
		for _, err := range s.Read(t, s.Topic(t), seek.Earliest()).All(scenario.Briefly(t)) {
			errs = append(errs, err)
			require.Len(t, errs, 1)
		}
		require.ErrorIs(t, errors.Join(errs...), context.DeadlineExceeded)
	})
}

func TestNextNeedsNoBrokerOnceHasNextIsTrue(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		r := s.Read(t, newTimedTopic(t, s.Broker, batch).name, seek.Earliest())
		for n := range 3 {
			require.True(t, scenario.HasNext(t, r))
			s.Proxy.Down()
			time.Sleep(scenario.Moment) // The reader hears of it, and must keep what it promised.
			require.Equal(t, []int{n}, scenario.Take(t, r, 1))
			s.Proxy.Up()
		}
		require.Equal(t, testbroker.Numbers(3, 10), scenario.Drain(t, r))
	}))
}

func TestHasNextSeesEachSendThatReturnedBeforeIt(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.PartitionedTopic(t, 2)
		producer, err := s.Broker.Client(t).CreateProducer(pulsar.ProducerOptions{Topic: topic, DisableBatching: true})
		require.NoError(t, err)
		r := s.Read(t, topic, seek.Latest())
		// An answer that is already on its way must not be taken for a fresh one.
		s.Proxy.DelayReplies(5 * time.Millisecond)
		for n := range 30 {
			earlier := inBackground(func() error { _, err := r.Head(t.Context()); return err })
			_, err := producer.Send(testbroker.Context(t), &pulsar.ProducerMessage{Payload: []byte(strconv.Itoa(n))})
			require.NoError(t, err)
			require.Equal(t, []int{n}, scenario.Drain(t, r))
			require.NoError(t, awaitResult(t, earlier))
		}
	})
}

func TestResolveGivesTheSetFromWhichATargetReads(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		sets := map[int]position.Set{}
		for first, target := range map[int]seek.Target{
			0: seek.Earliest(), 2: seek.Time(topic.at2), 3: scenario.At(topic.ids[3]), 5: scenario.After(topic.ids[4]),
			6: scenario.At(topic.ids[6]), 7: seek.Last(3), 10: seek.Latest(), 12: seek.Time(time.Now().Add(time.Hour)),
		} {
			set, err := reader.Resolve(testbroker.Context(t), s.Client, []string{topic.name}, target)
			require.NoError(t, err, target)
			sets[first] = set
		}
		requireSameSet(t, setThrough(t, topic.name, topic.ids[9]), sets[10])

		s.Send(t, topic.name, testbroker.Messages{First: 10, Count: 2, Batch: batch})
		for first, set := range sets {
			require.Equal(t, testbroker.Numbers(first, 12), scenario.Drain(t, s.Read(t, topic.name, seek.Resume(set))), "from %s", set)
		}
	}))
}

func TestStatusShowsTheThreeMarkersAndWhatHoldsTheWatermark(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := s.Topic(t)
		ids := s.Send(t, topic, testbroker.Messages{Count: 10, Batch: batch, Key: func(n int) string { return fmt.Sprint("key", n) }})
		r := s.Open(t, reader.Options{Topics: []string{topic}, From: scenario.After(ids[1]), TrackDone: true})
		r.Done(scenario.Next(t, r))
		scenario.Take(t, r, 2)
		head, err := r.Head(testbroker.Context(t))
		require.NoError(t, err)
		requireSameSet(t, setThrough(t, topic, ids[9]), head)

		require.Len(t, r.Status().Partitions, 1)
		p := r.Status().Partitions[0]
		require.Equal(t, topic, p.Partition)
		require.Equal(t, s.Path, p.Path)
		require.Equal(t, 2, p.Unfinished)
		require.Equal(t, "key3", p.Oldest.Key)
		for n, marker := range map[int]position.Position{1: p.Start, 2: p.Watermark, 3: p.Oldest.Position, 4: p.LastDelivered, 9: p.Head} {
			assert.Zero(t, position.Of(ids[n]).Compare(marker), "want message %d at %s, got %s", n, ids[n], marker)
		}

		scenario.Seek(t, r, seek.Latest())
		p = r.Status().Partitions[0]
		assert.Zero(t, position.Of(ids[9]).Compare(p.Start))
		assert.True(t, p.LastDelivered.IsZero())
		assert.Zero(t, p.Unfinished)
		assert.Nil(t, p.Oldest)
	}))
}

func TestShortAndFullTopicNamesAgree(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := newTimedTopic(t, s.Broker, 0)
		short := path.Base(topic.name)
		r := s.Open(t, reader.Options{
			Topics: []string{short, "public/default/" + short, topic.name},
			From:   seek.Resume(setThrough(t, short, topic.ids[6])),
		})
		require.Equal(t, []int{7, 8, 9}, scenario.Drain(t, r))
		require.Equal(t, []string{topic.name}, slices.Collect(maps.Keys(maps.Collect(r.Position().All()))))
	})
}

func TestStockCallsAcceptOurMessageIDs(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := s.PartitionedTopic(t, 2)
		s.Send(t, topic, testbroker.Messages{Count: 20, Batch: batch})
		partition := testbroker.Partition(topic, 1)
		r := s.Read(t, partition, seek.Earliest())
		scenario.Take(t, r, 1)
		id := scenario.Next(t, r).ID()

		client := s.Broker.Client(t)
		stock, err := client.CreateReader(pulsar.ReaderOptions{Topic: partition, StartMessageID: id})
		require.NoError(t, err)
		defer stock.Close()
		require.Equal(t, []int{5}, takeFrom(t, stock, 1))

		consumer, err := client.Subscribe(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "acks", AckWithResponse: true})
		require.NoError(t, err)
		defer consumer.Close()
		require.NoError(t, consumer.AckID(id))
	}))
}

func TestOptionsThatCannotWorkAreRefusedWithoutTheBroker(t *testing.T) {
	scenario.RunMemory(t, pulsartest.Options{}, func(t *testing.T, s *scenario.Stage) {
		topics := []string{s.Topic(t)}
		for name, opts := range map[string]reader.Options{
			"no topic":          {},
			"empty name":        {Topics: []string{""}},
			"malformed name":    {Topics: []string{"persistent://only-a-tenant"}},
			"non-persistent":    {Topics: []string{"non-persistent://public/default/x"}},
			"malformed pattern": {Pattern: "("},
			"negative prefetch": {Topics: topics, PrefetchBytes: -1},
			"negative skew":     {Topics: topics, ClockSkew: -1},
			"negative interval": {Topics: topics, PollInterval: -1},
		} {
			_, err := reader.Open(testbroker.Context(t), s.Client, opts)
			assert.Error(t, err, name)
		}
		_, err := reader.Open(testbroker.Context(t), nil, reader.Options{Topics: topics})
		assert.Error(t, err)
		assert.Zero(t, s.Proxy.Connections())
	})
}

func TestPrefetchSmallerThanAMessageStillDeliversAll(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := s.PartitionedTopic(t, 3)
		s.Send(t, topic, testbroker.Messages{Count: 120, Batch: batch, Size: 2000})
		r := s.Open(t, reader.Options{Topics: []string{topic}, PrefetchBytes: 1})
		requireEachPartitionInOrder(t, 3, testbroker.Numbers(0, 120), scenario.Drain(t, r))
	}))
}
