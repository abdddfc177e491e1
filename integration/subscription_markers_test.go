package integration

import (
	"context"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/subtest"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/seek"
	"github.com/pulsarseek/pulsarseek/subscription"
)

func subscriptionAmongMarkers(t *testing.T, s *scenario.Stage, topic string, transact transactor) {
	ctx := testbroker.Context(t)
	consumer := subtest.Consume(t, s.Broker, pulsar.ConsumerOptions{Topic: topic})
	sub := subtest.Open(t, s.Client, subscription.Options{Topics: []string{topic}, Admin: s.Real.Admin})
	transact(t, topic, "commit", 0)
	transact(t, topic, "abort", 90)
	transact(t, topic, "commit", 1)
	assert.Equal(t, []int{0, 1}, subtest.Backlog(t, sub))
	assert.EqualValues(t, 2, subtest.Status(t, sub)[0].Backlog.Messages)

	// With no consumer, nobody acknowledges the tail.
	subtest.AckAllBut(t, consumer, 2)
	consumer.Close()
	transact(t, topic, "abort", 91, 92)
	require.NoError(t, sub.WaitForHead(ctx))
	assert.Empty(t, subtest.Backlog(t, sub))
	assert.Equal(t, subscription.Count{Precision: subscription.Exact}, subtest.Status(t, sub)[0].Backlog)
	acknowledged, err := sub.Position(ctx)
	require.NoError(t, err)
	assert.Empty(t, scenario.Drain(t, s.Read(t, topic, seek.Resume(acknowledged))))

	transact(t, topic, "", 2)
	hidden := s.Send(t, topic, testbroker.Messages{First: 3, Count: 1})[0]
	require.NoError(t, sub.WaitForHead(ctx))
	require.ErrorIs(t, sub.WaitFor(scenario.Briefly(t), setThrough(t, topic, hidden)), context.DeadlineExceeded)
	transact(t, topic, "commit")
	assert.Equal(t, []int{2, 3}, subtest.Backlog(t, sub))
}
