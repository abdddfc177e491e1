package integration

import (
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/position"
)

func TestMain(m *testing.M) { testbroker.Main(m) }

// A timedTopic holds messages 0 to 9. Those from 2 on were published at or after
// at2, and the others before it.
type timedTopic struct {
	name       string
	ids        []pulsar.MessageID
	start, at2 time.Time
}

func newTimedTopic(t *testing.T, b *testbroker.Broker, batch int) timedTopic {
	t.Helper()
	topic := timedTopic{name: b.Topic(t), start: testbroker.Instant()}
	topic.ids = b.Send(t, topic.name, testbroker.Messages{Count: 2, Batch: batch})
	topic.at2 = testbroker.Instant()
	topic.ids = append(topic.ids, b.Send(t, topic.name, testbroker.Messages{First: 2, Count: 8, Batch: batch})...)
	return topic
}

// setThrough returns the Set that has read a topic through the given messages.
func setThrough(t *testing.T, topic string, ids ...pulsar.MessageID) (set position.Set) {
	t.Helper()
	for _, id := range ids {
		one, err := position.SetOf(topic, id)
		require.NoError(t, err)
		set = set.Merge(one)
	}
	return set
}

func requireSameSet(t *testing.T, want, got position.Set) {
	t.Helper()
	require.True(t, want.Covers(got) && got.Covers(want), "want %s, got %s", want, got)
}

// inBackground starts a call, and returns the channel that will get its error.
func inBackground(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

// awaitResult waits for a channel's next value.
func awaitResult[T any](t *testing.T, result <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-result:
	case <-testbroker.Context(t).Done():
		require.FailNow(t, "the wait never ended")
	}
	return value
}

func requireStillWaiting(t *testing.T, result <-chan error) {
	t.Helper()
	select {
	case err := <-result:
		require.FailNow(t, "the call returned too soon", "with error %v", err)
	case <-time.After(scenario.Moment):
	}
}
