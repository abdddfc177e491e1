package integration

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

func TestManySmallMessagesFollowALargeChunkedOne(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		const small = 25_000
		topic := s.Topic(t)
		producer, err := s.Broker.Client(t).CreateProducer(pulsar.ProducerOptions{
			Topic: topic, DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 1 << 20,
		})
		require.NoError(t, err)
		_, err = producer.Send(testbroker.Context(t), &pulsar.ProducerMessage{Payload: []byte("0" + strings.Repeat(" ", 6<<20))})
		require.NoError(t, err)
		s.Send(t, topic, testbroker.Messages{First: 1, Count: small, Batch: 100})

		r := s.Read(t, topic, seek.Earliest())
		for n := range 1 + small {
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			m, err := r.Next(ctx)
			cancel()
			require.NoError(t, err, "after %d messages", n)
			require.Equal(t, n, testbroker.Number(m))
		}
	})
}

func TestWaitingForThePlaceBeforeALedgersFirstMessageDoesNotNeedThatMessage(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		s.Send(t, topic, testbroker.Messages{Count: 1})
		s.RollLedger(t, topic)
		cutoff := testbroker.Instant()
		ids := s.Send(t, topic, testbroker.Messages{First: 1, Count: 1})
		r := s.Open(t, reader.Options{Topics: []string{topic}, TrackDone: true})
		r.Done(scenario.Next(t, r))

		for name, target := range map[string]seek.Target{"time": seek.Time(cutoff), "at": scenario.At(ids[0])} {
			t.Run(name, func(t *testing.T) {
				place, err := reader.Resolve(testbroker.Context(t), s.Client, []string{topic}, target)
				require.NoError(t, err)
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				defer cancel()
				require.NoError(t, r.WaitFor(ctx, place), "place %s, watermark %s", place, r.Watermark())
			})
		}
	})
}
