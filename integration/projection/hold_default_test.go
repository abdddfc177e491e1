package projection_test

import (
	"context"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/internal/wire"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// A heldView has default options and a checkpoint on disk, and reads a topic with no retention.
type heldView struct {
	*scenario.Stage
	feed
	t     *testing.T
	tally *viewtest.Tally
	opts  projection.Options
}

func newHeldView(t *testing.T, s *scenario.Stage) *heldView {
	topic := s.Topic(t)
	if s.Real != nil {
		s.Real.SetRetention(t, topic, 0)
	}
	return heldViewOf(t, s, topic)
}

func heldViewOf(t *testing.T, s *scenario.Stage, topic string) *heldView {
	v := &heldView{Stage: s, feed: feed{broker: s.Broker, topic: topic}, t: t, tally: new(viewtest.Tally)}
	v.opts = viewtest.Options(topic, v.tally.Handle)
	file := checkpoint.NewFile(filepath.Join(t.TempDir(), "view.json"))
	t.Cleanup(func() { _ = file.Close() })
	v.opts.Store = file
	return v
}

func (v *heldView) catchUp() viewtest.View { return viewtest.CatchUp(v.t, v.Client, v.opts) }

// runOnce catches up and stops.
func (v *heldView) runOnce() { v.catchUp().Stop(v.t) }

// letLedgersGo closes the open ledger, and has the broker remove all that no subscription keeps. It then
// loads the topic again, so that it has forgotten what the last entry was.
func (v *heldView) letLedgersGo() {
	for range 2 {
		v.Unload(v.t, v.topic)
		require.NoError(v.t, v.Controls.Sweep(testbroker.Context(v.t), v.topic))
	}
}

// oldest is the number of the oldest stored message, or -1.
func (v *heldView) oldest() int {
	r := v.Open(v.t, reader.Options{Topics: []string{v.topic}})
	defer r.Close()
	if !scenario.HasNext(v.t, r) {
		return -1
	}
	return testbroker.Number(scenario.Next(v.t, r))
}

func (v *heldView) awaitOldest(number int) {
	viewtest.Await(v.t, "the ledgers have gone", func() bool { return v.oldest() == number })
}

// emptyTheLog has the view catch up and stop, and the broker remove every message. A broker that
// unloads the topic at once may lose the hold's last move, which the next run then repeats.
func (v *heldView) emptyTheLog() {
	viewtest.Await(v.t, "the ledgers have gone", func() bool {
		v.runOnce()
		v.letLedgersGo()
		return v.oldest() == -1
	})
}

// hasHold asks in the way that makes no hold.
func hasHold(t *testing.T, client pulsar.Client, partition string) bool {
	var cursor source.Cursor
	var err error
	// The broker fences the name for a moment after anyone has asked in this way.
	viewtest.Await(t, "the broker answers", func() bool {
		opts := source.CursorOptions{Partition: layout.Of(partition), Subscription: holdName}
		cursor, err = client.(source.CursorProvider).OpenCursor(testbroker.Context(t), opts)
		return !source.IsBetweenOwners(err)
	})
	if err == nil {
		cursor.Close()
		return false
	}
	require.ErrorIs(t, err, source.ErrCursorDurable)
	return true
}

func TestADefaultViewGetsAllThatWasWrittenWhileItWasDown(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		v := newHeldView(t, s)
		v.send(t, 10)
		v.emptyTheLog()
		v.send(t, 1000)
		v.letLedgersGo()
		v.send(t, 5)
		v.opts.Reader.OnGap = func(gap reader.Gap) { t.Errorf("a gap where nothing is missing: %v", gap) }
		assert.NoError(t, v.catchUp().Status().HoldErr)
		assert.Equal(t, testbroker.Numbers(0, 1015), v.tally.Numbers())
	})
}

func TestADefaultViewKeepsTheFirstMessagesOfATopicThatItFoundEmpty(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		v := newHeldView(t, s)
		v.runOnce()
		v.send(t, 10)
		v.letLedgersGo()
		v.runOnce()
		assert.Equal(t, testbroker.Numbers(0, 10), v.tally.Numbers())
	})
}

func TestAHoldKeepsAChunkedMessageUntilItIsHandled(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		v := newHeldView(t, s)
		v.runOnce()
		chunks := scenario.Chunks(time.Now(), 1)
		scenario.Scribe(t, s, v.topic, chunks[0], scenario.Entry(time.Now(), 0))
		v.runOnce()
		v.letLedgersGo()
		scenario.Scribe(t, s, v.topic, chunks[1:]...)
		v.runOnce()
		require.NoError(t, v.Controls.Sweep(testbroker.Context(t), v.topic))
		v.emptyTheLog()
		scenario.Scribe(t, s, v.topic, scenario.Entry(time.Now(), 2))
		v.runOnce()
		assert.Equal(t, []int{0, 1, 2}, v.tally.Numbers())
	})
}

func TestTheHoldOfAStoppedViewDoesNotPreventADelete(t *testing.T) {
	scenario.RunRealDirect(t, testbroker.Shared, func(t *testing.T, s *scenario.Stage) {
		v := newHeldView(t, s)
		v.runOnce()
		v.send(t, 10)
		viewtest.Await(t, "only the hold is left", func() bool {
			all := subscriptions(t, s.Real, v.topic)
			return len(all) == 1 && len(all[holdName].Consumers) == 0
		})
		s.Real.REST(t, http.MethodDelete, v.topic+"?force=false", nil, nil)
		require.ErrorIs(t, projection.ReleaseHold(testbroker.Context(t), s.Client, viewtest.Name, v.opts.Topics), reader.ErrNotFound)
	})
}

func recordedReading(t *testing.T, store checkpoint.Store) *checkpoint.Reading {
	record, err := store.Load(testbroker.Context(t), viewtest.Name)
	require.NoError(t, err)
	return record.Reading
}

func TestTheRecordSaysHowItsViewLastRead(t *testing.T) {
	scenario.RunMemoryDirect(t, pulsartest.Options{}, func(t *testing.T, s *scenario.Stage) {
		v := newHeldView(t, s)
		v.runOnce()
		v.opts.NoHold, v.opts.Reader.ReadCompacted = true, true
		v.runOnce()
		assert.Equal(t, &checkpoint.Reading{Compacted: true}, recordedReading(t, v.opts.Store))
	})
}

func TestWhichViewsHold(t *testing.T) {
	type wrapped struct{ checkpoint.Store }
	scenario.RunMemoryDirect(t, pulsartest.Options{}, func(t *testing.T, s *scenario.Stage) {
		for name, c := range map[string]struct {
			change func(*projection.Options)
			holds  bool
		}{
			"on disk":             {func(*projection.Options) {}, true},
			"shared":              {func(o *projection.Options) { o.Shared = true }, true},
			"NoHold":              {func(o *projection.Options) { o.NoHold = true }, false},
			"in memory":           {func(o *projection.Options) { o.Store = checkpoint.NewMemory() }, false},
			"in memory, wrapped":  {func(o *projection.Options) { o.Store = wrapped{checkpoint.NewMemory()} }, false},
			"in memory with Hold": {func(o *projection.Options) { o.Store, o.Hold = checkpoint.NewMemory(), true }, true},
		} {
			v := newHeldView(t, s)
			c.change(&v.opts)
			v.runOnce()
			assert.Equal(t, c.holds, hasHold(t, s.Client, v.topic), name)
			assert.Equal(t, &checkpoint.Reading{Holds: c.holds}, recordedReading(t, v.opts.Store), name)
			require.NoError(t, viewtest.New(t, s.Client, v.opts).Rewind(testbroker.Context(t), seek.Earliest()))
			assert.Equal(t, c.holds, hasHold(t, s.Client, v.topic), "%s, after a rewind", name)
		}

		opts := newHeldView(t, s).opts
		opts.Hold, opts.NoHold = true, true
		_, err := projection.New(s.Client, opts)
		assert.ErrorContains(t, err, "both Hold and NoHold")
	})
}

func TestAViewGoesOnWithoutAHoldThatMayNotBeCreated(t *testing.T) {
	scenario.RunRealDirect(t, testbroker.Shared, func(t *testing.T, s *scenario.Stage) {
		ctx, namespace := testbroker.Context(t), s.Real.Namespace(t)
		s.Real.REST(t, http.MethodPost, "namespaces/"+namespace+"/autoSubscriptionCreation", map[string]bool{"allowAutoSubscriptionCreation": false}, nil)
		v := heldViewOf(t, s, s.Real.TopicIn(t, namespace, 0))
		v.send(t, 10)
		running := v.catchUp()
		assert.Equal(t, testbroker.Numbers(0, 10), v.tally.Numbers())
		viewtest.Await(t, "the status says so", func() bool { return running.Status().HoldErr != nil })
		assert.ErrorContains(t, running.Status().HoldErr, "allowAutoSubscriptionCreation")
		running.Stop(t)

		require.NoError(t, running.Rewind(ctx, seek.Earliest()))
		require.NoError(t, projection.ReleaseHold(ctx, s.Client, viewtest.Name, v.opts.Topics))
		assert.False(t, hasHold(t, s.Client, v.topic))
	})
}

func TestAHoldDoesNotTakeTheOnlySubscriptionThatATopicAllows(t *testing.T) {
	scenario.RunMemoryDirect(t, pulsartest.Options{MaxSubscriptions: 1}, func(t *testing.T, s *scenario.Stage) {
		v := newHeldView(t, s)
		for range 2 {
			v.send(t, 10)
			running := v.catchUp()
			viewtest.Await(t, "the status says so", func() bool { return running.Status().HoldErr != nil })
			assert.ErrorContains(t, running.Status().HoldErr, "maxSubscriptionsPerTopic")
			running.Stop(t)
		}
		assert.Equal(t, testbroker.Numbers(0, 20), v.tally.Numbers())
	})
}

func TestATopicThatTheStockClientCannotNameIsHeldAndShared(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := "persistent://public/default/" + strings.TrimPrefix(testbroker.TopicName(), "persistent://public/default/") + "-partition-0-billing-DLQ"
		s.CreateTopic(t, topic, 0)
		scenario.Scribe(t, s, topic, scenario.Entry(time.Now(), 0))
		v := heldViewOf(t, s, topic)
		v.opts.Shared, v.opts.Hold = true, true
		v.runOnce()
		assert.Equal(t, []int{0}, v.tally.Numbers())
		require.True(t, hasHold(t, s.Client, topic))
		require.NoError(t, projection.ReleaseHold(testbroker.Context(t), s.Client, viewtest.Name, v.opts.Topics))
		assert.False(t, hasHold(t, s.Client, topic))
	})
}

func TestAViewThatIsCaughtUpTripsNoBacklogQuota(t *testing.T) {
	quotas := map[string]map[string]any{
		"destination_storage": {"limitSize": 10, "limitTime": -1, "policy": "producer_exception"},
		"message_age":         {"limitSize": -1, "limitTime": 1, "policy": "producer_exception"},
	}
	for kind, quota := range quotas {
		t.Run(kind, func(t *testing.T) {
			scenario.RunRealDirect(t, testbroker.Shared, func(t *testing.T, s *scenario.Stage) {
				namespace := s.Real.UnretainedNamespace(t)
				v := heldViewOf(t, s, s.Real.TopicIn(t, namespace, 0))
				v.runOnce()
				v.send(t, 10)
				marker := scenario.Entry(time.Now(), 99)
				marker.Marker = wire.Some[int32](replicationMarker)
				scenario.Scribe(t, s, v.topic, marker, marker)
				s.RollLedger(t, v.topic) // the broker tells an entry's age by when its ledger was closed
				scenario.Scribe(t, s, v.topic, marker)
				s.Real.REST(t, http.MethodPost, "namespaces/"+namespace+"/backlogQuota?backlogQuotaType="+kind, quota, nil)

				producers := s.StockClient(t)
				admitsProducers := func() bool {
					producer, err := producers.CreateProducer(pulsar.ProducerOptions{Topic: v.topic})
					if err == nil {
						producer.Close()
					}
					return err == nil
				}
				viewtest.Await(t, "the backlog of a stopped view trips the quota", func() bool { return !admitsProducers() })
				v.catchUp()
				viewtest.Await(t, "the hold has no backlog", func() bool { return subscriptions(t, s.Real, v.topic)[holdName].MsgBacklog == 0 })
				assert.True(t, admitsProducers())
				assert.Equal(t, testbroker.Numbers(0, 10), v.tally.Numbers())
			})
		})
	}
}

// replicationMarker is REPLICATED_SUBSCRIPTION_SNAPSHOT_REQUEST, which a broker sends to no consumer.
const replicationMarker = 10

func TestAnIdleViewLeavesItsHoldToTheProcessThatTakesOver(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		v := newHeldView(t, s)
		v.opts.Store, v.opts.Hold = checkpoint.NewMemory(), true // a file would refuse the second process
		v.send(t, 10)
		old := v.catchUp()
		next := viewtest.CatchUp(t, s.NewClient(t, s.ClientOptions()), v.opts)
		require.ErrorIs(t, old.Result(t), checkpoint.ErrFenced)
		assert.NoError(t, next.Status().HoldErr)
	})
}

func TestAPartitionThatIsAddedUnderAViewIsHeld(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		v := heldViewOf(t, s, s.PartitionedTopic(t, 1))
		running := v.catchUp()
		s.GrowTopic(t, v.topic, 2)
		viewtest.Await(t, "the view has the new partition", func() bool {
			parts := running.Status().Partitions
			return len(parts) == 2 && parts[1].Owned
		})
		assert.True(t, hasHold(t, s.Client, testbroker.Partition(v.topic, 1)))
	})
}

func TestANewViewHoldsAPartitionThatIsYetToBeWritten(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		v := heldViewOf(t, s, s.PartitionedTopic(t, 2))
		unwritten := testbroker.Partition(v.topic, 1)
		deleted, err := s.Controls.DeleteIfInactive(testbroker.Context(t), unwritten)
		require.NoError(t, err)
		require.True(t, deleted)
		v.runOnce()
		assert.True(t, hasHold(t, s.Client, unwritten))
	})
}

func TestReleasingAHoldObeysItsContext(t *testing.T) {
	scenario.RunMemoryDirect(t, pulsartest.Options{}, func(t *testing.T, s *scenario.Stage) {
		v := newHeldView(t, s)
		v.runOnce()
		s.Proxy.Filter(func(f testbroker.Frame) bool { return f.Subscription() != holdName })
		require.ErrorIs(t, projection.ReleaseHold(scenario.Briefly(t), s.Client, viewtest.Name, v.opts.Topics), context.DeadlineExceeded)
	})
}
