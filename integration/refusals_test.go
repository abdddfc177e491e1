package integration

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/reader"
)

func isCommand(command testbroker.Command) func(testbroker.Frame) bool {
	return func(f testbroker.Frame) bool { return f.Command == command }
}

// refuseOnce has the stage's proxy refuse the next request of one kind, and reports whether it has.
func refuseOnce(s *scenario.Stage, why testbroker.Refusal, command testbroker.Command) (refused func() bool) {
	var done atomic.Bool
	s.Proxy.Refuse(why, func(f testbroker.Frame) bool { return f.Command == command && !done.Swap(true) })
	return done.Load
}

func TestOneRefusalOfPermissionFailsOnlyItsRoundOfHeads(t *testing.T) {
	t.Parallel()
	for name, command := range map[string]testbroker.Command{"a head": testbroker.CommandLastMessageID, "the listing": testbroker.CommandPartitions} {
		t.Run(name, func(t *testing.T) {
			scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
				topic := s.PartitionedTopic(t, 1)
				r := openReplay(t, s, topic, reader.Options{PollInterval: time.Hour})
				require.False(t, r.hasNext())
				following := inBackground(func() error { _, err := r.Next(r.ctx); return err })

				refused := refuseOnce(s, testbroker.AuthorizationError, command)
				_, err := r.HasNext(r.ctx)
				require.True(t, refused())
				if repeated := s.Path == reader.PathStock && command == testbroker.CommandLastMessageID; !repeated || err != nil {
					require.ErrorIs(t, err, reader.ErrDenied) // the stock client asks again for a head by itself
				}

				require.False(t, r.hasNext(), "the next round")
				s.Send(t, topic, testbroker.Messages{Count: 3})
				require.NoError(t, awaitResult(t, following), "Next was not waiting for heads")
				assert.Equal(t, []int{1, 2}, r.drain())
			})
		})
	}
}

func TestPollingGoesOnAfterOneRefusalOfPermission(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.PartitionedTopic(t, 1)
		r := openReplay(t, s, topic, reader.Options{PollInterval: 100 * time.Millisecond})
		viewtest.Await(t, "a poll is refused", refuseOnce(s, testbroker.AuthorizationError, testbroker.CommandPartitions))

		s.GrowTopic(t, topic, 2)
		s.Send(t, testbroker.Partition(topic, 1), testbroker.Messages{Count: 1})
		assert.Equal(t, []int{0}, r.take(1), "only a poll finds the new partition")
	})
}

func TestARefusalOfAnOpenReadersCredentialsIsErrDeniedAndIsRetried(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) { // the stock client shows the cause only to its logger
		topic := s.Topic(t)
		r := openReplay(t, s, topic, reader.Options{})
		s.Proxy.Refuse(testbroker.AuthenticationError, isCommand(testbroker.CommandConnect))
		s.Proxy.Drop()

		var err error
		viewtest.Await(t, "the refusal shows", func() bool {
			err = r.Status().Partitions[0].Err
			return err != nil && strings.Contains(err.Error(), "token")
		})
		assert.ErrorIs(t, err, reader.ErrDenied, "in Status")
		_, err = r.HasNext(scenario.Briefly(t))
		assert.ErrorIs(t, err, context.DeadlineExceeded, "a call waits for credentials to be renewed")
		assert.ErrorIs(t, err, reader.ErrDenied, "and says why it gave up")

		s.Proxy.Filter(nil)
		s.Send(t, topic, testbroker.Messages{Count: 1})
		assert.Equal(t, []int{0}, r.drain())
	})
}

func TestARejectionByTheBrokerIsErrRejected(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		for name, why := range map[string]testbroker.Refusal{
			"name": testbroker.InvalidTopicName, "schema": testbroker.IncompatibleSchema, "policy": testbroker.NotAllowed,
		} {
			s.Proxy.Filter(nil)
			r := openReplay(t, s, topic, reader.Options{})
			s.Proxy.Refuse(why, isCommand(testbroker.CommandSubscribe))
			_, err := reader.Open(r.ctx, s.Client, reader.Options{Topics: []string{topic}})
			assert.ErrorIs(t, err, reader.ErrRejected, "Open, for the %s", name)
			assert.NotErrorIs(t, err, reader.ErrDenied)

			s.Proxy.Drop()
			_, err = r.Next(r.ctx)
			assert.ErrorIs(t, err, reader.ErrRejected, "an open reader, for the %s", name)
			assert.NotErrorIs(t, err, context.DeadlineExceeded)
			require.NoError(t, r.Close())
		}
	})
}

func TestASchemaThatDoesNotFitTheTopicIsErrRejected(t *testing.T) {
	scenario.RunReal(t, testbroker.Shared, func(t *testing.T, s *scenario.Stage) {
		topic, _ := newOrderTopic(t, s.Broker)
		_, err := reader.Open(testbroker.Context(t), s.Client, reader.Options{Topics: []string{topic}, Schema: pulsar.NewStringSchema(nil)})
		require.ErrorIs(t, err, reader.ErrRejected)
	})
}
