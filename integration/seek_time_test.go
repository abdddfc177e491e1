package integration

import (
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/seek"
)

func TestTimeSeekPastTheEndDeliversNothingOldEvenAfterAnUnload(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		r := s.Read(t, topic.name, seek.Earliest())
		scenario.Seek(t, r, seek.Time(testbroker.Instant()))
		scenario.RequireNothingMore(t, r)

		s.Unload(t, topic.name)
		scenario.RequireNothingMore(t, r)
		s.Send(t, topic.name, testbroker.Messages{First: 10, Count: 1, Batch: batch})
		require.Equal(t, []int{10}, scenario.Drain(t, r))
	}))
}

func TestFutureTimeHoldsAcrossAReconnectAndAResume(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		r := s.Read(t, topic.name, seek.Earliest())
		scenario.Seek(t, r, seek.Time(time.Now().Add(time.Hour)))
		saved := r.Position()

		s.Proxy.Drop()
		s.Send(t, topic.name, testbroker.Messages{First: 10, Count: 5, Batch: batch})
		scenario.RequireNothingMore(t, r)
		scenario.RequireNothingMore(t, s.Read(t, topic.name, seek.Resume(saved)))
	}))
}

func TestHasNextIsFalseAfterATimeSeekWasReadWithNextAlone(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		r := s.Read(t, topic.name, seek.Earliest())
		scenario.Seek(t, r, seek.Time(topic.at2))
		require.Equal(t, testbroker.Numbers(2, 10), scenario.Take(t, r, 8))
		scenario.RequireNothingMore(t, r)
	}))
}

func TestTimeSeekFromLatestHoldsOverAPause(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		r := s.Read(t, topic.name, seek.Latest())
		scenario.Seek(t, r, seek.Time(topic.at2))
		time.Sleep(scenario.Moment) // The pause is the scenario: it lets prefetch run ahead.
		require.True(t, scenario.HasNext(t, r))
		require.Equal(t, []int{2}, scenario.Take(t, r, 1))
	}))
}

func TestTimeSeekAfterADroppedConnectionDeliversAllAgain(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		r := s.Read(t, topic.name, seek.Earliest())
		require.Equal(t, testbroker.Numbers(0, 10), scenario.Drain(t, r))
		s.Proxy.Drop()
		scenario.Seek(t, r, seek.Time(topic.start))
		require.Equal(t, testbroker.Numbers(0, 10), scenario.Drain(t, r))
	}))
}

// A stock client that loses its connection while it subscribes again does so twice, and asks for two queues of messages.
func TestADropInTheMiddleOfATimeSeekDoesNotBlockTheNextConnection(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic, start := s.Topic(t), testbroker.Instant()
		s.Send(t, topic, testbroker.Messages{Count: 100})
		r := s.Read(t, topic, seek.Latest())
		for range 8 {
			var sought, dropped atomic.Bool
			s.Proxy.Filter(func(f testbroker.Frame) bool {
				switch {
				case f.Command == testbroker.CommandSeek:
					sought.Store(true)
				case f.Command == testbroker.CommandSubscribe && sought.Load() && !dropped.Swap(true):
					s.Proxy.Drop()
				}
				return true
			})
			before := s.Proxy.Connections()
			scenario.Seek(t, r, seek.Time(start))
			require.Equal(t, testbroker.Numbers(0, 100), scenario.Drain(t, r))
			require.True(t, dropped.Load())
			require.Equal(t, before+1, s.Proxy.Connections(), "the client gave up a connection that was sound")
		}
	})
}

func TestTimeSeekOnABusyTopicGivesTheSameMessagesEachTime(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		producer, err := s.Broker.Client(t).CreateProducer(pulsar.ProducerOptions{Topic: topic, DisableBatching: true})
		require.NoError(t, err)
		r := s.Read(t, topic, seek.Earliest())

		var from time.Time
		var first, sent int
		for i := range 500 {
			if i%20 == 0 { // The target moves on now and then, to keep each count short.
				from, first = testbroker.Instant(), sent
				sent += len(s.Send(t, topic, testbroker.Messages{First: first, Count: 10, Batch: i / 20 % 5}))
			}
			sending := inBackground(func() error {
				_, err := producer.Send(t.Context(), &pulsar.ProducerMessage{Payload: []byte(strconv.Itoa(sent))})
				return err
			})
			scenario.Seek(t, r, seek.Time(from))
			require.NoError(t, awaitResult(t, sending))
			sent++
			require.Equal(t, testbroker.Numbers(first, sent), scenario.Drain(t, r), "seek %d", i)
		}
	})
}

func TestThreeSeeksInARowAllSucceed(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		r := s.Read(t, topic.name, seek.Earliest())
		scenario.Seek(t, r, seek.Time(testbroker.Instant()))
		scenario.Seek(t, r, seek.Earliest())
		scenario.Seek(t, r, seek.Time(testbroker.Instant()))
		scenario.RequireNothingMore(t, r)
	}))
}

func TestTimeTargetTakesAMessagePublishedExactlyThen(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		s.RollLedger(t, topic.name)
		s.Send(t, topic.name, testbroker.Messages{First: 10, Count: 4, Batch: batch})
		r := s.Read(t, topic.name, seek.Earliest())
		var times []time.Time
		for range 14 {
			times = append(times, scenario.Next(t, r).PublishTime())
		}
		for _, published := range slices.CompactFunc(slices.Clone(times), time.Time.Equal) {
			for _, later := range []time.Duration{0, time.Millisecond - 1, time.Millisecond} {
				// Publish times are cut to the millisecond. So is a target, or it would miss
				// a message that was sent just after it.
				at := published.Add(later)
				first, _ := slices.BinarySearchFunc(times, at.Truncate(time.Millisecond), time.Time.Compare)
				scenario.Seek(t, r, seek.Time(at))
				require.Equal(t, testbroker.Numbers(first, 14), scenario.Drain(t, r), "from %s in %v", at, times)
			}
		}
		scenario.Seek(t, r, seek.Time(time.Date(1960, 1, 1, 0, 0, 0, 0, time.UTC)))
		require.Equal(t, testbroker.Numbers(0, 14), scenario.Drain(t, r))
	}))
}
