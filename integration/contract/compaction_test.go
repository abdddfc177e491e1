package contract

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// keyed makes an entry of "key=value" pairs. Several are a batch.
func keyed(pairs ...string) (entry wire.Entry) {
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		var slot wire.Slot
		if key != "" {
			slot.Key = []byte(key)
		}
		if len(pairs) == 1 {
			entry.Key, entry.Body = slot.Key, []byte(value)
		} else {
			entry.BatchSize, entry.Body = wire.Some(int32(len(pairs))), slot.Append(entry.Body, []byte(value))
		}
	}
	return entry
}

// pairs reads the next entry back as keyed takes it, with "-" for a removed slot.
func (s *session) pairs() (pairs []string) {
	s.t.Helper()
	_, payload := expect[*wire.Message](s)
	var entry wire.Entry
	require.NoError(s.t, entry.Decode(payload))
	if !entry.BatchSize.Set {
		return []string{string(entry.Key) + "=" + string(entry.Body)}
	}
	for range entry.BatchSize.Value {
		var slot wire.Slot
		value, rest, err := slot.Decode(entry.Body)
		require.NoError(s.t, err)
		if entry.Body = rest; slot.CompactedOut {
			pairs = append(pairs, "-")
		} else {
			pairs = append(pairs, string(slot.Key)+"="+string(value))
		}
	}
	return pairs
}

func compacted(t *testing.T, b *testbroker.Broker, topic string, from place) *session {
	t.Helper()
	m := reading(topic, from)
	m.ReadCompacted = true
	return dial(t, b).resubscribe(m)
}

func TestCompactionFlagsRemovedSlotsAndMovesTheLastIDBack(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic, p := b.Topic(t), dial(t, b)
		first := p.publish(topic, keyed("a=1"))
		p.publish(topic, keyed("b=1"))
		p.publish(topic, keyed("=keyless"))
		batch := p.publish(topic, keyed("=keyless", "a=2", "a=3", "c=1"))
		tombstone := p.publish(topic, keyed("c="))
		s := compacted(t, b, topic, earliest)
		require.Equal(t, tombstone, placeIn(s.lastID().Last))

		b.Compact(t, topic)
		last := s.lastID().Last
		assert.Equal(t, batch, placeIn(last))
		assert.EqualValues(t, 2, last.BatchIndex)

		p.publish(topic, keyed("b="))
		s.flow(100)
		assert.Equal(t, []string{"b=1"}, s.pairs())
		assert.Equal(t, []string{"-", "-", "a=3", "-"}, s.pairs())
		assert.Equal(t, []string{"b="}, s.pairs(), "what is not compacted yet comes whole")

		raw := dial(t, b).subscribe(reading(topic, earliest))
		assert.Equal(t, first, raw.take(1)[0])
	})
}

func TestCompactedEntriesOutliveTrimming(t *testing.T) {
	onBoth(t, func(t *testing.T, b *testbroker.Broker) {
		topic, p := b.Topic(t), dial(t, b)
		a, z := p.publish(topic, keyed("a=1")), p.publish(topic, keyed("z=1"))
		b.Compact(t, topic)
		b.RollLedger(t, topic)
		b.Trim(t, topic, z.stock())

		s := compacted(t, b, topic, earliest)
		assert.Equal(t, z, placeIn(s.lastID().Last))
		assert.Equal(t, []place{a, z}, s.take(2))
		assert.Equal(t, z, compacted(t, b, topic, z).take(1)[0])

		p.publish(topic, keyed("a="))
		p.publish(topic, keyed("z="))
		b.Compact(t, topic)
		assert.Equal(t, earliest, placeIn(s.lastID().Last), "nothing survived")
	})
}
