package integration

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/reader"
)

// An opener is client.CreateReader, or Compat.
type opener func(pulsar.ReaderOptions) (pulsar.Reader, error)

func (open opener) at(t *testing.T, topic string, start pulsar.MessageID, inclusive bool) pulsar.Reader {
	t.Helper()
	r, err := open(pulsar.ReaderOptions{Topic: topic, StartMessageID: start, StartMessageIDInclusive: inclusive})
	require.NoError(t, err)
	t.Cleanup(r.Close)
	return r
}

// nextAfterReconnect sends new messages until one message arrives, and returns its
// number. Those sent here are numbered from 1000.
func nextAfterReconnect(t *testing.T, s *scenario.Stage, r pulsar.Reader) int {
	for n, ctx := 1000, testbroker.Context(t); ; n++ {
		require.NoError(t, ctx.Err())
		s.Send(t, r.Topic(), testbroker.Messages{First: n, Count: 1})
		if m, err := r.Next(scenario.Briefly(t)); err == nil {
			return testbroker.Number(m)
		}
	}
}

func tryDroppedConnections(t *testing.T, s *scenario.Stage, open opener) bool {
	r := open.at(t, newBacklog(t, s.Broker, 100), pulsar.EarliestMessageID(), false)
	for want := range backlog {
		if got := takeFrom(t, r, 1)[0]; got != want {
			t.Logf("message %d came in place of %d", got, want)
			return false
		}
		if want%1777 == 1776 {
			time.Sleep(scenario.Moment) // Faults in quick succession hide the loss.
			s.Proxy.Drop()
			time.Sleep(scenario.Moment)
		}
	}
	return true
}

func tryLatestOverAnOutage(t *testing.T, s *scenario.Stage, open opener) bool {
	r := open.at(t, s.Topic(t), pulsar.LatestMessageID(), false)
	s.Proxy.Down()
	s.Send(t, r.Topic(), testbroker.Messages{Count: 10})
	s.Unload(t, r.Topic())
	s.Proxy.Up()
	return nextAfterReconnect(t, s, r) == 0
}

func tryInclusiveStartOverAnUnload(t *testing.T, s *scenario.Stage, open opener) bool {
	topic := newTimedTopic(t, s.Broker, 0)
	r := open.at(t, topic.name, topic.ids[9], true)
	require.Equal(t, []int{9}, takeFrom(t, r, 1))
	time.Sleep(time.Second)
	s.Unload(t, topic.name)
	return nextAfterReconnect(t, s, r) == 1000
}

func trySeekBackToEarliest(t *testing.T, s *scenario.Stage, open opener) bool {
	topic := newTimedTopic(t, s.Broker, 0)
	r := open.at(t, topic.name, pulsar.EarliestMessageID(), false)
	require.Len(t, drainFrom(t, r), 10)
	return r.Seek(pulsar.EarliestMessageID()) == nil && len(drainFrom(t, r)) == 10
}

func tryHasNextAfterASeekToTheLastID(t *testing.T, s *scenario.Stage, open opener) bool {
	topic := newTimedTopic(t, s.Broker, 0)
	r := open.at(t, topic.name, pulsar.EarliestMessageID(), false)
	require.Len(t, drainFrom(t, r), 10)
	require.NoError(t, r.Seek(topic.ids[9]))
	return !r.HasNext()
}

func tryHasNextAfterATimeSeekToTheEnd(t *testing.T, s *scenario.Stage, open opener) bool {
	topic := newTimedTopic(t, s.Broker, 4)
	r := open.at(t, topic.name, pulsar.EarliestMessageID(), true)
	require.NoError(t, r.SeekByTime(testbroker.Instant()))
	first := r.HasNext()
	return !first && !r.HasNext()
}

func tryHasNextFromLatest(t *testing.T, s *scenario.Stage, open opener) bool {
	r := open.at(t, s.Topic(t), pulsar.LatestMessageID(), false)
	s.Send(t, r.Topic(), testbroker.Messages{Count: 100})
	return len(drainFrom(t, r)) == 100
}

// sendInChunks sends each payload by itself, in chunks of 100 bytes.
func sendInChunks(t *testing.T, s *scenario.Stage, topic string, payloads ...string) {
	producer, err := s.Broker.Client(t).CreateProducer(pulsar.ProducerOptions{
		Topic: topic, DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 100,
	})
	require.NoError(t, err)
	for _, payload := range payloads {
		_, err = producer.Send(testbroker.Context(t), &pulsar.ProducerMessage{Payload: []byte(payload)})
		require.NoError(t, err)
	}
}

func tryHasNextAfterChunks(t *testing.T, s *scenario.Stage, open opener) bool {
	topic := s.Topic(t)
	sendInChunks(t, s, topic, "0"+strings.Repeat(" ", 500))
	r := open.at(t, topic, pulsar.EarliestMessageID(), false)
	require.Equal(t, []int{0}, takeFrom(t, r, 1))
	return !r.HasNext()
}

func tryHasNextWithALostReply(t *testing.T, s *scenario.Stage, open opener) bool {
	r := open.at(t, s.Topic(t), pulsar.EarliestMessageID(), false)
	s.Proxy.Filter(func(f testbroker.Frame) bool { return f.Command != testbroker.CommandLastMessageIDResponse })
	defer s.Proxy.Filter(nil)
	s.Send(t, r.Topic(), testbroker.Messages{Count: 1})
	return r.HasNext()
}

func tryTimeSeekOverAnUnload(t *testing.T, s *scenario.Stage, open opener) bool {
	topic := newTimedTopic(t, s.Broker, 0)
	r := open.at(t, topic.name, pulsar.EarliestMessageID(), false)
	require.NoError(t, r.SeekByTime(testbroker.Instant()))
	s.Unload(t, topic.name)
	return nextAfterReconnect(t, s, r) == 1000
}

func trySeekOnPartitions(t *testing.T, s *scenario.Stage, open opener) bool {
	topic := s.PartitionedTopic(t, 3)
	s.Send(t, topic, testbroker.Messages{Count: 6})
	r := open.at(t, topic, pulsar.LatestMessageID(), false)
	return r.Seek(pulsar.EarliestMessageID()) == nil && len(drainFrom(t, r)) == 6
}

func tryTrimmedStart(t *testing.T, s *scenario.Stage, open opener) bool {
	topic := newTimedTopic(t, s.Broker, 0)
	s.RollLedger(t, topic.name)
	s.Send(t, topic.name, testbroker.Messages{First: 10, Count: 1})
	s.Trim(t, topic.name, topic.ids[9])
	_, err := open.at(t, topic.name, topic.ids[5], true).Next(testbroker.Context(t))
	return errors.As(err, new(*reader.LostError))
}

// refuses says whether opening fails, and closes the reader if it does not.
func (open opener) refuses(topic string, start pulsar.MessageID) bool {
	r, err := open(pulsar.ReaderOptions{Topic: topic, StartMessageID: start})
	if err == nil {
		r.Close()
	}
	return err != nil
}

func tryStartBeyondTheEnd(t *testing.T, s *scenario.Stage, open opener) bool {
	topic := newTimedTopic(t, s.Broker, 0)
	return open.refuses(topic.name, pulsar.NewMessageID(topic.ids[9].LedgerID(), 1000, 0, 0))
}

func tryEmptyMessage(t *testing.T, s *scenario.Stage, open opener) bool {
	topic := s.Topic(t)
	sendInChunks(t, s, topic, "", "1")
	return takeFrom(t, open.at(t, topic, pulsar.EarliestMessageID(), false), 1)[0] != 1
}

func tryMissingTopic(t *testing.T, s *scenario.Stage, open opener) bool {
	topic := testbroker.TopicName()
	refused := open.refuses(topic, pulsar.EarliestMessageID())
	existed := s.Controls.Delete(testbroker.Context(t), topic) == nil
	return refused && !existed
}
