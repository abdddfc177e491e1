package integration

import (
	"bytes"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// requireEachPartitionInOrder checks that got holds just the wanted numbers, and
// that those of each partition are in order.
func requireEachPartitionInOrder(t *testing.T, partitions int, want, got []int) {
	t.Helper()
	split := func(numbers []int) [][]int {
		each := make([][]int, partitions)
		for _, n := range numbers {
			each[n%partitions] = append(each[n%partitions], n)
		}
		return each
	}
	require.Equal(t, split(want), split(got))
}

func TestSeekIsExactOnEveryPartition(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := s.PartitionedTopic(t, 3)
		s.Send(t, topic, testbroker.Messages{Count: 31, Batch: batch})
		middle := testbroker.Instant()
		s.Send(t, topic, testbroker.Messages{First: 31, Count: 29, Batch: batch})
		r := s.Read(t, topic, seek.Earliest())
		read := scenario.Take(t, r, 17)
		saved := r.Position()
		rest := scenario.Drain(t, r)
		requireEachPartitionInOrder(t, 3, testbroker.Numbers(0, 60), append(read, rest...))

		for _, step := range []struct {
			to   seek.Target
			want []int
		}{
			{seek.Time(middle), testbroker.Numbers(31, 60)},
			{seek.Earliest(), testbroker.Numbers(0, 60)},
			{seek.Resume(saved), rest},
			{seek.Latest(), nil},
		} {
			scenario.Seek(t, r, step.to)
			requireEachPartitionInOrder(t, 3, step.want, scenario.Drain(t, r))
		}
	}))
}

func TestPartitionThatASetLacksStartsAtItsEarliest(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.PartitionedTopic(t, 2)
		ids := s.Send(t, topic, testbroker.Messages{Count: 6})
		r := s.Read(t, topic, seek.Resume(setThrough(t, topic, ids[3])))
		requireEachPartitionInOrder(t, 2, []int{0, 2, 4, 5}, scenario.Drain(t, r))
	})
}

func TestOneIDIsNoTargetForSeveralPartitions(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.PartitionedTopic(t, 3)
		ids := s.Send(t, topic, testbroker.Messages{Count: 6})
		r := s.Read(t, topic, seek.Earliest())
		for _, target := range []seek.Target{scenario.At(ids[4]), scenario.After(ids[4])} {
			_, err := reader.Open(testbroker.Context(t), s.Client, reader.Options{Topics: []string{topic}, From: target})
			for _, err := range []error{err, r.Seek(testbroker.Context(t), target)} {
				require.ErrorIs(t, err, reader.ErrBadTarget)
				for _, wayOut := range []string{`(?i)partition`, `(?i)time`, `(?i)\bset\b|resume`} {
					require.Regexp(t, wayOut, err.Error())
				}
			}
		}
		requireEachPartitionInOrder(t, 3, testbroker.Numbers(0, 6), scenario.Drain(t, r))
	})
}

func TestOnePartitionByNameAgreesWithTheWholeTopic(t *testing.T) {
	scenario.Run(t, scenario.Batched(func(t *testing.T, s *scenario.Stage, batch int) {
		topic := s.PartitionedTopic(t, 3)
		sent := s.Send(t, topic, testbroker.Messages{Count: 30, Batch: batch})
		whole := s.Read(t, topic, seek.Earliest())
		seen := make([]reader.Message, 30)
		for range seen {
			m := scenario.Next(t, whole)
			seen[testbroker.Number(m)] = m
		}

		partition := testbroker.Partition(topic, 1)
		one := s.Read(t, partition, seek.Latest())
		scenario.Seek(t, one, seek.At(seen[7].Position()))
		for n := 7; n < 30; n += 3 {
			m := scenario.Next(t, one)
			require.Equal(t, n, testbroker.Number(m))
			for _, m := range []reader.Message{m, seen[n]} {
				require.Equal(t, partition, m.Topic())
				require.EqualValues(t, 1, m.ID().PartitionIdx())
				require.Equal(t, seen[n].Position().String(), m.Position().String())
				require.Zero(t, position.Of(sent[n]).Compare(m.Position()))
			}
		}
		require.False(t, scenario.HasNext(t, one))
		require.True(t, whole.Position().Covers(one.Position()))
	}))
}

func TestSeekThatFailsOnOnePartitionMovesNone(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.PartitionedTopic(t, 3)
		ids := s.Send(t, topic, testbroker.Messages{Count: 30, Batch: 4})
		r := s.Read(t, topic, seek.Earliest())
		read := scenario.Take(t, r, 15)

		beyond := pulsar.NewMessageID(ids[2].LedgerID(), 1000, 0, 2)
		require.ErrorIs(t, r.Seek(testbroker.Context(t), seek.Resume(setThrough(t, topic, ids[0], ids[1], beyond))), reader.ErrBadTarget)

		slow := []byte(testbroker.Partition(topic, 2))
		s.Proxy.Filter(func(f testbroker.Frame) bool {
			return f.Command != testbroker.CommandSubscribe || !bytes.Contains(f.Bytes, slow)
		})
		require.ErrorIs(t, r.Seek(scenario.Briefly(t), seek.Earliest()), context.DeadlineExceeded)
		s.Proxy.Filter(nil)
		s.Proxy.Drop() // The lost request would wait for its timeout.

		requireEachPartitionInOrder(t, 3, testbroker.Numbers(0, 30), append(read, scenario.Drain(t, r)...))
	})
}

func TestBusyPartitionDoesNotStarveTheOthers(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.PartitionedTopic(t, 3)
		s.Send(t, testbroker.Partition(topic, 0), testbroker.Messages{Count: 5000, Batch: 1000})
		s.Send(t, testbroker.Partition(topic, 1), testbroker.Messages{Count: 100})
		s.Send(t, testbroker.Partition(topic, 2), testbroker.Messages{Count: 100, Batch: 10})
		r := s.Read(t, topic, seek.Earliest())
		require.True(t, scenario.HasNext(t, r))
		_, err := r.Head(testbroker.Context(t))
		require.NoError(t, err)
		// Which is served first is the reader's choice only once all have arrived.
		require.Eventually(t, func() bool {
			return !slices.ContainsFunc(r.Status().Partitions[1:], func(p reader.PartitionStatus) bool {
				lag, known := p.Lag.Messages()
				return !known || lag != 100
			})
		}, testbroker.Patience, 10*time.Millisecond)

		served := make([]int, 3)
		for range 600 {
			served[scenario.Next(t, r).ID().PartitionIdx()]++
		}
		require.Equal(t, []int{400, 100, 100}, served)
	})
}
