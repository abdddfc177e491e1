package integration

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/reader"
)

// A staleLister is a direct client whose next few listings have a topic that may no longer exist.
type staleLister struct {
	pulsar.Client
	topic layout.Name
	left  atomic.Int32
}

func (c *staleLister) ReadSource(config source.Config) (source.Source, error) {
	inner, err := c.Client.(source.Provider).ReadSource(config)
	return staleSource{inner, c}, err
}

type staleSource struct {
	source.Source
	client *staleLister
}

func (s staleSource) Topics(ctx context.Context, namespace, pattern string) ([]layout.Name, error) {
	names, err := s.Source.Topics(ctx, namespace, pattern)
	if !slices.Contains(names, s.client.topic) && s.client.left.Add(-1) >= 0 {
		names = append(names, s.client.topic)
	}
	return names, err
}

func TestAListingThatStillHasADeletedTopicRaisesNoGap(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		topic := prefix + "deleted"
		s.CreateTopic(t, topic, 0)
		s.Send(t, topic, testbroker.Messages{Count: 4})
		client := &staleLister{Client: s.Client, topic: layout.Of(topic)}
		client.left.Store(20)
		stale := *s
		stale.Client = client
		r := openReplay(t, &stale, "", reader.Options{Pattern: prefix + ".*", PollInterval: 50 * time.Millisecond})
		require.Equal(t, testbroker.Numbers(0, 4), r.take(4))
		require.False(t, r.hasNext())

		s.Delete(t, topic)
		viewtest.Await(t, "the topic is forgotten", func() bool {
			require.False(t, r.hasNext())
			return r.Position().Len() == 0
		})
		require.Len(t, r.gaps(), 1, "the deletion is told once")
		r.requireNothingLost()
	})
}
