package projection

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

func TestTheStoredHeadMovesOnThoughEachSaveIsBehindTheNewest(t *testing.T) {
	through := func(entry int64) mark.Set {
		return mark.NewSet(mark.Progress{Partition: "persistent://public/default/orders", Through: mark.NewID(1, entry, mark.Whole, 0)})
	}
	var s state
	for n := range int64(10) {
		s.reached = datedHead{through(n + 1), time.Unix(n+1, 0)}
		s.noteStored()
		s.saved = through(n)
		s.noteStored()
		assert.True(t, s.saved.Covers(s.stored.head))
	}
	assert.Equal(t, time.Unix(9, 0), s.stored.asked)
}
