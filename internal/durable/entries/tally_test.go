package entries

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	_ "github.com/pulsarseek/pulsarseek/internal/testing/seeded"
)

func TestATallyIsRightHoweverItsSetChangesAndItsReadingIsCutUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := map[ID]int32{}
		for _, id := range universe {
			sizes[id] = rapid.Int32Range(0, 2).Draw(t, "size")
		}
		var tally Tally
		ids := drawIDs(t)
		for range 8 {
			if rapid.IntRange(0, 3).Draw(t, "reset") == 0 {
				ids = drawIDs(t)
			}
			ids = where(ids, func(ID) bool { return rapid.IntRange(0, 5).Draw(t, "stays") > 0 })
			tally.Follow(setOf(ids...))
			if from, _, unread := tally.Unread(); unread {
				rest := ids[slices.Index(ids, from):]
				n := rapid.IntRange(0, len(rest)).Draw(t, "read")
				for _, id := range where(rest[:n], func(id ID) bool { return sizes[id] > 0 }) {
					tally.Add(id.In(layout.Of("orders")), sizes[id])
				}
				tally.Pause(mark.ID{}, n == len(rest))
			}

			from, _, unread := tally.Unread()
			want := Sum{Complete: !unread, First: End, FirstBatch: End}
			for _, id := range slices.Backward(where(ids, func(id ID) bool { return sizes[id] > 0 && (!unread || id.Before(from)) })) {
				if want.Messages, want.First = want.Messages+int64(sizes[id]), id; sizes[id] > 1 {
					want.FirstBatch = id
				}
			}
			require.Equal(t, want, tally.Sum())
		}
	})
}

func TestATallyReadsOnlyWhatIsNewAndRemembersEqualSizesOnce(t *testing.T) {
	var tally Tally
	tally.Follow(Set{{7, 0, 0}, {7, 2, 2}, {7, 4, 4}})
	for _, entry := range []int64{0, 2, 4} {
		tally.Add(mark.NewID(7, entry, 0, 0), 10)
	}
	tally.Follow(Set{{7, 2, 2}, {7, 4, 6}})
	from, _, _ := tally.Unread()
	assert.Equal(t, ID{7, 5}, from)
	assert.EqualValues(t, 20, tally.Sum().Messages)
	assert.EqualValues(t, runBytes, tally.Bytes())
}

func TestAChunkedMessageCountsOnlyWithItsFirstChunk(t *testing.T) {
	var tally Tally
	tally.Follow(Set{{7, 0, 2}})
	tally.Add(mark.NewID(7, 2, mark.Whole, 0).WithFirstChunk(7, 0), 1)
	assert.Equal(t, Sum{1, true, ID{7, 2}, End}, tally.Sum())
	tally.Follow(Set{{7, 1, 2}})
	assert.Equal(t, Sum{0, true, End, End}, tally.Sum())
}
