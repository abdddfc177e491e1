package stock

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

func TestTheReplayWindowHoldsRecentHoles(t *testing.T) {
	var w window
	expected := mark.NewID(1, 0, mark.Whole, 0)
	show := func(id mark.ID, second int64) string {
		replay := w.observe(expected, &source.Entry{ID: id, Published: second * 1000})
		expected = mark.NewID(id.Ledger(), id.Entry()+1, mark.Whole, 0)
		return replay.String()
	}
	assert.Empty(t, show(mark.NewID(1, 0, 0, 0), 0))
	assert.Empty(t, show(mark.NewID(2, 0, 0, 0), 1), "a ledger change before any chunk")
	assert.Equal(t, "2:1:0:-1", show(mark.NewID(2, 2, 0, 0), 2), "entry 1 may be a first chunk")
	assert.Equal(t, "2:1:0:-1", show(mark.NewID(2, 3, mark.Whole, 0).WithFirstChunk(2, 1), 3))
	assert.Equal(t, "2:1:0:-1", show(mark.NewID(3, 0, 0, 0), 20))
	assert.Equal(t, "2:4:0:-1", show(mark.NewID(3, 1, 0, 0), 40), "the end of ledger 2 may hold a chunk")
	assert.Empty(t, show(mark.NewID(3, 2, 0, 0), 60))
}
