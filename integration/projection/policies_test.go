package projection_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

func readiness(v viewtest.View) int {
	answer := httptest.NewRecorder()
	v.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/", nil))
	return answer.Code
}

func TestAViewThatCanNeverAdvanceAgainIsNotReady(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		first, second := s.Topic(t), s.Topic(t)
		s.Send(t, first, testbroker.Messages{Count: 2})
		s.Send(t, second, testbroker.Messages{Count: 2})
		opts := viewtest.Options(first, new(viewtest.Tally).Handle)
		opts.Topics = append(opts.Topics, second)
		v := viewtest.CatchUp(t, s.Client, opts)

		s.Terminate(t, first)
		viewtest.Await(t, "one topic shows as terminated, and the view is ready", func() bool {
			parts := v.Status().Partitions
			return parts[0].Terminated != parts[1].Terminated && readiness(v) == http.StatusOK
		})
		assert.False(t, v.Status().Terminated)
		s.Terminate(t, second)
		viewtest.Await(t, "the view shows as terminated", func() bool { return v.Status().Terminated })
		assert.Equal(t, http.StatusServiceUnavailable, readiness(v))
	})
}

func TestAViewMaySkipThatItsTopicWasDeletedWhileItWasStopped(t *testing.T) {
	t.Parallel()
	for name, shared := range map[string]bool{"alone": false, "shared": true} {
		t.Run(name, func(t *testing.T) {
			scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
				topic := prefix + "orders"
				s.CreateTopic(t, topic, 0)
				s.Send(t, topic, testbroker.Messages{Count: 2})
				var tally viewtest.Tally
				opts := viewtest.Options(topic, tally.Handle)
				opts.Shared, opts.Hold = shared, true
				viewtest.CatchUp(t, s.Client, opts).Stop(t)
				s.Delete(t, topic)
				require.ErrorAs(t, viewtest.Start(t, s.Client, opts).Result(t), new(*reader.LostError))

				opts.SkipLost = skipUnknown
				gaps := make(chan reader.Gap, 100)
				opts.Reader.OnGap = func(gap reader.Gap) { gaps <- gap }
				v := viewtest.CatchUp(t, s.Client, opts)
				assert.False(t, viewtest.Receive(t, gaps).Lost, "nothing shows whether more was written")
				s.CreateTopic(t, topic, 0)
				s.Send(t, topic, testbroker.Messages{First: 2, Count: 2})
				require.NoError(t, v.WaitForHead(testbroker.Context(t)))
				assert.Equal(t, testbroker.Numbers(0, 4), tally.Numbers())
				assert.LessOrEqual(t, len(gaps), 1, "one more, between the old topic and the new")
			})
		})
	}
}

func TestAViewOnTheDirectPathDoesNotBringADeletedTopicBack(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		opts := viewtest.Options(topic, new(viewtest.Tally).Handle)
		opts.Shared, opts.Hold = true, true
		v := viewtest.CatchUp(t, s.Client, opts)
		viewtest.Await(t, "it has its share", func() bool { return v.Status().Partitions[0].Owned })
		s.Delete(t, topic)
		viewtest.Await(t, "the view says so", func() bool { return errors.Is(v.Status().Err, reader.ErrNotFound) })
		v.Cancel()
		_ = v.Result(t) // the reader may have been the first to find out
		_, err := reader.Resolve(testbroker.Context(t), s.Client, []string{topic}, seek.Earliest())
		assert.ErrorIs(t, err, reader.ErrNotFound)
	})
}

func TestAHoldThatMayNotBeCreatedNamesTheSettingAndTheWayOut(t *testing.T) {
	scenario.RunRealDirect(t, testbroker.Shared, func(t *testing.T, s *scenario.Stage) {
		namespace := s.Real.Namespace(t)
		s.Real.REST(t, http.MethodPost, "namespaces/"+namespace+"/autoSubscriptionCreation", map[string]bool{"allowAutoSubscriptionCreation": false}, nil)
		topic := s.Real.TopicIn(t, namespace, 2)
		s.Send(t, topic, testbroker.Messages{Count: 4})
		var tally viewtest.Tally
		opts := viewtest.Options(topic, tally.Handle)
		opts.Hold, opts.Shared = true, true
		err := viewtest.Start(t, s.Client, opts).Result(t)
		require.ErrorIs(t, err, reader.ErrRejected)
		assert.ErrorContains(t, err, "allowAutoSubscriptionCreation")
		assert.ErrorContains(t, err, holdName)

		s.Real.REST(t, http.MethodPut, topic+"/subscription/"+holdName, map[string]int{"ledgerId": -1, "entryId": -1}, nil)
		viewtest.CatchUp(t, s.Client, opts)
		assert.Len(t, tally.Numbers(), 4)
	})
}

func TestAHoldComesBackAfterAnUnloadWithNoSubscriptionToSpare(t *testing.T) {
	scenario.RunMemoryDirect(t, pulsartest.Options{MaxSubscriptions: 2}, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		opts := viewtest.Options(topic, new(viewtest.Tally).Handle)
		opts.Hold = true
		viewtest.CatchUp(t, s.Client, opts)
		back := make(chan struct{}, 100)
		s.Proxy.Filter(func(f testbroker.Frame) bool {
			if f.Subscription() == holdName {
				back <- struct{}{}
			}
			return true
		})
		s.Unload(t, topic)
		viewtest.Receive(t, back)
	})
}

func TestASharedViewEndsWhenItsClientIsClosedDuringAnOutage(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		opts := viewtest.Options(s.Topic(t), new(viewtest.Tally).Handle)
		opts.Shared = true
		v := viewtest.CatchUp(t, s.Client, opts)
		viewtest.Await(t, "it has its share", func() bool { return v.Status().Partitions[0].Owned })
		s.Proxy.Down()
		viewtest.Await(t, "it has lost its share", func() bool { return !v.Status().Partitions[0].Owned })
		s.Client.Close()
		s.Proxy.Up()
		require.ErrorIs(t, v.Result(t), reader.ErrClosed)
	})
}

func TestAViewMaySkipThatOneTopicIsDeletedAndAnotherHasFewerPartitions(t *testing.T) {
	scenario.RunDirectWithoutAutoCreation(t, func(t *testing.T, s *scenario.Stage, prefix string) {
		deleted, shrunk := prefix+"deleted", prefix+"shrunk"
		s.CreateTopic(t, deleted, 0)
		s.CreateTopic(t, shrunk, 2)
		opts := viewtest.Options(deleted, new(viewtest.Tally).Handle)
		opts.Topics = append(opts.Topics, shrunk)
		viewtest.CatchUp(t, s.Client, opts).Stop(t)
		s.Delete(t, deleted)
		s.Delete(t, shrunk)
		s.CreateTopic(t, shrunk, 1)

		opts.SkipLost = skipUnknown
		gaps := make(chan string, 100)
		opts.Reader.OnGap = func(gap reader.Gap) {
			if gap.Deleted { // the partition that is back has a gap too
				gaps <- gap.Partition
			}
		}
		viewtest.CatchUp(t, s.Client, opts)
		assert.ElementsMatch(t, []string{deleted, testbroker.Partition(shrunk, 1)}, []string{viewtest.Receive(t, gaps), viewtest.Receive(t, gaps)})
	})
}

func TestAWaitForTheStartOfAnEmptyLedgerEnds(t *testing.T) {
	scenario.RunRealDirect(t, testbroker.Shared, func(t *testing.T, s *scenario.Stage) {
		ctx, topic := testbroker.Context(t), s.Topic(t)
		s.Send(t, topic, testbroker.Messages{Count: 2})
		s.RollLedger(t, topic)
		idleCursor := viewtest.Through(t, topic, pulsar.NewMessageID(slices.Max(s.Real.Ledgers(t, topic)), -1, -1, 0))
		var tally viewtest.Tally
		require.NoError(t, viewtest.Start(t, s.Client, viewtest.Options(topic, tally.Handle)).WaitFor(ctx, idleCursor))
		assert.Equal(t, []int{0, 1}, tally.Numbers())

		r := s.Open(t, reader.Options{Topics: []string{topic}, TrackDone: true})
		r.Done(scenario.Next(t, r))
		require.ErrorIs(t, r.WaitFor(scenario.Briefly(t), idleCursor), context.DeadlineExceeded)
		r.Done(scenario.Next(t, r))
		require.NoError(t, r.WaitFor(ctx, idleCursor))
	})
}

func TestAStandbyLearnsThatItsTopicIsTerminated(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		opts := viewtest.Options(topic, new(viewtest.Tally).Handle)
		opts.Shared = true
		views := []viewtest.View{viewtest.CatchUp(t, s.Client, opts), viewtest.CatchUp(t, s.NewClient(t, s.ClientOptions()), opts)}
		s.Send(t, topic, testbroker.Messages{Count: 2})
		for _, v := range views {
			require.NoError(t, v.WaitForHead(testbroker.Context(t)))
			require.False(t, v.Status().Terminated)
		}
		s.Terminate(t, topic)
		for _, v := range views {
			viewtest.Await(t, "it knows", func() bool { return v.Status().Terminated })
		}
	})
}
