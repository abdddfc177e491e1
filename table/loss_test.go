package table_test

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/table"
)

// A watched table records its changes.
type watched struct {
	*table.Table[string]
	changes
}

func watch(t *testing.T, s *scenario.Stage, opts table.Options[string]) *watched {
	t.Helper()
	w := &watched{}
	opts.OnChange = w.hear
	w.Table = open(t, s, opts)
	w.take()
	return w
}

func on(topics ...string) table.Options[string] { return table.Options[string]{Topics: topics} }

// cutOff returns when the table has lost the connection of each of its partitions.
func (w *watched) cutOff(t *testing.T, s *scenario.Stage) {
	t.Helper()
	s.Proxy.Down()
	viewtest.Await(t, "the table is cut off", func() bool {
		for _, part := range w.Status().Partitions {
			if part.Err == nil {
				return false
			}
		}
		return true
	})
}

func (w *watched) requireCurrent(t *testing.T, want map[string]string) {
	t.Helper()
	require.NoError(t, w.WaitForHead(testbroker.Context(t)))
	require.Equal(t, want, maps.Collect(w.All()))
	viewtest.Await(t, "the table is ready", func() bool { return ready(w) })
	require.NoError(t, w.Status().Err)
}

func (w *watched) requireInDoubt(t *testing.T, want map[string]string) {
	t.Helper()
	require.ErrorAs(t, w.WaitForHead(testbroker.Context(t)), new(*reader.LostError))
	require.Equal(t, want, maps.Collect(w.All()))
	require.ErrorAs(t, w.Status().Err, new(*reader.LostError))
	require.False(t, w.Status().CaughtUp)
	require.False(t, ready(w))
}

func served(probe http.Handler) string {
	answer := httptest.NewRecorder()
	probe.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/", nil))
	return answer.Body.String()
}

func TestATableKeepsKeysThatRetentionHasTakenAndIsNotReady(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		s.Put(t, topic, "secret=1", "b=1", "c=1")
		w := watch(t, s, on(topic))

		w.cutOff(t, s)
		s.Trim(t, topic, s.Put(t, topic, "b=2")[0])
		id := s.Put(t, topic, "c=2", "d=2")[1]
		s.Proxy.Up()
		w.requireInDoubt(t, map[string]string{"secret": "1", "b": "1", "c": "2", "d": "2"})
		assert.ElementsMatch(t, []string{"c=2", "d=2"}, w.take())
		assert.ErrorContains(t, w.WaitForID(testbroker.Context(t), topic, id), "open a new table")
		assert.NotContains(t, served(w), "secret")

		s.Put(t, topic, "b=3", "secret")
		w.requireInDoubt(t, map[string]string{"b": "3", "c": "2", "d": "2"}) // other keys may have been in the gap
		assert.Equal(t, []string{"b=3", "secret"}, w.take())
	})
}

func TestATableKeepsItsKeysAcrossUnloadsThatTrimAll(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		last := s.Put(t, topic, "a=1", "b=1")[1]
		w := watch(t, s, on(topic))
		s.Unload(t, topic)
		s.Trim(t, topic, last)
		s.Unload(t, topic)
		s.Put(t, topic, "c=1")
		w.requireCurrent(t, map[string]string{"a": "1", "b": "1", "c": "1"})
		assert.Equal(t, []string{"c=1"}, w.take())
	})
}

func TestAnOutageThatLosesNothingLeavesATableReady(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		old := s.Put(t, topic, "a=1")[0]
		s.RollLedger(t, topic)
		s.Put(t, topic, "b=1")
		w := watch(t, s, on(topic))
		w.cutOff(t, s)
		s.Trim(t, topic, old)
		s.Put(t, topic, "b")
		s.Proxy.Up()
		w.requireCurrent(t, map[string]string{"a": "1"})
	})
}

func TestATableWithNoKeyLeftStillTellsOfKeysThatItMissed(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		s.Put(t, topic, "a=1", "a")
		w := watch(t, s, on(topic))
		w.cutOff(t, s)
		s.Trim(t, topic, s.Put(t, topic, "missed=1")[0])
		s.Put(t, topic, "b=1")
		s.Proxy.Up()
		w.requireInDoubt(t, map[string]string{"b": "1"})
	})
}

func TestATableThatNeverHadAKeyRecoversFromAGapThatShowsNoMessage(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		w := watch(t, s, on(topic))
		w.cutOff(t, s)
		s.Unload(t, topic)
		s.Unload(t, topic)
		s.Put(t, topic, "a=1")
		s.Proxy.Up()
		w.requireCurrent(t, map[string]string{"a": "1"})
	})
}

func TestATableThatNeverHadAKeyTakesWhatItMissedFromTheCompactedCopy(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		w := watch(t, s, on(topic))
		w.cutOff(t, s)
		id := s.Put(t, topic, "a=1", "b=1", "b")[0]
		s.Compact(t, topic)
		s.Trim(t, topic, id)
		s.Proxy.Up()
		w.requireCurrent(t, map[string]string{"a": "1"})
	})
}

func TestATableThatNeverHadAKeyTellsOfAProducerWhoseFirstMessagesAreGone(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		w := watch(t, s, on(topic))
		w.cutOff(t, s)
		producer, err := s.Broker.Client(t).CreateProducer(pulsar.ProducerOptions{Topic: topic, DisableBatching: true})
		require.NoError(t, err)
		defer producer.Close()
		put := func(key string) pulsar.MessageID {
			id, err := producer.Send(testbroker.Context(t), &pulsar.ProducerMessage{Key: key, Payload: []byte("1")})
			require.NoError(t, err)
			return id
		}
		s.Trim(t, topic, put("missed"))
		put("b")
		s.Proxy.Up()
		w.requireInDoubt(t, map[string]string{"b": "1"})
	})
}

func TestATableThatNeverHadAKeyTellsOfMessagesThatAreKnownToBeLost(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		w := watch(t, s, on(topic))
		w.cutOff(t, s)
		s.Trim(t, topic, s.Put(t, topic, "a=1", "b=1", "c=1")[0])
		s.Proxy.Up()
		w.requireInDoubt(t, map[string]string{})
	})
}

func TestACompactionThatCameAfterRetentionProvesNoDeletion(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		first := s.Put(t, topic, "a=1")[0]
		w := watch(t, s, on(topic))
		w.cutOff(t, s)
		s.Trim(t, topic, first)
		for _, value := range []string{"1", "2"} { // the second time the table knows of the compaction
			id := s.Put(t, topic, "b="+value)[0]
			s.Compact(t, topic)
			s.Trim(t, topic, id)
			s.Proxy.Up()
			w.requireInDoubt(t, map[string]string{"a": "1", "b": value})
			assert.Equal(t, []string{"b=" + value}, w.take())
			w.cutOff(t, s)
		}
	})
}

func TestATableOfACompactedTopicHearsOfDeletionsThatItMissed(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		s.Put(t, topic, "oldest=1", "a=0")
		s.RollLedger(t, topic)
		s.Put(t, topic, "a=1", "b=1")
		s.Compact(t, topic)
		w := watch(t, s, on(topic))
		miss := func(deletions ...string) {
			w.cutOff(t, s)
			id := s.Put(t, topic, deletions...)[0]
			s.Compact(t, topic)
			s.Trim(t, topic, id)
			s.Proxy.Up()
		}

		miss("oldest")
		w.requireCurrent(t, map[string]string{"a": "1", "b": "1"})
		assert.Equal(t, []string{"oldest"}, w.take())
		miss("a", "b")
		w.requireCurrent(t, map[string]string{})
		assert.ElementsMatch(t, []string{"a", "b"}, w.take())
	})
}

func TestALossInOneTopicPutsNoKeyOfAnotherInDoubt(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		prefix := testbroker.TopicName()
		stays, goes := prefix+"-stays", prefix+"-goes"
		s.CreateTopic(t, stays, 0)
		s.CreateTopic(t, goes, 0)
		old := s.Put(t, stays, "old=1")[0]
		s.RollLedger(t, stays)
		s.Put(t, stays, "new=1")
		s.Put(t, goes, "gone=1")
		w := watch(t, s, table.Options[string]{Pattern: prefix + "-.*"})
		s.Trim(t, stays, old)
		s.Delete(t, goes)
		viewtest.Await(t, "its key has gone", func() bool { return w.Len() != 3 })
		w.requireCurrent(t, map[string]string{"old": "1", "new": "1"})
		assert.Equal(t, []string{"gone"}, w.take())
	})
}

// The broker does that to an inactive topic, so it says nothing about the keys.
func TestANamedTopicThatIsDeletedAndComesBackDeletesNoKey(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		s.Put(t, topic, "a=1")
		w := watch(t, s, on(topic))
		s.Delete(t, topic)
		viewtest.Await(t, "the table has noticed", func() bool { return w.Status().Err != nil })
		s.Put(t, topic, "b=1")
		w.requireInDoubt(t, map[string]string{"a": "1", "b": "1"})
		assert.Equal(t, []string{"b=1"}, w.take())
	})
}

func TestATableRecoversFromALossInEachOfItsPartitions(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.PartitionedTopic(t, 3)
		keys := []string{"a", "b", "c"}
		for i, key := range keys {
			s.Put(t, testbroker.Partition(topic, i), key+"=1", key+"-gone=1")
		}
		w := watch(t, s, on(topic))
		w.cutOff(t, s)
		for i, key := range keys {
			partition := testbroker.Partition(topic, i)
			id := s.Put(t, partition, key+"-gone")[0]
			s.Compact(t, partition)
			s.Trim(t, partition, id)
		}
		s.Proxy.Up()
		w.requireCurrent(t, map[string]string{"a": "1", "b": "1", "c": "1"})
		assert.ElementsMatch(t, []string{"a-gone", "b-gone", "c-gone"}, w.take())
	})
}

func TestANewTableHoldsWhatRetentionHasLeft(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		s.Trim(t, topic, s.Put(t, topic, "expired=1")[0])
		s.Put(t, topic, "a=1")
		watch(t, s, on(topic)).requireCurrent(t, map[string]string{"a": "1"})
	})
}

func TestDeletingThePatternsTopicThatLostMessagesEndsTheDoubt(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		prefix := testbroker.TopicName()
		stays, goes := prefix+"-stays", prefix+"-goes"
		s.CreateTopic(t, stays, 0)
		s.CreateTopic(t, goes, 0)
		s.Put(t, stays, "kept=1")
		s.Put(t, goes, "gone=1")
		w := watch(t, s, table.Options[string]{Pattern: prefix + "-.*"})
		w.cutOff(t, s)
		s.Trim(t, goes, s.Put(t, goes, "missed=1")[0])
		s.Proxy.Up()
		w.requireInDoubt(t, map[string]string{"kept": "1", "gone": "1"})

		s.Delete(t, goes) // it has given the reload nothing, so no gap comes before its end
		viewtest.Await(t, "its key has gone", func() bool { return w.Len() == 1 })
		w.requireCurrent(t, map[string]string{"kept": "1"})
		assert.Equal(t, []string{"gone"}, w.take())
	})
}
