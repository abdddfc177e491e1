package caughtup

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
)

const maxLag = 10 * time.Second

// through has a partition for each entry. A negative one is an empty partition.
func through(entries ...int64) mark.Set {
	parts := make([]mark.Progress, len(entries))
	for i, entry := range entries {
		parts[i].Partition = layout.Of("persistent://public/default/orders").Partition(int32(i))
		if entry >= 0 {
			parts[i].Through = mark.NewID(1, entry, mark.Whole, int32(i))
		}
	}
	return mark.NewSet(parts...)
}

func TestEveryStateAfterEveryWait(t *testing.T) {
	head, unsaved := through(5, 5), through(5, 4)
	for name, c := range map[string]struct {
		wait                               Wait
		starting, saving, caughtUp, behind State
	}{
		"not processed":             {Wait{head, false, 0, head}, Starting, Behind, Behind, Behind},
		"no head":                   {Wait{Took: maxLag}, Starting, Behind, Behind, Behind},
		"in half the time, saved":   {Wait{head, true, maxLag / 2, head}, CaughtUp, CaughtUp, CaughtUp, CaughtUp},
		"in half the time, unsaved": {Wait{head, true, maxLag / 2, unsaved}, Saving, Saving, CaughtUp, Saving},
		"slowly, saved":             {Wait{head, true, maxLag/2 + 1, head}, CaughtUp, CaughtUp, CaughtUp, Behind},
		"slowly, unsaved":           {Wait{head, true, maxLag/2 + 1, unsaved}, Saving, Saving, CaughtUp, Behind},
		"saved beyond the head":     {Wait{head, true, 0, through(6, 9)}, CaughtUp, CaughtUp, CaughtUp, CaughtUp},
		"empty, with no record":     {Wait{through(5, -1), true, 0, through(5)}, Saving, Saving, CaughtUp, Saving},
		"empty, with a record":      {Wait{through(5, -1), true, 0, through(5, -1)}, CaughtUp, CaughtUp, CaughtUp, CaughtUp},
	} {
		for from, want := range map[State]State{Starting: c.starting, Saving: c.saving, CaughtUp: c.caughtUp, Behind: c.behind} {
			assert.Equal(t, want, from.After(c.wait, maxLag), "%s, from state %d", name, from)
		}
	}
}

func TestMissingIsWhatIsBehindOrAbsent(t *testing.T) {
	want := through(3, 3, -1)
	assert.Equal(t, want.Names()[1:], Missing(through(3, 2), want).Names())
	assert.Zero(t, Missing(through(4, 3, 0, 0), want).Len())
}

func TestAHeadIsLoweredAndNeverRaised(t *testing.T) {
	assert.Equal(t, through(5, 2, -1), Lowered(through(5, 5, 5), through(9, 2, -1)))
	assert.Equal(t, through(5), Lowered(through(5, 5), through(5)), "a deleted partition is not waited for")
	assert.Equal(t, through(5), Lowered(through(5), through(5, 7)), "a new partition is not waited for")
}

func TestTheSavedHeadMovesOnThoughEachSaveIsBehindTheNewest(t *testing.T) {
	var f Freshness
	var saved mark.Set
	for n := range int64(10) {
		f.Note(Head{through(n + 1), time.Unix(n+1, 0)}, saved)
		saved = through(n)
		f.Note(Head{}, saved)
		assert.True(t, saved.Covers(f.Saved.Set))
	}
	assert.Equal(t, time.Unix(9, 0), f.Saved.Asked)
	assert.Equal(t, time.Unix(10, 0), f.Processed.Asked)
}

func TestAnOlderHeadThatIsReachedLaterChangesNothing(t *testing.T) {
	var f Freshness
	newer := Head{through(2), time.Unix(2, 0)}
	f.Note(newer, through(2))
	f.Note(Head{through(1), time.Unix(1, 0)}, through(2))
	assert.Equal(t, newer, f.Processed)
	assert.Equal(t, newer, f.Saved)
}

func TestAHeadIsFinalOnlyAfterTheSnapshot(t *testing.T) {
	loading, _ := through(3).Get(through(3).Names()[0])
	loading.Snapshot = mark.NewID(1, 4, mark.Whole, 0)
	assert.False(t, Final(through(9), mark.NewSet(loading)))
	assert.False(t, Final(through(9, 9), through(5)), "a new partition has its snapshot to come")
	assert.True(t, Final(through(9), through(5)))
}
