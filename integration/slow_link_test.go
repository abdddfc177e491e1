package integration

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/seek"
)

func countSubscriptions(s *scenario.Stage) *atomic.Int32 {
	var count atomic.Int32
	s.Proxy.Filter(func(f testbroker.Frame) bool {
		if f.Command == testbroker.CommandSubscribe {
			count.Add(1)
		}
		return true
	})
	return &count
}

func TestADistantBrokerIsNotTakenForASilentOne(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		s.Send(t, topic, testbroker.Messages{Count: 900})
		s.Proxy.DelayReplies(150 * time.Millisecond)
		r := s.Read(t, topic, seek.Earliest())
		subscriptions := countSubscriptions(s)
		require.Equal(t, testbroker.Numbers(0, 900), scenario.Take(t, r, 900))
		require.Less(t, int(subscriptions.Load()), 12, "a probe for each wait would make 18 or more")
	})
}
