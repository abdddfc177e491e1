package mark

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSpellingsOfATopicAgree(t *testing.T) {
	for _, name := range []string{"orders", "public/default/orders", "persistent://public/default/orders"} {
		full, err := Canonical(name)
		require.NoError(t, err)
		assert.Equal(t, "persistent://public/default/orders", full)
	}
	for _, name := range []string{"", "a/b", "a//c", "persistent://orders", "pulsar://host/a/b", "orders\n", "non-persistent://a/b/c"} {
		_, err := Canonical(name)
		assert.Error(t, err, "%q", name)
	}
}

func TestOnlyAPlainNumberIsAPartitionSuffix(t *testing.T) {
	topic, index, ok := SplitPartition("a-partition-1-partition-12")
	assert.Equal(t, "a-partition-1", topic)
	assert.EqualValues(t, 12, index)
	assert.True(t, ok)
	for _, name := range []string{"a", "a-partition-", "a-partition-x", "a-partition--1", "a-partition-01", "a-partition-99999999999"} {
		topic, _, ok := SplitPartition(name)
		assert.Equal(t, name, topic)
		assert.False(t, ok, name)
	}
}

func TestThePlaceBeforeTheFirstEntryIsNotTheEarliest(t *testing.T) {
	before := NewID(0, 0, 0, 0).Previous()
	assert.False(t, before.IsZero())
	assert.True(t, Start.Before(before.After()))
	assert.True(t, before.After().Before(NewID(0, 0, 0, 0).After()))
}

func TestTheLastSlotOfABatchCoversItsWholeEntry(t *testing.T) {
	whole := Progress{Through: NewID(5, 3, Whole, 0)}
	slot := func(slot int32) Progress { return Progress{Through: whole.Through.WithSlot(slot, 10)} }
	assert.True(t, slot(9).Covers(whole))
	assert.False(t, slot(8).Covers(whole))
	assert.True(t, whole.Covers(slot(9)))
	assert.EqualValues(t, 10, slot(8).Through.MessageID().BatchSize())
}
