package integration

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/wire"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

func TestTimeOrderReadsTopicsAndPartitionsAsOneLog(t *testing.T) {
	bothBatchings(t, 3, func(t *testing.T, s *scenario.Stage, batch int) {
		const entries = 600
		topic, other, at, size := s.PartitionedTopic(t, 4), s.Topic(t), scribeClock(), max(batch, 1)
		// Partition 2 falls idle after the first entry, and 3 stays empty.
		busy := []string{testbroker.Partition(topic, 0), testbroker.Partition(topic, 1), other}
		logs, partition := map[string][]wire.Entry{}, testbroker.Partition(topic, 2)
		random := rand.New(rand.NewPCG(1, 2))
		for i := range entries {
			logs[partition] = append(logs[partition], scribeEntry(at(i), testbroker.Numbers(i*size, (i+1)*size)...))
			partition = busy[random.IntN(len(busy))]
		}
		for partition, log := range logs {
			scribe(t, s, partition, log...)
		}

		// The prefetch is far smaller than the log, so the merge has to wait for fetches.
		opts := reader.Options{Topics: []string{topic, other}, TimeOrder: true, PrefetchBytes: 32 << 10, PollInterval: time.Hour}
		r := openReplay(t, s, "", opts)
		got := r.take(100)
		s.Proxy.Drop()
		got = append(got, r.take(entries*size-100)...)
		require.Equal(t, testbroker.Numbers(0, entries*size), got)
		require.False(t, r.hasNext())

		opts.From, opts.Until = seek.Time(at(200)), seek.Time(at(300))
		require.Equal(t, testbroker.Numbers(200*size, 300*size), openReplay(t, s, "", opts).toEnd())
	})
}

func TestTimeOrderFollowsABusyPartitionPastIdleAndEmptyOnes(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.PartitionedTopic(t, 3)
		s.Send(t, testbroker.Partition(topic, 0), testbroker.Messages{Count: 1})
		r := openReplay(t, s, topic, reader.Options{TimeOrder: true, PollInterval: time.Hour})
		require.Equal(t, []int{0}, r.take(1))
		for n := 1; n < 4; n++ {
			s.Send(t, testbroker.Partition(topic, 1), testbroker.Messages{First: n, Count: 1})
			require.Equal(t, []int{n}, r.take(1))
		}

		// What was stored while the reader was cut off is merged too.
		s.Proxy.Down()
		for n := 4; n < 10; n++ {
			testbroker.Instant()
			s.Send(t, testbroker.Partition(topic, 2-n%3), testbroker.Messages{First: n, Count: 1})
		}
		s.Proxy.Up()
		require.Equal(t, testbroker.Numbers(4, 10), r.drain())
	})
}

func TestTimeOrderIsNotStalledByATailThatNeverArrives(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic, at := s.PartitionedTopic(t, 2), scribeClock()
		scribe(t, s, testbroker.Partition(topic, 0), scribeEntry(at(0), 0), scribeChunks(at(1), 99)[0])
		scribe(t, s, testbroker.Partition(topic, 1), scribeEntry(at(2), 1), scribeEntry(at(3), 2))
		r := openReplay(t, s, topic, reader.Options{TimeOrder: true, PollInterval: time.Hour})
		require.Equal(t, []int{0, 1, 2}, r.take(3))
		require.False(t, r.hasNext())
	})
}
