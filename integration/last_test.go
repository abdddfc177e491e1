package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

func TestLastCountsMessagesAcrossBatchesAndLedgers(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		s.Send(t, topic, testbroker.Messages{Count: 6})
		s.RollLedger(t, topic)
		s.Send(t, topic, testbroker.Messages{First: 6, Count: 10, Batch: 4})
		s.RollLedger(t, topic)
		s.RollLedger(t, topic)
		s.Send(t, topic, testbroker.Messages{First: 16, Count: 1})
		s.Send(t, topic, testbroker.Messages{First: 17, Count: 3, Batch: 3})
		s.RollLedger(t, topic) // the open ledger is empty

		r := openReplay(t, s, topic, reader.Options{From: seek.Last(1)})
		require.Equal(t, []int{19}, r.drain())
		for _, n := range []int{0, 2, 3, 4, 5, 7, 14, 15, 20, 21, 1 << 30} {
			r.seek(seek.Last(n))
			require.Equal(t, testbroker.Numbers(max(0, 20-n), 20), r.drain(), "the last %d", n)
		}
		require.Empty(t, r.gaps())
		require.ErrorIs(t, r.Seek(r.ctx, seek.Last(-1)), reader.ErrBadTarget)
	})
}

func TestLastAppliesToEachPartition(t *testing.T) {
	bothBatchings(t, 4, func(t *testing.T, s *scenario.Stage, batch int) {
		topic := s.PartitionedTopic(t, 3)
		s.Send(t, testbroker.Partition(topic, 1), testbroker.Messages{Count: 2, Batch: batch})
		s.Send(t, testbroker.Partition(topic, 2), testbroker.Messages{First: 10, Count: 10, Batch: batch})
		r := openReplay(t, s, topic, reader.Options{From: seek.Last(3)})
		assert.ElementsMatch(t, []int{0, 1, 17, 18, 19}, r.drain())
		s.Send(t, testbroker.Partition(topic, 0), testbroker.Messages{First: 20, Count: 5, Batch: batch})
		assert.Equal(t, testbroker.Numbers(20, 25), r.drain())
	})
}

func TestLastDoesNotScanTheTopic(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		const entries = 3000
		topic := s.Topic(t)
		s.Send(t, topic, testbroker.Messages{Count: entries - 3})
		s.RollLedger(t, topic)
		s.Send(t, topic, testbroker.Messages{First: entries - 3, Count: 3})

		fetched := countFrames(s, testbroker.CommandMessage)
		r := openReplay(t, s, topic, reader.Options{From: seek.Last(10), Until: seek.Latest()})
		require.Equal(t, testbroker.Numbers(entries-10, entries), r.toEnd())
		assert.Less(t, fetched.Load(), int64(entries/3))
	})
}

func TestLastTakesWhatIsLeftOfATrimmedTopic(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		old := s.Send(t, topic, testbroker.Messages{Count: 5})
		s.RollLedger(t, topic)
		s.Send(t, topic, testbroker.Messages{First: 5, Count: 5})
		s.Trim(t, topic, old[4])
		for _, n := range []int{5, 8} {
			r := openReplay(t, s, topic, reader.Options{From: seek.Last(n), Until: seek.Latest()})
			require.Equal(t, testbroker.Numbers(5, 10), r.toEnd())
			require.Empty(t, r.gaps(), "all of the last %d that there are", n)
		}
	})
}
