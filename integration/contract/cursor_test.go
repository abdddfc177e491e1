package contract

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

func TestAStartIDIsInclusiveAndNeverRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic, at := ledgers(t, b, 2, 3, 2)
		b.Trim(t, topic, at[0].stock())
		cases := []struct {
			name              string
			start, markDelete place
			first             int // 7 is the next to be sent
		}{
			{"earliest", earliest, at[2].plus(-1), 2},
			{"an entry", at[3], at[2], 3},
			{"the start of a ledger", at[5].plus(-1), at[4], 5},
			{"past the end of a closed ledger", at[4].plus(9), at[4], 5},
			{"the last entry", at[6], at[5], 6},
			{"latest", latest, at[6], 7},
			{"beyond the end", at[6].plus(50), at[6], 7},
			{"a trimmed ledger", at[1], at[2].plus(-1), 2},
		}
		var sessions []*session
		for _, c := range cases {
			s := dial(t, b).subscribe(reading(topic, c.start))
			sessions = append(sessions, s)
			assert.Equal(t, c.markDelete, s.markDelete(), c.name)
		}
		at = append(at, send(t, b, topic, 1)...)
		for i, c := range cases {
			assert.Equal(t, at[c.first], sessions[i].take(1)[0], c.name)
		}
	})
}

func TestAStartIDsSlotIsIgnored(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic := b.Topic(t)
		ids := b.Send(t, topic, testbroker.Messages{Count: 6, Batch: 3})
		from := reading(topic, placeOf(ids[2]))
		from.Start.BatchIndex = 2
		assert.Equal(t, placeOf(ids[0]), dial(t, b).subscribe(from).take(1)[0])
	})
}

func TestPermitsAreSpentByTheMessage(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic := b.Topic(t)
		ids := b.Send(t, topic, testbroker.Messages{Count: 30, Batch: 10})
		s := dial(t, b).subscribe(reading(topic, earliest))
		require.Equal(t, placeOf(ids[0]), s.take(1)[0])

		s.flow(9) // only pays the debt
		send(t, b, topic, 1)
		s.lastID()
		require.Empty(t, s.pushed)

		// Two permits fetch two entries, however many messages they hold.
		assert.Equal(t, []place{placeOf(ids[10]), placeOf(ids[20])}, s.take(2))
	})
}

func TestMarkDeleteFollowsUnbrokenAcks(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic, at := ledgers(t, b, 2, 4)
		s := dial(t, b).subscribe(reading(topic, earliest))
		require.Equal(t, at, s.take(6))

		s.ack(wire.Individual, at[1].id())
		s.ack(wire.Individual, at[2].id())
		assert.Equal(t, at[0].plus(-1), s.markDelete())
		s.ack(wire.Individual, at[0].id())
		s.awaitMarkDelete(at[2])
		s.ack(wire.Individual, at[5].id())
		s.ack(wire.Cumulative, at[4].id())
		s.awaitMarkDelete(at[5])
		s.ack(wire.Cumulative, at[3].id())
		assert.Equal(t, at[5], s.markDelete())
	})
}

func TestAPartlyAckedBatchComesAgainWithWhatIsOwed(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic := b.Topic(t)
		batch := placeOf(b.Send(t, topic, testbroker.Messages{Count: 3, Batch: 3})[0])
		durable := wire.Subscribe{Topic: topic, Subscription: "s", Initial: wire.Earliest}
		s := dial(t, b).subscribe(durable)
		s.take(1)
		ackAllBut := func(owed int64) {
			id := batch.id()
			id.AckSet, id.BatchSize = []int64{owed}, 3
			s.ack(wire.Individual, id)
		}
		ackAllBut(0b110)
		ackAllBut(0b011)
		s.close()

		s.subscribe(durable).flow(1)
		m, _ := expect[*wire.Message](s)
		assert.Equal(t, []int64{0b010}, m.AckSet)
		ackAllBut(0b101)
		s.awaitMarkDelete(batch)
	})
}

func TestASeekKeepsAReadersCursorAndAnUnloadDoesNot(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic, at := ledgers(t, b, 5)
		seekBack := func() (*session, wire.Subscribe) {
			same := reading(topic, at[4])
			s := dial(t, b).subscribe(same)
			s.seek(wire.Seek{ID: at[1].id()})
			gone := ask[*wire.Error](s, &wire.GetLastID{ConsumerID: s.id, RequestID: s.request()})
			assert.Equal(t, wire.MetadataError, gone.Code)
			return s, same
		}
		// A real broker removes the old subscription in the background, and now and
		// then takes the new consumer with it.
		var kept *wire.GetLastIDResponse
		for tries := 0; kept == nil && tries < 10; tries++ {
			s, same := seekBack()
			s.resubscribe(same)
			kept, _ = ask[wire.Command](s, &wire.GetLastID{ConsumerID: s.id, RequestID: s.request()}).(*wire.GetLastIDResponse)
		}
		require.NotNil(t, kept)
		assert.Equal(t, at[0], placeIn(*kept.MarkDelete))

		s, same := seekBack()
		b.Unload(t, topic)
		assert.Equal(t, at[4], s.resubscribe(same).take(1)[0])
	})
}

func TestASeekByIDLandsOnTheNextEntryThereIs(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic, at := ledgers(t, b, 2, 2, 2)
		b.Trim(t, topic, at[0].stock())
		land := func(to place) *session {
			same := wire.Subscribe{Topic: topic, Subscription: fmt.Sprint(to)}
			s := dial(t, b).subscribe(same)
			s.seek(wire.Seek{ID: to.id()})
			return s.subscribe(same)
		}
		for to, want := range map[place]place{earliest: at[2], at[1]: at[2], at[3]: at[3], at[3].plus(5): at[4]} {
			assert.Equal(t, want, land(to).take(1)[0], to)
		}
		for _, to := range []place{latest, at[5].plus(5)} {
			assert.Equal(t, at[5], land(to).markDelete(), to)
		}
	})
}

func TestASeekByTimeBisects(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		base := uint64(time.Now().UnixMilli())
		for _, c := range []struct {
			name  string
			times []uint64
			lands int
		}{
			{"between two", []uint64{10, 20, 50, 60}, 2},
			{"the first of equals", []uint64{10, 45, 45, 45, 60}, 1},
			{"before the start", []uint64{50, 60}, 0},
			{"past the end", []uint64{10, 20}, 2},
			{"an early late one is missed", []uint64{10, 50, 20, 21, 22, 23, 24, 60}, 7},
			{"an early last one hides all", []uint64{10, 20, 50, 60, 70, 80, 90, 15}, 8},
			{"a late first one shows all", []uint64{90, 10, 20, 50}, 0},
		} {
			topic, s := b.Topic(t), dial(t, b)
			var first place
			for i, offset := range c.times {
				entry := wire.Entry{Body: []byte("x")}
				entry.PublishTime = base + offset
				first = s.publish(topic, entry).plus(int64(-i))
			}
			same := wire.Subscribe{Topic: topic, Subscription: "s"}
			s.subscribe(same).seek(wire.Seek{Time: wire.Some(base + 45)})
			assert.Equal(t, first.plus(int64(c.lands-1)), s.subscribe(same).markDelete(), c.name)
		}
	})
}

func TestTheLastIDNamesTheLastEntryThatCouldBeSent(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic := b.Topic(t)
		lastIs := func(name string, want place, slot int32) {
			s := dial(t, b).subscribe(reading(topic, latest))
			last := s.lastID().Last
			assert.Equal(t, want, placeIn(last), name)
			assert.Equal(t, slot, last.BatchIndex, name)
			s.close()
		}
		lastIs("never written", earliest, -1)
		lastIs("unbatched", send(t, b, topic, 1)[0], -1)
		lastIs("a batch of one", placeOf(b.Send(t, topic, testbroker.Messages{Count: 1, Batch: 5})[0]), 0)
		lastIs("a batch", placeOf(b.Send(t, topic, testbroker.Messages{Count: 5, Batch: 5})[0]), 4)

		chunk := wire.Entry{Body: []byte("half")}
		chunk.UUID, chunk.Chunk, chunk.Chunks, chunk.ChunkedSize = []byte("u"), wire.Some[int32](0), 2, 8
		abandoned := dial(t, b).publish(topic, chunk)
		lastIs("an abandoned chunk", abandoned, -1)
		b.RollLedger(t, topic)
		lastIs("the open ledger is empty", abandoned, -1)
		b.Trim(t, topic, abandoned.stock())
		lastIs("all is trimmed", earliest, -1)
	})
}

func TestTheBrokerAcksAMarkerItself(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic, at := ledgers(t, b, 1)
		entry := wire.Entry{Body: []byte("commit")}
		entry.Marker, entry.TxnLeast, entry.TxnMost = wire.Some[int32](21), wire.Some[uint64](1), wire.Some[uint64](1)
		marker := dial(t, b).publish(topic, entry)

		s := dial(t, b).subscribe(reading(topic, marker))
		s.flow(10)
		s.awaitMarkDelete(marker)
		assert.Empty(t, s.pushed)
		assert.Equal(t, at[0], placeIn(s.lastID().Last))
		b.Unload(t, topic)
		assert.Equal(t, at[0], placeIn(dial(t, b).resubscribe(reading(topic, latest)).lastID().Last))
	})
}

func TestTrimmingMovesAReaderOnAndTellsItNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic, at := ledgers(t, b, 3, 3, 3)
		s := dial(t, b).subscribe(reading(topic, earliest))
		require.Equal(t, at[:1], s.take(1))

		b.Trim(t, topic, at[3].stock())
		s.awaitMarkDelete(at[5])
		assert.Equal(t, at[6:7], s.take(1))
	})
}

func TestLatestOnAnEmptiedTopicIsTheTrimmedEndUntilAReload(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic, at := ledgers(t, b, 3)
		b.RollLedger(t, topic)
		b.Trim(t, topic, at[0].stock())
		assert.Equal(t, at[2], dial(t, b).subscribe(reading(topic, latest)).markDelete(), "latest")
		for _, from := range []place{earliest, at[1], at[2].plus(1)} {
			open := dial(t, b).subscribe(reading(topic, from)).markDelete()
			assert.Greater(t, open.ledger, at[2].ledger, from)
			assert.EqualValues(t, -1, open.entry, from)
		}

		b.Unload(t, topic)
		fromLatest := dial(t, b).resubscribe(reading(topic, latest)).markDelete()
		fromEarliest := dial(t, b).subscribe(reading(topic, earliest)).markDelete()
		start := send(t, b, topic, 1)[0].plus(-1)
		assert.Equal(t, start, fromLatest)
		assert.Equal(t, start, fromEarliest)
	})
}

func TestAnUnloadSendsConsumersAwayAndKeepsDurableCursors(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic, at := ledgers(t, b, 3)
		durable := wire.Subscribe{Topic: topic, Subscription: "s", Initial: wire.Earliest}
		s := dial(t, b).subscribe(durable)
		// A seek is stored before it is answered. An ack is not, and an unload can lose it.
		s.seek(wire.Seek{ID: at[1].id()})
		assert.Equal(t, at[1:], s.resubscribe(durable).take(2))

		b.Unload(t, topic)
		expect[*wire.CloseConsumer](s)
		assert.Equal(t, at[1:], s.resubscribe(durable).take(2))
		next := send(t, b, topic, 1)[0]
		assert.Greater(t, next.ledger, at[0].ledger)
		assert.Zero(t, next.entry)
	})
}

func TestTheEndOfATerminatedTopicIsToldOnceAllIsAcked(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic, at := ledgers(t, b, 2)
		b.Terminate(t, topic)
		s := dial(t, b).subscribe(reading(topic, earliest))
		s.take(2)
		s.flow(10)
		assert.Equal(t, at[1], placeIn(s.lastID().Last))
		require.Empty(t, s.pushed)
		s.ack(wire.Cumulative, at[1].id())
		expect[*wire.EndOfTopic](s)

		late := dial(t, b).subscribe(reading(topic, latest))
		late.flow(1)
		expect[*wire.EndOfTopic](late)

		refused := ask[*wire.Error](late, &wire.Producer{Topic: topic, RequestID: late.request()})
		assert.Equal(t, wire.TopicTerminated, refused.Code)
	})
}

func TestTrimmingEverythingMovesAReaderToTheTrimmedEnd(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic, at := ledgers(t, b, 3)
		b.RollLedger(t, topic)
		s := dial(t, b).subscribe(reading(topic, earliest))
		b.Trim(t, topic, at[0].stock())
		s.awaitMarkDelete(at[2])
	})
}
