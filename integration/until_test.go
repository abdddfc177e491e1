package integration

import (
	"context"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

func TestEveryKindOfTargetSplitsATopicInTwo(t *testing.T) {
	bothBatchings(t, 5, func(t *testing.T, s *scenario.Stage, batch int) {
		topic := s.Topic(t)
		ids := s.Send(t, topic, testbroker.Messages{Count: 10, Batch: batch})
		s.RollLedger(t, topic)
		between := testbroker.Instant()
		ids = append(ids, s.Send(t, topic, testbroker.Messages{First: 10, Count: 10, Batch: batch})...)
		through12, err := position.SetOf(topic, ids[12])
		require.NoError(t, err)

		for _, c := range []struct {
			target seek.Target
			before int
		}{
			{seek.Earliest(), 0}, {seek.Latest(), 20}, {seek.Time(between), 10}, {seek.Last(3), 17}, {seek.Resume(through12), 13},
			{seek.At(position.Of(ids[0])), 0}, {seek.At(position.Of(ids[7])), 7}, {seek.At(position.Of(ids[10])), 10},
			{seek.After(position.Of(ids[7])), 8}, {seek.After(position.Of(ids[9])), 10}, {seek.After(position.Of(ids[19])), 20},
		} {
			first := openReplay(t, s, topic, reader.Options{Until: c.target})
			require.Equal(t, testbroker.Numbers(0, c.before), first.toEnd(), "until %v", c.target)
			for _, from := range []seek.Target{c.target, first.checkpoint()} {
				rest := openReplay(t, s, topic, reader.Options{From: from, Until: seek.Latest()})
				require.Equal(t, testbroker.Numbers(c.before, 20), rest.toEnd(), "from %v", from)
				require.Empty(t, rest.gaps(), "from %v", from)
				require.NoError(t, rest.Close())
			}
			require.Empty(t, first.gaps())
		}
	})
}

func TestASeekRevivesAReaderAtItsBoundAndLeavesTheBound(t *testing.T) {
	bothBatchings(t, 4, func(t *testing.T, s *scenario.Stage, batch int) {
		topic := s.Topic(t)
		ids := s.Send(t, topic, testbroker.Messages{Count: 10, Batch: batch})
		r := openReplay(t, s, topic, reader.Options{Until: seek.Latest()})
		later := s.Send(t, topic, testbroker.Messages{First: 10, Count: 5, Batch: batch})
		require.Equal(t, testbroker.Numbers(0, 10), r.toEnd())
		require.Empty(t, r.toEnd())

		r.seek(seek.At(position.Of(ids[6])))
		require.True(t, r.hasNext())
		require.Equal(t, testbroker.Numbers(6, 10), r.toEnd())
		r.seek(seek.At(position.Of(later[2])))
		require.Empty(t, r.toEnd(), "from beyond the bound")
		r.seek(seek.Earliest())
		require.Equal(t, testbroker.Numbers(0, 10), r.toEnd())

		beyond, err := position.SetOf(topic, later[0])
		require.NoError(t, err)
		require.ErrorIs(t, r.WaitFor(r.ctx, beyond), reader.ErrBadTarget)
	})
}

func TestABoundedReadOfAnEmptyTopicEnds(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.PartitionedTopic(t, 2)
		var readers []*replay
		for _, until := range []seek.Target{seek.Earliest(), seek.Latest(), seek.Last(1), seek.Time(time.Now().Add(-time.Hour))} {
			r := openReplay(t, s, topic, reader.Options{Until: until})
			require.Empty(t, r.toEnd(), "until %v", until)
			r.waitFor(r.head())
			readers = append(readers, r)
		}
		s.Send(t, topic, testbroker.Messages{Count: 2})
		for _, r := range readers {
			r.seek(seek.Earliest())
			require.Empty(t, r.toEnd())
		}
	})
}

func TestUntilLatestEndsAtTheHeadAsOfOpenOnEmptyIdleAndBusyPartitions(t *testing.T) {
	bothBatchings(t, 5, func(t *testing.T, s *scenario.Stage, batch int) {
		topic := s.PartitionedTopic(t, 3)
		idle, busy := testbroker.Partition(topic, 1), testbroker.Partition(topic, 2)
		s.Send(t, idle, testbroker.Messages{Count: 10, Batch: batch})
		s.Send(t, busy, testbroker.Messages{First: 10, Count: 10, Batch: batch})
		r := openReplay(t, s, topic, reader.Options{Until: seek.Latest(), PollInterval: 50 * time.Millisecond})

		s.GrowTopic(t, topic, 4)
		s.Send(t, topic, testbroker.Messages{First: 100, Count: 4})
		producer, err := s.Broker.Client(t).CreateProducer(pulsar.ProducerOptions{Topic: busy})
		require.NoError(t, err)
		ctx, stop := context.WithCancel(t.Context())
		var sending sync.WaitGroup
		sending.Go(func() {
			for ctx.Err() == nil {
				_, _ = producer.Send(ctx, &pulsar.ProducerMessage{Payload: []byte("999")})
			}
		})
		defer sending.Wait()
		defer stop()

		assert.ElementsMatch(t, testbroker.Numbers(0, 20), r.toEnd())
		r.seek(seek.Earliest())
		s.Proxy.Drop()
		assert.ElementsMatch(t, testbroker.Numbers(0, 20), r.toEnd())
	})
}

func TestAFutureUntilEndsOnceItHasPassed(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.PartitionedTopic(t, 3) // the last stays empty
		until := time.Now().Add(3 * time.Second).Truncate(time.Millisecond)
		scribe(t, s, testbroker.Partition(topic, 0), scribeEntry(until.Add(-time.Hour), 0))
		scribe(t, s, testbroker.Partition(topic, 1), scribeEntry(until.Add(-time.Millisecond), 1), scribeEntry(until, 2))
		r := openReplay(t, s, topic, reader.Options{Until: seek.Time(until), PollInterval: time.Hour})
		assert.ElementsMatch(t, []int{0, 1}, r.toEnd())
		assert.False(t, time.Now().Before(until), "it ended while more could still come")
	})
}

func TestAReaderFollowsUntilItsFutureBound(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic, until := s.PartitionedTopic(t, 1), time.Now().Add(time.Hour)
		r := openReplay(t, s, topic, reader.Options{Until: seek.Time(until)})
		require.False(t, r.hasNext())
		s.GrowTopic(t, topic, 2)
		s.Send(t, topic, testbroker.Messages{Count: 2})
		require.ElementsMatch(t, []int{0, 1}, r.drain())

		short, cancel := context.WithTimeout(r.ctx, 50*time.Millisecond)
		defer cancel()
		_, err := r.Next(short)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotErrorIs(t, err, io.EOF)
	})
}
