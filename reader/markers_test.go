package reader

import (
	"fmt"
	"slices"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// A stored message is the model's view of one message of a log.
type stored struct {
	pulsar.Message
	at        mark.Cut
	published int64
	index     uint64
}

func (s *stored) Payload() []byte                                 { return fmt.Append(nil, s.at) }
func (s *stored) GetEncryptionContext() *pulsar.EncryptionContext { return nil }

// drawLog makes entries with batches, removed slots, holes and ledger changes.
// No publish time is more than skew before an earlier one.
func drawLog(t *rapid.T, skew int64) (entries []source.Entry, messages []*stored) {
	ledger, entry, latest, index := int64(0), int64(-1), int64(100), uint64(0)
	for range rapid.IntRange(0, 12).Draw(t, "entries") {
		entry += rapid.Int64Range(1, 2).Draw(t, "stride")
		if rapid.IntRange(0, 3).Draw(t, "roll") == 0 {
			ledger, entry = ledger+3, 0
		}
		published := latest + rapid.Int64Range(-skew, 3).Draw(t, "tick")
		latest = max(latest, published)
		e := source.Entry{ID: mark.NewID(ledger, entry, 0, 0), Published: published, Indexed: true, Bytes: 10}
		for slot := range rapid.Int32Range(0, 4).Draw(t, "slots") {
			e.Messages = append(e.Messages, nil)
			if index++; rapid.IntRange(0, 4).Draw(t, "removed") > 0 {
				m := &stored{at: mark.Cut{Ledger: ledger, Entry: entry, Slot: slot}, published: published, index: index}
				e.Messages[slot], messages = m, append(messages, m)
			}
		}
		e.Index = index
		entries = append(entries, e)
	}
	return entries, messages
}

func drawPlace(t *rapid.T, entries []source.Entry, label string) mark.ID {
	at := rapid.IntRange(-1, len(entries)-1).Draw(t, label)
	if at < 0 {
		return mark.ID{}
	}
	return entries[at].ID.WithSlot(rapid.Int32Range(-1, 3).Draw(t, label+" slot"), 0)
}

// Whatever the reconnects and restarts, markers hand out exactly the messages of the range, once and in order.
func TestMarkersDeliverTheRangeOnceInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := bounds{skew: rapid.Int64Range(0, 3).Draw(t, "skew")}
		entries, messages := drawLog(t, b.skew)
		start := mark.Progress{Through: drawPlace(t, entries, "start")}
		if rapid.Bool().Draw(t, "from a time") {
			start.NotBefore = rapid.Int64Range(95, 125).Draw(t, "not before")
		}
		if b.bounded = rapid.Bool().Draw(t, "bounded"); b.bounded {
			b.last = drawPlace(t, entries, "last")
		}
		if b.timed = rapid.Bool().Draw(t, "until a time"); b.timed {
			b.until = rapid.Int64Range(95, 125).Draw(t, "until")
		}
		var want, got []*stored
		for _, m := range messages {
			if start.Through.After().Before(m.at) && m.published >= start.NotBefore &&
				(!b.bounded || !b.last.After().Before(m.at)) && (!b.timed || m.published < b.until) {
				want = append(want, m)
			}
		}

		state := newMarkers(start, b)
		var next, held int
		reconnect := func() {
			for next = 0; next < len(entries) && entries[next].ID.Compare(state.resumeFrom()) < 0; {
				next++
			}
		}
		receive := func() {
			if next == len(entries) {
				return
			}
			e := entries[next]
			if next++; !state.repeats(&e) {
				state.accept(&e)
			}
			held++
			state.releaseLater(func() { held-- })
			state.passEmpty()
		}
		dequeue := func() {
			if !state.inHand() {
				return
			}
			m := state.dequeue().(*stored)
			got = append(got, m)
			if at := state.lastDequeued.progress(); state.stalledAt == nil {
				require.Equal(t, m.at.ID(0).String(), at.Through.String())
				require.NotZero(t, at.Fingerprint)
				if !at.Through.EndsEntry() {
					require.Equal(t, m.index, at.Index)
				}
			}
			state.passEmpty()
		}
		reconnect()
		t.Repeat(map[string]func(*rapid.T){
			"receive":   func(*rapid.T) { receive() },
			"dequeue":   func(*rapid.T) { dequeue() },
			"reconnect": func(*rapid.T) { reconnect() },
			"restart from the position": func(*rapid.T) {
				if state.stalledAt == nil {
					state, held = newMarkers(state.progressAt(state.lastDequeued), b), 0
					reconnect()
				}
			},
			"": func(t *rapid.T) {
				require.LessOrEqual(t, len(got), len(want))
				require.True(t, slices.Equal(want[:len(got)], got), "a prefix of the range")
				if len(got) < len(want) {
					through := state.lastDequeued.progress().Through.After()
					require.True(t, through.Before(want[len(got)].at), "the position has passed a message not yet delivered")
				}
			},
		})
		for next < len(entries) || state.inHand() {
			receive()
			dequeue()
		}
		require.Equal(t, want, got)
		require.Zero(t, held, "runs not released")
		require.Zero(t, state.messages)
		require.Zero(t, state.bytes)
		if b.bounded {
			require.True(t, state.ended())
			require.False(t, state.lastDequeued.cut.Before(state.last.After()), "the position reaches the end of the range")
		}
	})
}

func TestPositionStopsBeforeAMessageThatUntilWithheld(t *testing.T) {
	state := newMarkers(mark.Progress{}, bounds{timed: true, until: 100, skew: 10})
	for entry, published := range []int64{90, 105, 99} {
		state.accept(&source.Entry{ID: mark.NewID(1, int64(entry), 0, 0), Published: published, Messages: []pulsar.Message{&stored{}}})
	}
	for range 2 {
		state.dequeue()
		state.passEmpty()
	}
	require.False(t, state.inHand())
	require.Equal(t, "1:2:0:0", state.lastMessage.id().String())
	require.Equal(t, mark.NewID(1, 0, mark.Whole, 0).After(), state.lastDequeued.progress().Through.After())
}

func TestASavedPositionKeepsTheOldestHeadAheadOfIt(t *testing.T) {
	state := newMarkers(mark.Progress{Through: mark.NewID(1, 4, 0, 0)}, bounds{})
	state.sawHead(mark.NewID(1, 9, 0, 0))
	state.sawHead(mark.NewID(7, 2, 0, 0))
	require.Equal(t, "1:9:0:0", state.progressAt(state.lastDequeued).Head.String(), "a newer head would not prove the loss after a restart")
}
