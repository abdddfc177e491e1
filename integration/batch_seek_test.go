package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// The reader knows such a batch only as a whole entry, which compares equal to its first slot.
func TestASeekIntoABatchNewerThanTheLastHeadKeepsTheRestOfIt(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		s.Send(t, topic, testbroker.Messages{Count: 1})
		r := s.Open(t, reader.Options{Topics: []string{topic}, PollInterval: time.Hour})
		ids := s.Send(t, topic, testbroker.Messages{First: 1, Count: 4, Batch: 4})
		for range 5 {
			_, err := r.Next(testbroker.Context(t)) // HasNext would ask for the head
			require.NoError(t, err)
		}

		require.NoError(t, r.Seek(testbroker.Context(t), seek.After(position.Of(ids[0]))))
		require.Equal(t, []int{2, 3, 4}, scenario.Drain(t, r))
	})
}
