package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/reader"
)

// awaitLag waits until a measure of a partition's lag is known to be want.
func (r *replay) awaitLag(partition int, measure func(reader.Lag) (int64, bool), want int64) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(t *assert.CollectT) {
		lag := r.Status().Partitions[partition].Lag
		got, known := measure(lag)
		assert.True(t, known && got == want, "the lag is %v", lag)
	}, testbroker.Patience, 10*time.Millisecond)
}

func TestLagIsGivenForEachPartitionInTimeEntriesAndMessages(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic, at := s.PartitionedTopic(t, 2), scribeClock()
		scribe(t, s, testbroker.Partition(topic, 1), scribeEntry(at(0), 0), scribeEntry(at(1800), 1, 2, 3), scribeEntry(at(1801), 4))
		r := openReplay(t, s, topic, reader.Options{PollInterval: 200 * time.Millisecond})
		r.awaitLag(0, reader.Lag.Messages, 0)
		r.awaitLag(1, reader.Lag.Messages, 5)
		r.awaitLag(1, reader.Lag.Entries, 3)

		r.take(2)
		r.awaitLag(1, reader.Lag.Messages, 3)
		r.awaitLag(1, reader.Lag.Entries, 2)
		least := time.Since(at(1800))
		lag, known := r.Status().Partitions[1].Lag.Time()
		require.True(t, known)
		assert.True(t, least <= lag && lag <= time.Since(at(1800)), "%v is not the age of the next message", lag)

		r.drain()
		r.awaitLag(1, reader.Lag.Messages, 0)
		r.awaitLag(1, func(l reader.Lag) (int64, bool) { d, known := l.Time(); return int64(d), known }, 0)
		s.Send(t, testbroker.Partition(topic, 0), testbroker.Messages{Count: 2})
		r.awaitLag(0, reader.Lag.Messages, 2)
	})
}

func TestLagAcrossLedgersIsUnknownWithoutTheAdminAPI(t *testing.T) {
	withEachEvidence(t, func(t *testing.T, s *scenario.Stage, e evidence) {
		const entries, batch = 100, 100
		topic := s.Topic(t)
		s.Send(t, topic, testbroker.Messages{Count: entries * batch, Batch: batch})
		s.RollLedger(t, topic)
		s.Send(t, topic, testbroker.Messages{Count: 7})
		r := openReplay(t, s, topic, e.options(reader.Options{PrefetchBytes: 16 << 10, PollInterval: 200 * time.Millisecond}))
		r.take(batch)
		if e.admin != nil {
			r.awaitLag(0, reader.Lag.Entries, entries-1+7)
			return
		}
		lag := r.Status().Partitions[0].Lag
		_, known := lag.Entries()
		assert.False(t, known, "%v", lag)
		if messages, known := lag.Messages(); known {
			assert.EqualValues(t, (entries-1)*batch+7, messages)
		}
	})
}

func TestLagIsUnknownAndNeverZeroWhileTheBrokerIsAway(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		s.Send(t, topic, testbroker.Messages{Count: 1})
		r := openReplay(t, s, topic, reader.Options{PollInterval: 200 * time.Millisecond})
		r.drain()
		for _, outage := range [][2]func(){{s.Proxy.Down, s.Proxy.Up}, {s.Proxy.Stall, s.Proxy.Resume}} {
			r.awaitLag(0, reader.Lag.Messages, 0)
			outage[0]()
			require.Eventually(t, func() bool { return r.Status().Partitions[0].Lag.String() == "unknown" }, testbroker.Patience, 10*time.Millisecond)
			outage[1]()
		}
	})
}
