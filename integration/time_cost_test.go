package integration

import (
	"bytes"
	"io"
	"math"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/wire"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// These tests count what a read by time fetches, and its round trips.

// sizedEntries are numbered, and a tenth of a second apart.
func sizedEntries(start time.Time, count, size int) (entries []wire.Entry) {
	for n := range count {
		e := scribeEntry(start.Add(time.Duration(n)*100*time.Millisecond), n)
		e.Body = append(e.Body, bytes.Repeat([]byte(" "), size)...)
		e.UncompressedSize = uint32(len(e.Body))
		entries = append(entries, e)
	}
	return entries
}

// fetched notes which entries the broker has sent.
type fetched struct {
	mu      sync.Mutex
	entries []int64
}

func watchFetches(s *scenario.Stage) *fetched {
	f := &fetched{}
	s.Proxy.Filter(func(frame testbroker.Frame) bool {
		if m, ok := commandOf(frame).(*wire.Message); ok {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.entries = append(f.entries, m.ID.Entry)
		}
		return true
	})
	return f
}

// outside counts the fetches of entries before first, and from end on.
func (f *fetched) outside(first, end int64) (before, after int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, entry := range f.entries {
		if entry < first {
			before++
		} else if entry >= end {
			after++
		}
	}
	return before, after
}

func commandOf(frame testbroker.Frame) wire.Command {
	command, _ := wire.NewReader(bytes.NewReader(frame.Bytes)).Next()
	return command
}

func TestARangeOverOneProducerFetchesLittleBeyondItself(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		// A stock client's probes hold 16 messages, and its first queue 100, whatever they weigh.
		slack := map[reader.Path]int{reader.PathDirect: 8, reader.PathStock: 160}[s.Path]
		for _, c := range []struct{ count, size, sample, prefetch int }{
			{count: 6000, size: 100, sample: 1000, prefetch: 1300},
			{count: 700, size: 32 << 10, sample: 80, prefetch: 8},
			{count: 50, size: 1 << 20, sample: 8, prefetch: 1},
		} {
			topic, start, first := s.Topic(t), time.Now().Add(-time.Hour), c.count/2
			scribe(t, s, topic, sizedEntries(start, c.count, c.size)...)
			at := func(n int) seek.Target { return seek.Time(start.Add(time.Duration(n) * 100 * time.Millisecond)) }
			// A stretch is fetched again if a busy broker pauses in it, so the best of a few reads counts.
			before, after := math.MaxInt, math.MaxInt
			for try := 0; try < 4 && before > c.sample+slack; try++ {
				fetches := watchFetches(s)
				r := openReplay(t, s, topic, reader.Options{From: at(first), Until: at(first + 3), PrefetchBytes: 256 << 10})
				require.Equal(t, testbroker.Numbers(first, first+3), r.toEnd())
				require.NoError(t, r.Close())
				before, after = fetches.outside(int64(first), int64(first+3))
			}
			t.Logf("entries of %d bytes: %d fetched before the range, and %d after", c.size, before, after)
			require.LessOrEqual(t, before, c.sample+slack)
			require.LessOrEqual(t, after, c.sample+c.prefetch+slack)
		}
	})
}

func TestManyPartitionsShareTheLimitOnWhatATimeSeekFetches(t *testing.T) {
	t.Parallel()
	scenario.RunMemoryDirect(t, pulsartest.Options{}, func(t *testing.T, s *scenario.Stage) {
		const partitions, busy, size, prefetch = 256, 4, 16 << 10, 1 << 20
		topic, start := s.PartitionedTopic(t, partitions), time.Now().Add(-time.Hour)
		for i := range busy {
			scribe(t, s, testbroker.Partition(topic, i), sizedEntries(start, 400, size)...)
		}
		fetches, at := watchFetches(s), seek.Time(start.Add(20*time.Second))
		r := openReplay(t, s, topic, reader.Options{From: at, Until: at, PrefetchBytes: prefetch})
		_, err := r.Next(r.ctx)
		require.Equal(t, io.EOF, err)

		before, after := fetches.outside(200, 200)
		require.LessOrEqual(t, before*size, busy*(400<<10))
		require.LessOrEqual(t, after*size, busy*(256<<10)+prefetch)
	})
}

// A tripCounter finds the longest chain of requests in which each was sent after the answer to the one before.
// It may count too many, where a request comes late by chance, and never too few.
type tripCounter struct {
	mu       sync.Mutex
	answered int
	// These give a request's place in its chain, by the request's ID and by the consumer that was given permits.
	requests, permits map[uint64]int
}

func countTrips(s *scenario.Stage) *tripCounter {
	c := &tripCounter{requests: map[uint64]int{}, permits: map[uint64]int{}}
	s.Proxy.Filter(func(frame testbroker.Frame) bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		switch m := commandOf(frame).(type) {
		case *wire.Subscribe:
			c.requests[m.RequestID] = c.answered + 1
		case *wire.Seek:
			c.requests[m.RequestID] = c.answered + 1
		case *wire.GetLastID:
			c.requests[m.RequestID] = c.answered + 1
		case *wire.Flow:
			c.permits[m.ConsumerID] = c.answered + 1
		case *wire.Success:
			c.answered = max(c.answered, c.requests[m.RequestID])
		case *wire.GetLastIDResponse:
			c.answered = max(c.answered, c.requests[m.RequestID])
		case *wire.Message:
			c.answered = max(c.answered, c.permits[m.ConsumerID])
		}
		return true
	})
	return c
}

func (c *tripCounter) trips() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.answered
}

func TestATimeSeekTakesAtMostEightRoundTrips(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		for name, c := range map[string]struct{ earlierLedger, before, batch int }{
			"a young topic":           {before: 50},
			"deep in a ledger":        {before: 2500},
			"just after a new ledger": {earlierLedger: 1200, before: 20},
			"at a new ledger":         {earlierLedger: 1200, before: 3},
			"batches":                 {before: 30_000, batch: 100},
		} {
			topic := s.Topic(t)
			s.Send(t, topic, testbroker.Messages{Count: c.earlierLedger})
			s.RollLedger(t, topic)
			s.Send(t, topic, testbroker.Messages{Count: c.before, Batch: c.batch, Size: 100})
			at := testbroker.Instant()
			s.Send(t, topic, testbroker.Messages{First: 1e6, Count: 200, Batch: c.batch})

			// Delayed answers keep chains that run side by side in step. A new connection knows of the delay.
			fewest := math.MaxInt
			for delay := 20 * time.Millisecond; fewest > 8 && delay < time.Second; delay *= 2 {
				s.Proxy.DelayReplies(delay)
				s.Proxy.Drop()
				r := s.Open(t, reader.Options{Topics: []string{topic}, From: seek.Latest(), PollInterval: time.Hour})
				counter := countTrips(s)
				scenario.Seek(t, r, seek.Time(at))
				require.Equal(t, []int{1e6}, scenario.Take(t, r, 1))
				fewest = min(fewest, counter.trips())
				require.NoError(t, r.Close())
			}
			require.LessOrEqual(t, fewest, 8, name)
			require.GreaterOrEqual(t, fewest, 6, "the count has missed some")
		}
	})
}

func TestUnderATightDispatchLimitATimeSeekSettlesForAShortSample(t *testing.T) {
	scenario.RunReal(t, testbroker.Shared, func(t *testing.T, s *scenario.Stage) {
		namespace := s.Real.Namespace(t)
		s.Real.REST(t, http.MethodPost, "namespaces/"+namespace+"/dispatchRate",
			map[string]int{"dispatchThrottlingRateInMsg": 20, "dispatchThrottlingRateInByte": -1, "ratePeriodInSecond": 1}, nil)
		topic := s.Real.TopicIn(t, namespace, 0)
		s.Send(t, topic, testbroker.Messages{Count: 1200})
		between := testbroker.Instant()
		s.Send(t, topic, testbroker.Messages{First: 1200, Count: 3})

		r := s.Read(t, topic, seek.Latest())
		fetches := watchFetches(s)
		scenario.Seek(t, r, seek.Time(between))
		require.Equal(t, testbroker.Numbers(1200, 1203), scenario.Drain(t, r))
		before, _ := fetches.outside(1200, 1203)
		require.Less(t, before, 600)
	})
}
