package integration

import (
	"errors"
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
