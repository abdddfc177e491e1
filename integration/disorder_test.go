package integration

import (
	"bytes"
	"errors"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/wire"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// A datedTopic has the publish time of each numbered message, in log order.
type datedTopic struct {
	name    string
	numbers []int
	times   []time.Time
}

// write stores an entry for each time, and numbers them on from the last.
func (d *datedTopic) write(t *testing.T, s *scenario.Stage, times ...time.Time) {
	var entries []wire.Entry
	for _, at := range times {
		entries = append(entries, scribeEntry(at, len(d.numbers)))
		d.numbers, d.times = append(d.numbers, len(d.numbers)), append(d.times, at)
	}
	scribe(t, s, d.name, entries...)
}

func (d *datedTopic) between(from, until time.Time) (numbers []int) {
	for i, at := range d.times {
		if !at.Before(from) && at.Before(until) {
			numbers = append(numbers, d.numbers[i])
		}
	}
	return numbers
}

func (d *datedTopic) from(from time.Time) []int { return d.between(from, from.AddDate(1, 0, 0)) }

func (d *datedTopic) requireExact(t *testing.T, s *scenario.Stage, from, until time.Time) {
	t.Helper()
	r := openReplay(t, s, d.name, reader.Options{From: seek.Time(from), Until: seek.Time(until)})
	require.Equal(t, d.between(from, until), r.toEnd(), "from %v until %v", from, until)
	require.NoError(t, r.Close())
}

// twoClocks writes ten entries a second, in two ledgers. Every third is from a clock that is 20 seconds behind.
func twoClocks(t *testing.T, s *scenario.Stage, at func(int) time.Time, count int) *datedTopic {
	times := make([]time.Time, count)
	for i := range times {
		times[i] = at(0).Add(time.Duration(i) * 100 * time.Millisecond)
		if i%3 == 2 {
			times[i] = times[i].Add(-20 * time.Second)
		}
	}
	topic := &datedTopic{name: s.Topic(t)}
	topic.write(t, s, times[:count/2]...)
	s.RollLedger(t, topic.name)
	topic.write(t, s, times[count/2:]...)
	return topic
}

func TestATimeRangeIsExactOverTwoClocks(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		at := scribeClock()
		topic := twoClocks(t, s, at, 4000)
		for _, span := range [][2]int{{5, 10}, {170, 230}, {190, 191}, {205, 206}, {390, 500}} {
			topic.requireExact(t, s, at(span[0]), at(span[1]))
		}
	})
}

func TestEveryWayToStartAtATimeIsExactOverTwoClocks(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		at := scribeClock()
		topic := twoClocks(t, s, at, 600)
		r := openReplay(t, s, topic.name, reader.Options{From: seek.Latest()})
		compat, err := reader.Compat(s.Client, pulsar.ReaderOptions{Topic: topic.name, StartMessageID: pulsar.LatestMessageID()})
		require.NoError(t, err)
		defer compat.Close()

		for _, from := range []time.Time{at(12), at(33), at(50)} {
			r.seek(seek.Time(from))
			got := r.take(1)
			s.Proxy.Drop()
			require.Equal(t, topic.from(from), append(got, r.drain()...), "a seek, and a reconnect")

			set, err := reader.Resolve(r.ctx, s.Client, []string{topic.name}, seek.Time(from))
			require.NoError(t, err)
			resumed := openReplay(t, s, topic.name, reader.Options{From: seek.Resume(set)})
			got = resumed.take(5)
			resumed = openReplay(t, s, topic.name, reader.Options{From: resumed.checkpoint()})
			require.Equal(t, topic.from(from), append(got, resumed.drain()...), "Resolve, and a saved Set")

			require.NoError(t, compat.SeekByTime(from))
			for got = nil; compat.HasNext(); {
				m, err := compat.Next(r.ctx)
				require.NoError(t, err)
				got = append(got, testbroker.Number(m))
			}
			require.Equal(t, topic.from(from), got, "Compat")
		}
	})
}

func TestOneMessageDatedFarOffLeavesATimeRangeExact(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		at := scribeClock()
		for _, odd := range []struct{ place, days int }{{110, 1}, {110, -1}, {999, -1}} {
			times := make([]time.Time, 1000)
			for i := range times {
				times[i] = at(i)
			}
			times[odd.place] = times[odd.place].AddDate(0, 0, odd.days)
			topic := &datedTopic{name: s.Topic(t)}
			topic.write(t, s, times...)
			topic.requireExact(t, s, at(100), at(900))
		}
	})
}

// The broker's search ends at the last of the early messages, three ledgers after the one that it skips.
func TestAStartTimeIsFoundSeveralLedgersBeforeWhereTheBrokersSearchEnds(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic, at := s.Topic(t), scribeClock()
		chunks := scribeChunks(at(50), 1)
		kept := scribe(t, s, topic, scribeEntry(at(10), 0), chunks[0], scribeEntry(at(11), 100), chunks[1], chunks[2])
		for n := 20; n < 29; n += 3 {
			s.RollLedger(t, topic)
			scribe(t, s, topic, scribeEntry(at(n), 100), scribeEntry(at(n+1), 100), scribeEntry(at(n+2), 100))
		}
		scribe(t, s, topic, scribeEntry(at(60), 2))

		r := openReplay(t, s, topic, reader.Options{From: seek.Time(at(45))})
		place, _ := r.Position().Get(topic)
		require.Zero(t, place.Compare(position.Of(kept[0])), "it stands at %v", place)
		require.Equal(t, []int{1, 2}, r.drain())
	})
}

func TestATimeRangeOfACompactedTopicIsExactOverTwoClocks(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic, at := s.Topic(t), scribeClock()
		for _, seconds := range [][]int{{10, 50, 20}, {21, 22, 23}, {24, 60, 44}} {
			var entries []wire.Entry
			for _, second := range seconds {
				e := scribeEntry(at(second), second)
				e.Key = []byte(strconv.Itoa(second))
				entries = append(entries, e)
			}
			s.RollLedger(t, topic)
			scribe(t, s, topic, entries...)
		}
		s.Compact(t, topic)
		for from, want := range map[int][]int{23: {50, 23, 24, 44}, 45: {50}} {
			r := openReplay(t, s, topic, reader.Options{From: seek.Time(at(from)), Until: seek.Time(at(55)), ReadCompacted: true})
			require.Equal(t, want, r.toEnd())
		}
	})
}

// A batch is dated when it is begun, so single messages that are sent meanwhile are stored before it.
func TestShortRangesAreExactOverOneProducerThatSendsAndOneThatBatches(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic, ctx := &datedTopic{name: s.Topic(t)}, testbroker.Context(t)
		client := s.Broker.Client(t)
		single, err := client.CreateProducer(pulsar.ProducerOptions{Topic: topic.name})
		require.NoError(t, err)
		batching, err := client.CreateProducer(pulsar.ProducerOptions{Topic: topic.name, BatchingMaxPublishDelay: time.Hour})
		require.NoError(t, err)
		var sending sync.WaitGroup
		for n := 0; n < 200; n += 2 {
			sending.Add(1)
			batching.SendAsync(ctx, &pulsar.ProducerMessage{Payload: []byte(strconv.Itoa(n))}, func(pulsar.MessageID, *pulsar.ProducerMessage, error) {
				sending.Done()
			})
			testbroker.Instant()
			_, err := single.Send(ctx, &pulsar.ProducerMessage{Payload: []byte(strconv.Itoa(n + 1))})
			require.NoError(t, err)
			if n%20 == 18 {
				require.NoError(t, batching.FlushWithCtx(ctx))
			}
		}
		sending.Wait()
		topic.requireShortRangesExact(t, s, 200)
	})
}

// requireShortRangesExact learns the times of so many messages by reading them all. They must be out of order.
func (d *datedTopic) requireShortRangesExact(t *testing.T, s *scenario.Stage, count int) {
	all := s.Read(t, d.name, seek.Earliest())
	for range count {
		m := scenario.Next(t, all)
		d.numbers, d.times = append(d.numbers, testbroker.Number(m)), append(d.times, m.PublishTime())
	}
	require.False(t, slices.IsSortedFunc(d.times, time.Time.Compare))
	sorted := slices.SortedFunc(slices.Values(d.times), time.Time.Compare)
	for first := 13; first+17 < count; first += 23 {
		d.requireExact(t, s, sorted[first], sorted[first+17])
	}
}

func TestReadsThatEndAtTimesResumeWithNothingLostOrRepeated(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		at := scribeClock()
		topic := twoClocks(t, s, at, 600)
		var got []int
		from := seek.Earliest()
		for _, read := range []struct{ until, stopAfter int }{{10, 0}, {25, 90}, {15, 0}, {25, 30}, {25, 0}, {25, 0}} {
			r := openReplay(t, s, topic.name, reader.Options{From: from, Until: seek.Time(at(read.until))})
			r.waitFor(r.Position())
			if read.stopAfter > 0 {
				got = append(got, r.take(read.stopAfter)...)
			} else {
				got = append(got, r.toEnd()...)
				require.Subset(t, got, topic.between(at(-100), at(read.until)))
			}
			r.waitFor(r.Position())
			from = r.checkpoint()
			require.NoError(t, r.Close())
		}
		require.ElementsMatch(t, topic.between(at(-100), at(25)), got)
		got = append(got, openReplay(t, s, topic.name, reader.Options{From: from}).drain()...)
		require.ElementsMatch(t, topic.numbers, got)
	})
}

func TestAGapJustAfterTheEndOfARangeIsAnErrorAsItMayHoldSomeOfIt(t *testing.T) {
	t.Parallel()
	scenario.RunMemory(t, pulsartest.Options{EntryIndex: true}, func(t *testing.T, s *scenario.Stage) {
		at := scribeClock()
		for name, seconds := range map[string][]int{
			"after the end":           {1, 2, 11},
			"before it":               {1, 2},
			"after it, with disorder": {2, 1, 11},
		} {
			topic := &datedTopic{name: s.Topic(t)}
			for _, second := range seconds {
				topic.write(t, s, at(second))
			}
			s.RollLedger(t, topic.name)
			inRange := scribe(t, s, topic.name, scribeEntry(at(3), 100), scribeEntry(at(4), 101))
			s.RollLedger(t, topic.name)
			topic.write(t, s, at(20))
			require.NoError(t, s.Memory.SkipLedger(topic.name, inRange[0].LedgerID()))

			r := openReplay(t, s, topic.name, reader.Options{Until: seek.Time(at(10))})
			got, err := r.untilError()
			require.Equal(t, []int{0, 1}, got, name)
			require.ErrorAs(t, err, new(*reader.LostError), name)
			require.NoError(t, r.Skip(err))
			require.Empty(t, r.toEnd(), name)
		}
	})
}

func TestAStartTimeDoesNotHoldBackMessagesForEver(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		start := time.Now().AddDate(0, 0, -1)
		topic := &datedTopic{name: s.Topic(t)}
		after := func(minutes int) time.Time { return start.Add(time.Duration(minutes) * time.Minute) }
		topic.write(t, s, after(-2), after(100), after(101), after(102), after(-1), after(103))
		r := openReplay(t, s, topic.name, reader.Options{From: seek.Time(start)})
		require.Equal(t, []int{1, 2, 3}, r.take(3))

		topic.write(t, s, after(104), after(-1))
		r = openReplay(t, s, topic.name, reader.Options{From: r.checkpoint()})
		require.Equal(t, []int{5, 6, 7}, r.drain(), "4 was stored when reading began, and 7 long after the start time")
	})
}

func TestUntilNowEndsWithoutWaitingOutTheDisorder(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic, now := &datedTopic{name: s.Topic(t)}, time.Now()
		for range 5 {
			topic.write(t, s, now.Add(-time.Second), now.Add(-time.Hour))
		}
		r := openReplay(t, s, topic.name, reader.Options{From: seek.Time(now.Add(-time.Minute)), Until: seek.Time(now), PollInterval: time.Hour})
		require.Equal(t, []int{0, 2, 4, 6, 8}, r.toEnd())
	})
}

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

func TestAStartTimeFindsAChunkedMessageThatOneDatedEarlierFollows(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic, at := s.Topic(t), scribeClock()
		chunks := scribeChunks(at(20), 1)
		scribe(t, s, topic, scribeEntry(at(1), 0), chunks[0], chunks[1])
		s.RollLedger(t, topic)
		scribe(t, s, topic, chunks[2])
		s.RollLedger(t, topic)
		for range 6 {
			scribe(t, s, topic, scribeEntry(at(2), 99))
		}
		scribe(t, s, topic, scribeEntry(at(21), 2))
		require.Equal(t, []int{1, 2}, openReplay(t, s, topic, reader.Options{From: seek.Time(at(10))}).drain())
	})
}

// At each change of ledger, the broker moves the cursor by which the reader asks for the ledger before.
func TestAStartTimeLooksIntoEarlierLedgersWhileNewOnesAreOpened(t *testing.T) {
	t.Parallel()
	scenario.RunMemoryDirect(t, pulsartest.Options{}, func(t *testing.T, s *scenario.Stage) {
		topic, at := &datedTopic{name: s.Topic(t)}, scribeClock()
		topic.write(t, s, at(1), at(20))
		s.RollLedger(t, topic.name)
		topic.write(t, s, at(2), at(2), at(2), at(2), at(21))
		s.Proxy.Filter(func(f testbroker.Frame) bool {
			if f.Command == testbroker.CommandLastMessageID {
				_, err := s.Memory.Append(topic.name, pulsartest.Entry{PublishTime: at(30), Messages: []pulsartest.Message{{Payload: []byte("99")}}})
				assert.NoError(t, errors.Join(err, s.Memory.RollLedger(topic.name)))
			}
			return true
		})
		require.Equal(t, []int{1, 6, 99}, openReplay(t, s, topic.name, reader.Options{From: seek.Time(at(10))}).take(3))
	})
}
