package integration

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/wire"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

func TestACompactedReaderGoesBackForWhatAClearedBacklogPassedOver(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		s.Send(t, topic, testbroker.Messages{Count: 400, Size: 2000, Key: strconv.Itoa})
		r := openReplay(t, s, topic, reader.Options{ReadCompacted: true, PrefetchBytes: 40_000})
		require.Len(t, r.take(10), 10)
		require.NoError(t, s.Controls.ClearBacklog(t.Context(), topic))
		s.Send(t, topic, testbroker.Messages{First: 400, Count: 1, Key: strconv.Itoa})
		assert.Equal(t, testbroker.Numbers(10, 401), r.drain())
		assert.Empty(t, r.gaps())
	})
}

func TestAReaderGoesBackThoughTheBacklogIsClearedAgainUnderItsProbe(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		for _, sentAfter := range []int{0, 1} { // with a message, they pass their heads; without, they hear nothing
			topic, client := s.Topic(t), s.Broker.Client(t)
			s.Send(t, topic, testbroker.Messages{Count: 5})
			// The stream and then its probe are each moved before they have asked for anything.
			var subscribed, cleared atomic.Int32
			s.Proxy.Filter(func(f testbroker.Frame) bool {
				if f.Command == testbroker.CommandSubscribe {
					subscribed.Store(1)
				} else if f.Command == testbroker.CommandFlow && subscribed.Swap(0) == 1 && cleared.Load() < 2 {
					assert.NoError(t, s.Controls.ClearBacklog(t.Context(), topic))
					_, err := testbroker.Send(t.Context(), client, topic, testbroker.Messages{First: 4 + int(cleared.Add(1)), Count: sentAfter})
					assert.NoError(t, err)
				}
				return true
			})
			assert.Equal(t, testbroker.Numbers(0, 5+2*sentAfter), scenario.Drain(t, s.Read(t, topic, seek.Earliest())))
		}
	})
}

func TestAReaderGoesBackForWhatWasClearedBeforeItsFirstMessage(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		for _, c := range []struct {
			start     string
			newLedger bool
		}{{"earliest", false}, {"resume", false}, {"resume", true}, {"reconnect", false}, {"reconnect", true}} {
			if c.newLedger && s.Real != nil {
				continue // that takes an unload, which ends the cursor
			}
			t.Run(fmt.Sprint(c), func(t *testing.T) {
				topic, client := s.Topic(t), s.Broker.Client(t)
				s.Send(t, topic, testbroker.Messages{Count: 5})
				// Once armed, the next cursor to ask for anything is moved first. No entry gets through until then.
				var armed, cleared atomic.Bool
				s.Proxy.Filter(func(f testbroker.Frame) bool {
					if f.Command == testbroker.CommandFlow && armed.Swap(false) {
						assert.NoError(t, s.Controls.ClearBacklog(t.Context(), topic))
						if c.newLedger {
							assert.NoError(t, s.Controls.RollLedger(t.Context(), topic))
						}
						_, err := testbroker.Send(t.Context(), client, topic, testbroker.Messages{First: 5, Count: 1})
						assert.NoError(t, err)
						cleared.Store(true)
					}
					return f.Command != testbroker.CommandMessage || cleared.Load()
				})
				var opts reader.Options
				if c.start == "resume" {
					unread, err := reader.Open(testbroker.Context(t), client, reader.Options{Topics: []string{topic}})
					require.NoError(t, err)
					opts.From = seek.Resume(unread.Position())
					require.NoError(t, unread.Close())
				}
				armed.Store(c.start != "reconnect")
				r := openReplay(t, s, topic, opts)
				if c.start == "reconnect" {
					s.Proxy.Down()
					armed.Store(true)
					s.Proxy.Up()
				}
				assert.Equal(t, testbroker.Numbers(0, 6), r.drain())
				assert.Empty(t, r.gaps())
			})
		}
	})
}

func TestAReaderGoesBackForTheRestOfABatchThatWasCleared(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		// The first cursor to ask for anything may be a probe's, which reads the batch to check the position.
		for moved := range int32(2) {
			topic, sender := s.Topic(t), s.Broker.Client(t)
			scribe(t, s, topic, scribeEntry(time.Now(), 0, 1, 2))
			first := openReplay(t, s, topic, reader.Options{})
			require.Equal(t, []int{0}, first.take(1))
			require.NoError(t, first.Close())

			clearAndSend := sync.OnceFunc(func() {
				assert.NoError(t, s.Controls.ClearBacklog(t.Context(), topic))
				_, err := testbroker.Send(t.Context(), sender, topic, testbroker.Messages{First: 3, Count: 1})
				assert.NoError(t, err)
			})
			var flows atomic.Int32
			s.Proxy.Filter(func(f testbroker.Frame) bool {
				if f.Command == testbroker.CommandFlow && flows.Add(1) > moved {
					clearAndSend()
				}
				return true
			})
			r := openReplay(t, s, topic, reader.Options{From: seek.Resume(first.Position())})
			got := r.take(1)
			clearAndSend()
			assert.Equal(t, []int{1, 2, 3}, append(got, r.drain()...))
			assert.Empty(t, r.gaps())
			require.NoError(t, r.Close())
		}
	})
}

func TestAReaderGoesBackForWhatWasPassedOverBeforeALastChunk(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		for _, ownLedger := range []bool{true, false} {
			topic, chunks, between := s.Topic(t), scribeChunks(time.Now(), 2), scribeEntry(time.Now(), 1)
			between.Key = []byte("passed over")
			var ids []pulsar.MessageID
			for _, entries := range [][]wire.Entry{{scribeEntry(time.Now(), 0), chunks[0], chunks[1]}, {between}, {chunks[2]}} {
				ids = append(ids, scribe(t, s, topic, entries...)...)
				if ownLedger {
					s.RollLedger(t, topic)
				}
			}
			var passed atomic.Bool
			s.Proxy.Filter(func(f testbroker.Frame) bool {
				if !bytes.Contains(f.Bytes, between.Key) || passed.Swap(true) {
					return true
				}
				// A broker leaves an entry out by moving the cursor over it, and the direct path asks where that is.
				if s.Path == reader.PathDirect {
					assert.NoError(t, s.Controls.Expire(t.Context(), topic, ids[3].LedgerID(), ids[3].EntryID()))
				}
				return false
			})
			r := openReplay(t, s, topic, reader.Options{})
			assert.Equal(t, []int{0, 1, 2}, r.drain(), "in a ledger of its own: %v", ownLedger)
			assert.Empty(t, r.gaps())
		}
	})
}

func TestChunkedMessagesThatCompactionBrokeAreReadOrReported(t *testing.T) {
	scenario.RunRealDirect(t, testbroker.Shared, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		entries := []wire.Entry{scribeEntry(time.Now(), 0), scribeEntry(time.Now(), 1)}
		entries[0].Key, entries[1].Key = []byte("0"), []byte("1")
		for n := 2; n < 4; n++ {
			for _, chunk := range scribeChunks(time.Now(), n) {
				chunk.Key = []byte(strconv.Itoa(n))
				entries = append(entries, chunk)
			}
		}
		ids := scribe(t, s, topic, entries...)
		s.Compact(t, topic)
		read := func() (numbers []int, unreadable int) {
			r := openReplay(t, s, topic, reader.Options{ReadCompacted: true, Until: seek.Latest()})
			defer r.Close()
			for {
				more, err := r.untilError()
				if numbers = append(numbers, more...); errors.Is(err, io.EOF) {
					return numbers, unreadable
				}
				require.ErrorAs(t, err, new(*reader.UnreadableError))
				require.ErrorContains(t, err, "chunk")
				require.NoError(t, r.Skip(err))
				unreadable++
			}
		}
		numbers, unreadable := read()
		assert.Equal(t, []int{0, 1, 2, 3}, numbers, "from the original log")
		assert.Zero(t, unreadable)

		s.Trim(t, topic, ids[0])
		numbers, unreadable = read()
		assert.Equal(t, []int{0, 1}, numbers)
		assert.Equal(t, 2, unreadable)
	})
}

func TestAnEntryInKafkasFormatIsUnreadable(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic, foreign := s.Topic(t), scribeEntry(time.Now(), 99)
		foreign.Properties = wire.Properties(map[string]string{"entry.format": "kafka"})
		if s.Path == reader.PathDirect { // the stock client drops a batch that it cannot parse
			foreign.Body, foreign.BatchSize, foreign.UncompressedSize = make([]byte, 70), wire.Some[int32](3), 70
		}
		scribe(t, s, topic, scribeEntry(time.Now(), 0), foreign, scribeEntry(time.Now(), 1))
		r := openReplay(t, s, topic, reader.Options{})
		numbers, err := r.untilError()
		assert.Equal(t, []int{0}, numbers)
		require.ErrorAs(t, err, new(*reader.UnreadableError))
		assert.ErrorContains(t, err, "Kafka")
		require.NoError(t, r.Skip(err))
		assert.Equal(t, []int{1}, r.drain())
	})
}

func TestAPositionThatNoMessageWasReadForIsRefusedByAnotherCluster(t *testing.T) {
	// Two new brokers give their first ledgers the same number, as two real clusters do.
	scenario.RunMemory(t, pulsartest.Options{}, func(t *testing.T, s *scenario.Stage) {
		topic, other := s.Topic(t), scenario.InMemory(pulsartest.New(t, pulsartest.Options{}))
		ids := s.Send(t, topic, testbroker.Messages{Count: 3})
		middle := testbroker.Instant()
		s.Send(t, topic, testbroker.Messages{First: 3, Count: 2})
		other.CreateTopic(t, topic, 0)
		other.Send(t, topic, testbroker.Messages{First: 100, Count: 10})
		elsewhere := s.NewClient(t, other.ClientOptions())

		moved := openReplay(t, s, topic, reader.Options{})
		// On a slow link the first message surely comes after the seek's last answer, and the seek allows for that.
		seekSlowly := func(to seek.Target) {
			s.Proxy.DelayReplies(100 * time.Millisecond)
			defer s.Proxy.DelayReplies(0)
			moved.seek(to)
		}
		seekSlowly(seek.Latest())
		sets := []position.Set{moved.Position()}
		for _, from := range []seek.Target{seek.Latest(), seek.Time(middle), seek.Last(1), scenario.After(ids[1])} {
			resolved, err := reader.Resolve(moved.ctx, s.Client, []string{topic}, from)
			require.NoError(t, err)
			seekSlowly(from)
			sets = append(sets, resolved, moved.Position(), openReplay(t, s, topic, reader.Options{From: from}).Position())
		}
		for _, set := range sets {
			opts := reader.Options{Topics: []string{topic}, From: seek.Resume(throughJSON(t, set))}
			s.Open(t, opts)
			_, err := reader.Open(moved.ctx, elsewhere, opts)
			assert.ErrorIs(t, err, reader.ErrBadTarget, "%v", set)
		}
	})
}

func TestAPositionAtLatestHasTheFingerprintOfTheLastMessage(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		s.Send(t, topic, testbroker.Messages{Count: 5, Batch: 3})
		read := openReplay(t, s, topic, reader.Options{})
		read.drain()
		want, err := read.Position().MarshalJSON()
		require.NoError(t, err)
		got, err := openReplay(t, s, topic, reader.Options{From: seek.Latest()}).Position().MarshalJSON()
		require.NoError(t, err)
		_, fingerprint, found := strings.Cut(string(want), "fingerprint")
		require.True(t, found)
		assert.Contains(t, string(got), "fingerprint"+fingerprint[:12])
	})
}

func TestAPositionJustAfterAChunkedMessageResumesOnAStockClient(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		s.Send(t, topic, testbroker.Messages{Count: 1})
		scribe(t, s, topic, slices.Concat(scribeChunks(time.Now(), 1), []wire.Entry{scribeEntry(time.Now(), 2)}, scribeChunks(time.Now(), 3))...)
		resolved, err := reader.Resolve(t.Context(), s.Client, []string{topic}, seek.Last(2))
		require.NoError(t, err)
		opened, moved := openReplay(t, s, topic, reader.Options{From: seek.Last(2)}), openReplay(t, s, topic, reader.Options{})
		moved.seek(seek.Last(2))
		require.True(t, opened.hasNext() && moved.hasNext()) // so their streams have passed the chunks
		for _, set := range []position.Set{resolved, opened.Position(), moved.Position()} {
			r, err := reader.Open(moved.ctx, s.StockClient(t), reader.Options{Topics: []string{topic}, From: seek.Resume(throughJSON(t, set))})
			require.NoError(t, err)
			assert.Equal(t, []int{2, 3}, scenario.Drain(t, r))
			require.NoError(t, r.Close())
		}
	})
}

func TestALedgerThatTheBrokerSkipsIsAGapByTheIndex(t *testing.T) {
	t.Parallel()
	scenario.RunMemory(t, pulsartest.Options{EntryIndex: true}, func(t *testing.T, s *scenario.Stage) { // package cluster has the real one
		topic := s.Topic(t)
		before, skipped, after := ledgerOfFive(t, s, topic, 0), ledgerOfFive(t, s, topic, 5), ledgerOfFive(t, s, topic, 10)
		require.NoError(t, s.Memory.SkipLedger(topic, skipped[0].LedgerID()))
		r := openReplay(t, s, topic, reader.Options{})
		assert.Equal(t, []int{0, 1, 2, 3, 4, 10, 11, 12, 13, 14}, r.skippingLosses())
		r.requireOneGap(false, before[4], after[0])
	})
}
