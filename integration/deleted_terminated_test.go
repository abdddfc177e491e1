package integration

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

func TestAPatternForgetsATerminatedTopicOnceItIsDeleted(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		r, kept, topic := readTerminated(t, s, prefix)
		requireOnly(t, r, kept, topic)
		deleteUnseen(t, s, topic)
		awaitOnly(t, r, kept)
		r.requireNothingLost()
	})
}

// readTerminated is followPattern with a second topic, which is terminated and has been read.
func readTerminated(t *testing.T, s *scenario.Stage, prefix string) (r *replay, kept, topic string) {
	t.Helper()
	topic = prefix + "terminated"
	s.CreateTopic(t, topic, 0)
	s.Send(t, topic, testbroker.Messages{Count: 3})
	s.Terminate(t, topic)
	r, kept = followPattern(t, s, prefix)
	require.Equal(t, []int{0, 1, 2}, r.drain())
	viewtest.Await(t, "the reader has met the end", func() bool {
		return slices.ContainsFunc(r.Status().Partitions, func(p reader.PartitionStatus) bool { return p.Terminated })
	})
	return r, kept, topic
}

func TestAPatternReadsATerminatedTopicThatComesBack(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		r, _, topic := readTerminated(t, s, prefix)
		deleteUnseen(t, s, topic)
		r.head() // a listing without it

		s.CreateTopic(t, topic, 0)
		s.Send(t, topic, testbroker.Messages{First: 10, Count: 4})
		assert.Equal(t, testbroker.Numbers(10, 14), r.drain())
	})
}

func TestTheDirectPathReadsATerminatedTopicThatComesBackBetweenTwoListings(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		s.Send(t, topic, testbroker.Messages{Count: 3})
		s.Terminate(t, topic)
		r := openReplay(t, s, "", reader.Options{Pattern: topic, PollInterval: time.Hour})
		require.Len(t, r.drain(), 3)
		viewtest.Await(t, "it has met the end", func() bool { return r.Status().Partitions[0].Terminated })
		deleteUnseen(t, s, topic)

		s.CreateTopic(t, topic, 0)
		s.Send(t, topic, testbroker.Messages{First: 10, Count: 4})
		assert.Equal(t, testbroker.Numbers(10, 14), r.drain())
	})
}

func TestTheEndOfADeletedTopicSkipsNothingOfItsSuccessor(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		topic := prefix + "terminated"
		s.CreateTopic(t, prefix+"kept", 0)
		s.CreateTopic(t, topic, 0)
		s.Send(t, topic, testbroker.Messages{Count: 1})
		s.Terminate(t, topic)
		r := openReplay(t, s, "", reader.Options{Pattern: prefix + ".*", PollInterval: time.Hour, PrefetchBytes: 1})
		require.Len(t, r.drain(), 1)
		viewtest.Await(t, "it has met the end", func() bool { return r.Status().Partitions[1].Terminated })
		r.seek(seek.Earliest())
		require.True(t, r.hasNext(), "that fills the queue, so the end waits behind it")
		deleteUnseen(t, s, topic)
		r.head() // a listing without it

		s.CreateTopic(t, topic, 0)
		s.Send(t, topic, testbroker.Messages{First: 10, Count: 4})
		r.head()
		assert.Equal(t, []int{0, 10, 11, 12, 13}, r.skippingLosses())
	})
}

// A stock client learns that a topic is terminated from one request, and where it ends from the next.
func TestATopicThatReplacesATerminatedOneIsNotTakenForIt(t *testing.T) {
	t.Parallel()
	s := scenario.On(t, testbroker.Shared(t), reader.PathStock)
	topic := s.Topic(t)
	s.Send(t, topic, testbroker.Messages{Count: 3})
	s.Terminate(t, topic)
	var offered atomic.Bool
	between, replaced := make(chan struct{}), make(chan struct{})
	pause, resume := sync.OnceFunc(func() { close(between) }), sync.OnceFunc(func() { close(replaced) })
	defer resume()
	s.Proxy.Filter(func(f testbroker.Frame) bool {
		if f.Command == testbroker.CommandProducer {
			offered.Store(true)
		} else if f.Command == testbroker.CommandSubscribe && offered.Load() {
			pause()
			<-replaced
		}
		return true
	})
	r := openReplay(t, s, topic, reader.Options{PollInterval: time.Hour})
	require.Len(t, r.take(3), 3)
	viewtest.Receive(t, between)
	s.Delete(t, topic)
	s.CreateTopic(t, topic, 0)
	s.Send(t, topic, testbroker.Messages{First: 10, Count: 1})
	resume()

	require.Equal(t, []int{10}, r.skippingLosses(), "it had yet to learn that the first topic had ended")
	s.Send(t, topic, testbroker.Messages{First: 11, Count: 1})
	assert.Equal(t, []int{11}, r.drain())
}
