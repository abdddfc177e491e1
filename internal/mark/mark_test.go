package mark

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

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
