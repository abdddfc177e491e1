package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

func TestSeekBackAfterReadingAllDeliversFromTheTarget(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		r := s.Read(t, topic.name, seek.Earliest())
		require.Equal(t, testbroker.Numbers(0, 10), scenario.Drain(t, r))

		for first, target := range map[int]seek.Target{
			0: seek.Earliest(), 2: seek.Time(topic.at2), 5: scenario.At(topic.ids[5]),
			7: scenario.After(topic.ids[6]), 9: scenario.At(topic.ids[9]),
		} {
			scenario.Seek(t, r, target)
			require.Equal(t, testbroker.Numbers(first, 10), scenario.Drain(t, r), "from %s", target)
		}
		scenario.RequireNothingMore(t, r)
	}))
}

func TestSeekToTheEndHasNothingUntilTheNextSend(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		r := s.Read(t, topic.name, seek.Earliest())
		require.True(t, scenario.HasNext(t, r))

		for i, target := range []seek.Target{scenario.After(topic.ids[9]), seek.Latest()} {
			scenario.Seek(t, r, target)
			scenario.RequireNothingMore(t, r)
			s.Send(t, topic.name, testbroker.Messages{First: 10 + i, Count: 1, Batch: batch})
			require.Equal(t, []int{10 + i}, scenario.Drain(t, r))

			scenario.Seek(t, r, seek.Earliest())
			require.True(t, scenario.HasNext(t, r))
		}
	}))
}

func TestOpenAtLatestSeesEveryLaterMessageThroughHasNext(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		r := s.Read(t, topic.name, seek.Latest())
		s.Send(t, topic.name, testbroker.Messages{First: 10, Count: 100, Batch: batch})
		require.Equal(t, testbroker.Numbers(10, 110), scenario.Drain(t, r))
	}))
}

func TestEmptyTopicHasNothingFromAnyTargetUntilASend(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := s.Topic(t)
		head, err := s.Read(t, topic, seek.Earliest()).Head(testbroker.Context(t))
		require.NoError(t, err)
		early := pulsar.NewMessageID(0, 0, 0, 0)
		readers := map[string]*reader.Reader{"no target": s.Read(t, topic, seek.Target{})}
		for _, target := range []seek.Target{
			seek.Earliest(), seek.Latest(), seek.Last(3), seek.Time(time.Now().Add(-time.Hour)),
			seek.Time(testbroker.Instant()), seek.Resume(position.Set{}), seek.Resume(head), scenario.At(early),
		} {
			readers["opened at "+target.String()] = s.Read(t, topic, target)
			r := s.Read(t, topic, seek.Earliest())
			scenario.Seek(t, r, target)
			readers["moved to "+target.String()] = r
		}
		for name, r := range readers {
			require.False(t, scenario.HasNext(t, r), name)
			require.False(t, scenario.HasNext(t, r), name)
		}
		s.Send(t, topic, testbroker.Messages{Count: 1, Batch: batch})
		for name, r := range readers {
			require.Equal(t, []int{0}, scenario.Drain(t, r), name)
		}
	}))
}

func TestAtAndAfterEachSlotOfABatch(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		ids := s.Send(t, topic, testbroker.Messages{Count: 10, Batch: 10})
		moved := s.Read(t, topic, seek.Latest())
		check := func(target seek.Target, first int) {
			scenario.Seek(t, moved, target)
			require.Equal(t, testbroker.Numbers(first, 10), scenario.Drain(t, moved), "moved to %s", target)
			opened := s.Read(t, topic, target)
			require.Equal(t, testbroker.Numbers(first, 10), scenario.Drain(t, opened), "opened at %s", target)
			require.NoError(t, opened.Close())
		}
		for slot, id := range ids {
			check(scenario.At(id), slot)
			// Text has no batch size, so the reader cannot tell which slot is the last.
			typed, err := seek.Parse("after "+position.Of(id).String(), time.Now())
			require.NoError(t, err)
			check(typed, slot+1)
			check(scenario.After(id), slot+1)
		}
		entry := pulsar.NewMessageID(ids[0].LedgerID(), ids[0].EntryID(), -1, -1)
		check(scenario.At(entry), 0)
		check(scenario.After(entry), 10)
	})
}

func TestNextStraightAfterSeekIsTheTarget(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		ids := s.Send(t, topic, testbroker.Messages{Count: 50})
		s.RollLedger(t, topic)
		ids = append(ids, s.Send(t, topic, testbroker.Messages{First: 50, Count: 50, Batch: 7})...)
		r := s.Read(t, topic, seek.Earliest())
		for i := range 500 {
			n := i * 37 % len(ids)
			scenario.Seek(t, r, scenario.At(ids[n]))
			require.Equal(t, []int{n}, scenario.Take(t, r, 1), "seek %d", i)
		}
	})
}

func TestNothingOldIsReturnedOnceSeekHas(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		r := s.Read(t, topic.name, seek.Latest())
		ctx := testbroker.Context(t)
		var m reader.Message
		next := func() (err error) {
			m, err = r.Next(ctx)
			return err
		}

		waiting := inBackground(next)
		requireStillWaiting(t, waiting)
		scenario.Seek(t, r, scenario.At(topic.ids[3]))
		require.NoError(t, awaitResult(t, waiting))
		require.Equal(t, 3, testbroker.Number(m))

		// A Next that races with a seek comes wholly before it, or wholly after.
		for range 25 {
			scenario.Seek(t, r, seek.Earliest())
			racing := inBackground(next)
			scenario.Seek(t, r, scenario.At(topic.ids[7]))
			require.NoError(t, awaitResult(t, racing))
			got := append([]int{testbroker.Number(m)}, scenario.Drain(t, r)...)
			require.Contains(t, [][]int{{0, 7, 8, 9}, {7, 8, 9}}, got)
		}
	}))
}

func TestSeekWhoseReplyIsLateOrLostLeavesTheOldPosition(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		for name, fault := range map[string]struct{ begin, end func() }{
			"late": {s.Proxy.Stall, s.Proxy.Resume},
			"lost": {
				func() { s.Proxy.Filter(func(f testbroker.Frame) bool { return !f.Reply }) },
				func() { s.Proxy.Filter(nil); s.Proxy.Drop() },
			},
		} {
			for _, target := range []seek.Target{scenario.At(topic.ids[1]), seek.Time(topic.at2), seek.Latest()} {
				r := s.Read(t, topic.name, seek.Earliest())
				require.Equal(t, testbroker.Numbers(0, 5), scenario.Take(t, r, 5))
				before := r.Position()

				fault.begin()
				err := r.Seek(scenario.Briefly(t), target)
				fault.end()

				require.ErrorIs(t, err, context.DeadlineExceeded, "%s reply, to %s", name, target)
				requireSameSet(t, before, r.Position())
				require.Equal(t, testbroker.Numbers(5, 10), scenario.Drain(t, r), "%s reply, to %s", name, target)
				require.NoError(t, r.Close())
			}
		}
	}))
}

func TestResumeFromTheVeryFirstEntryIsNotEarliest(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		require.Zero(t, topic.ids[0].EntryID())
		r := s.Read(t, topic.name, seek.Earliest())
		untouched := r.Position()
		scenario.Take(t, r, 1)
		text, err := json.Marshal(r.Position())
		require.NoError(t, err)
		var saved position.Set
		require.NoError(t, json.Unmarshal(text, &saved))

		for _, from := range []seek.Target{
			seek.Resume(saved), seek.Resume(setThrough(t, topic.name, topic.ids[0])), scenario.After(topic.ids[0]),
		} {
			require.Equal(t, testbroker.Numbers(1, 10), scenario.Drain(t, s.Read(t, topic.name, from)), "from %s", from)
		}
		require.Equal(t, testbroker.Numbers(0, 10), scenario.Drain(t, s.Read(t, topic.name, seek.Resume(untouched))))
	}))
}

func TestPositionBeyondTheEndIsAnError(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := newTimedTopic(t, s.Broker, batch)
		last := topic.ids[9]
		r := s.Read(t, topic.name, scenario.At(topic.ids[8]))
		for _, beyond := range []pulsar.MessageID{
			pulsar.NewMessageID(last.LedgerID(), last.EntryID()+5, 0, 0),
			pulsar.NewMessageID(last.LedgerID()+1_000_000, 0, 0, 0),
		} {
			for _, target := range []seek.Target{
				scenario.At(beyond), scenario.After(beyond), seek.Resume(setThrough(t, topic.name, beyond)),
			} {
				_, err := reader.Open(testbroker.Context(t), s.Client, reader.Options{Topics: []string{topic.name}, From: target})
				require.ErrorIs(t, err, reader.ErrBadTarget, "opening at %s", target)
				require.ErrorContains(t, err, topic.name)
				require.ErrorContains(t, err, fmt.Sprintf("%d:%d", beyond.LedgerID(), beyond.EntryID()))
				require.ErrorIs(t, r.Seek(testbroker.Context(t), target), reader.ErrBadTarget)
			}
		}
		require.Equal(t, []int{8, 9}, scenario.Drain(t, r))
	}))
}

func TestTargetThatNamesNoPlaceIsAnError(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := newTimedTopic(t, s.Broker, 0)
		r := s.Read(t, topic.name, scenario.At(topic.ids[8]))
		for name, target := range map[string]seek.Target{
			"zero target":     {},
			"at no position":  seek.At(position.Position{}),
			"after none":      seek.After(position.Position{}),
			"negative count":  seek.Last(-1),
			"no shared topic": seek.Resume(setThrough(t, testbroker.TopicName(), topic.ids[0])),
		} {
			assert.ErrorIs(t, r.Seek(testbroker.Context(t), target), reader.ErrBadTarget, name)
		}
		require.Equal(t, []int{8, 9}, scenario.Drain(t, r))
	})
}
