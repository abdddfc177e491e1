package tail

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

func TestAPlaceIsAnIDWithoutItsSlot(t *testing.T) {
	assert.Equal(t, At(4, 7), PlaceOf(mark.NewID(4, 7, 2, 3)))
	assert.Equal(t, mark.NewID(4, 7, mark.Whole, 3), At(4, 7).ID(3))
	assert.Equal(t, Start, PlaceOf(mark.ID{}))
	assert.True(t, Start.ID(3).IsZero())
}

func TestWhatFollowsTheStartIsReadFromTheEarliest(t *testing.T) {
	assert.Equal(t, Start, Start.Next())
	assert.Equal(t, At(4, 0), At(4, -1).Next())
}

func TestTheLastMessageEndsItsEntry(t *testing.T) {
	assert.Equal(t, At(4, 7).ID(3).WithSlot(2, 3), Answer{Last: At(4, 7), Slot: 2}.LastID(3))
	assert.True(t, Answer{Last: Start}.LastID(3).IsZero())
}
