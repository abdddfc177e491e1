package contract

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

func (s *session) metadata(topic string, noCreate bool) *wire.PartitionMetadataResponse {
	s.t.Helper()
	return ask[*wire.PartitionMetadataResponse](s, &wire.PartitionMetadata{Topic: topic, NoCreate: noCreate, RequestID: s.request()})
}

func (s *session) topics() []string {
	s.t.Helper()
	return ask[*wire.GetTopicsResponse](s, &wire.GetTopics{Namespace: "public/default", RequestID: s.request()}).Topics
}

func TestATopicIsCreatedOnlyByThoseWhoAllowIt(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic, s := testbroker.TopicName(), dial(t, b)
		assert.Equal(t, wire.Some(wire.TopicNotFound), s.metadata(topic, true).Code)
		assert.Equal(t, wire.MetadataFound, s.metadata(topic, false).Outcome)
		polite := reading(topic, earliest)
		polite.NoCreate = true
		assert.Equal(t, wire.TopicNotFound, subscribeAs[*wire.Error](s, polite).Code)
		assert.NotContains(t, s.topics(), topic)

		s.subscribe(reading(topic, earliest))
		assert.Equal(t, wire.MetadataFound, s.metadata(topic, true).Outcome)
		assert.Contains(t, s.topics(), topic)

		b.Delete(t, topic)
		expect[*wire.CloseConsumer](s)
		assert.Equal(t, wire.Some(wire.TopicNotFound), s.metadata(topic, true).Code)
	})
}

func TestPartitionsAreCountedListedAndAdded(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic, s := b.PartitionedTopic(t, 2), dial(t, b)
		assert.EqualValues(t, 2, s.metadata(topic, true).Partitions)
		b.GrowTopic(t, topic, 3)
		assert.EqualValues(t, 3, s.metadata(topic, true).Partitions)

		third := testbroker.Partition(topic, 2)
		one := s.metadata(third, true)
		assert.Equal(t, wire.MetadataFound, one.Outcome)
		assert.Zero(t, one.Partitions)
		assert.Contains(t, s.topics(), third)
		assert.NotContains(t, s.topics(), topic)

		send(t, b, topic, 3)
		s.subscribe(reading(third, earliest)).flow(1)
		m, _ := expect[*wire.Message](s)
		assert.EqualValues(t, 2, m.ID.Partition)
		assert.EqualValues(t, 2, s.lastID().Last.Partition)
	})
}

func TestWhatIsNoPartitionCannotBeRead(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic, s := b.PartitionedTopic(t, 2), dial(t, b)
		for name, want := range map[string]wire.ErrorCode{topic: wire.NotAllowed, testbroker.Partition(topic, 2): wire.TopicNotFound} {
			refusal := subscribeAs[*wire.Error](s, reading(name, earliest))
			assert.Equal(t, want, refusal.Code, refusal.Message)
		}
		assert.Equal(t, wire.Some(wire.TopicNotFound), s.metadata(testbroker.Partition(topic, 2), true).Code)
	})
}

func TestAnEntryWithABadChecksumIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic := b.Topic(t)
		s := dial(t, b).subscribe(reading(topic, latest))
		ask[*wire.ProducerSuccess](s, &wire.Producer{Topic: topic, RequestID: s.request()})
		damaged := (&wire.Entry{Body: []byte("x")}).Append(nil)
		damaged[len(damaged)-1] = 'y'
		require.Equal(t, wire.ChecksumError, ask[*wire.SendError](s, &wire.Send{}, damaged).Code)
		assert.Equal(t, earliest, placeIn(s.lastID().Last))
	})
}
