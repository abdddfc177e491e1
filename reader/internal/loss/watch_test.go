package loss

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

var (
	noon = time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)
	none mark.ID
)

func resumed(saved mark.Progress, head mark.ID) Watch {
	return NewWatch(mark.Spec{Kind: mark.Resume, Set: mark.NewSet(saved)}, saved, head, Mode{})
}

func TestWhichEntriesAreLookedInto(t *testing.T) {
	started := func(head mark.ID) Watch { return NewWatch(mark.Spec{}, mark.Progress{}, head, Mode{}) }
	then := func(w Watch, event func(*Watch)) Watch { event(&w); return w }
	seeing := func(head mark.ID) func(*Watch) { return func(w *Watch) { w.SawHead(head, mark.Start, false, false) } }
	inBatch := mark.Progress{Through: id(3, 9).WithSlot(0, 3)}
	for name, c := range map[string]struct {
		watch Watch
		from  mark.Progress
		entry source.Entry
		want  bool
	}{
		"the next entry":                 {started(id(8, 0)), plain, stored(3, 10), false},
		"a new ledger":                   {started(id(8, 0)), plain, stored(8, 0), true},
		"a new ledger, with the index":   {started(id(8, 0)), indexed, *batchEndingAt(12), false},
		"a hole":                         {started(id(8, 0)), plain, stored(3, 12), true},
		"a hole in the snapshot":         {NewWatch(mark.Spec{}, loading, id(8, 0), Mode{Compacted: true}), loading, stored(3, 12), false},
		"a hole after the snapshot":      {NewWatch(mark.Spec{}, plain, id(8, 0), Mode{Compacted: true}), plain, stored(3, 12), true},
		"the rest of a batch":            {started(id(8, 0)), inBatch, stored(3, 9), false},
		"the entry after half a batch":   {started(id(8, 0)), inBatch, stored(3, 10), true},
		"the first entry":                {started(id(8, 0)), mark.Progress{}, stored(8, 0), false},
		"the first, inside its ledger":   {started(id(8, 3)), mark.Progress{}, stored(8, 3), true},
		"the first, after an older head": {then(started(none), seeing(id(5, 0))), mark.Progress{}, stored(8, 0), true},
		"the first, after time away":     {then(started(none), (*Watch).Away), mark.Progress{}, stored(8, 0), true},
		"the first, after one missed":    {started(none), mark.Progress{}, source.Entry{ID: id(8, 0), Missed: true}, true},
		"the first since it was saved":   {resumed(mark.Progress{}, id(8, 0)), mark.Progress{}, stored(8, 0), true},
	} {
		assert.Equal(t, c.want, c.watch.BeforeEntry(c.from, &c.entry, noon) != nil, name)
	}
}

func TestHolesAreTrustedForAWhileAfterOneWasLookedInto(t *testing.T) {
	w, hole := NewWatch(mark.Spec{}, plain, id(3, 20), Mode{}), stored(3, 12)
	w.Record(w.BeforeEntry(plain, &hole, noon), Verdict{}, noon)
	assert.Nil(t, w.BeforeEntry(plain, &hole, noon.Add(holeTrust)))
	assert.NotNil(t, w.BeforeEntry(plain, next, noon), "a new ledger is no hole")
	assert.NotNil(t, w.BeforeEntry(plain, &hole, noon.Add(holeTrust+time.Second)))
}

func TestWhichStartsAreLookedInto(t *testing.T) {
	w := resumed(plain, id(8, 0))
	assert.Nil(t, w.AtStart(plain, id(8, 0), false), "the first entry will show it")
	assert.NotNil(t, w.AtStart(plain, id(8, 0), true), "no entry is in range")
	assert.False(t, w.Unchecked())

	w = resumed(plain, none)
	assert.NotNil(t, w.AtStart(plain, none, false), "no entry is there")
	assert.True(t, w.Unchecked())
	w.Received(mark.Progress{}, next)
	assert.False(t, w.Unchecked())

	w = resumed(mark.Progress{}, none)
	assert.Nil(t, w.AtStart(mark.Progress{}, none, true), "it was empty, and still is")

	w = NewWatch(mark.Spec{Kind: mark.At, ID: id(3, 10)}, plain, id(8, 0), Mode{})
	assert.Equal(t, id(3, 10), w.BeforeEntry(plain, next, noon).Seen, "the message asked for was once there")

	timed := mark.Progress{Through: id(3, 9), NotBefore: noon.UnixMilli()}
	assert.Nil(t, w.AtStartTime(timed, id(8, 0), true, noon), "the search met an earlier message")
	assert.NotNil(t, w.AtStartTime(timed, id(8, 0), false, noon), "or one that a stock client hides")
	assert.Nil(t, w.AtStartTime(timed, none, true, noon), "nothing can have come and gone yet")
	assert.NotNil(t, w.AtStartTime(timed, none, true, noon.Add(time.Minute)))
}

func TestChunksToReplayAreLookedForOnlyFromALaterLedger(t *testing.T) {
	w, from, same := Watch{}, mark.Progress{Through: id(8, 4), Replay: id(3, 7)}, stored(3, 7)
	assert.Nil(t, w.BeforeStream(plain, next))
	assert.Nil(t, w.BeforeStream(from, &same))
	assert.Equal(t, Replay, w.BeforeStream(from, next).Question)
}

func TestAGapWithNoEndIsToldOnce(t *testing.T) {
	w, open := NewWatch(mark.Spec{}, plain, id(3, 9), Mode{}), Verdict{Outcome: Unknown, After: id(3, 9)}
	require.Nil(t, w.WhenEmptied(plain), "it had a stream throughout")
	w.Away()
	require.True(t, w.News(open))
	w.Record(w.WhenEmptied(plain), open, noon)
	assert.Nil(t, w.WhenEmptied(plain))
	assert.False(t, w.News(open))

	require.True(t, w.News(Verdict{Outcome: Lost}), "a proof is news all the same")
	w.Record(w.WhenDeleted(plain), Verdict{Outcome: Lost}, noon)
	w.Received(mark.Progress{}, next)
	assert.True(t, w.News(open))
	unknown, lost := w.Gaps()
	assert.Equal(t, []int{1, 1}, []int{unknown, lost})
}

func TestAReaderIsPromptOnlyWhileConnectedAndLevel(t *testing.T) {
	w := NewWatch(mark.Spec{}, plain, id(3, 9), Mode{})
	level := func() { w.SawHead(id(3, 9), mark.Start, false, true) }
	for i, step := range []struct {
		event func()
		want  bool
	}{
		{func() {}, false}, {level, true},
		{w.Paused, false}, {level, true},
		{func() { w.SawHead(id(3, 9), mark.Start, true, true) }, false}, {level, true},
		{w.Away, false}, {w.Back, true},
	} {
		step.event()
		assert.Equal(t, step.want, w.BeforePass(plain, mark.ID{}).Reading.Prompt, "step %d", i)
	}
}

func TestASavedPositionKeepsTheOldestHeadAheadOfIt(t *testing.T) {
	w := Watch{}
	w.SawHead(id(3, 12), mark.Start, false, false)
	w.SawHead(id(7, 2), mark.Start, false, false)
	assert.Equal(t, id(3, 12), w.Stamp(plain, id(7, 2), none).Head, "a newer head would not prove the loss after a restart")
	w.SawHead(id(7, 2), id(3, 12).After(), false, false)
	assert.Equal(t, id(7, 2), w.Stamp(plain, id(7, 2), none).Head, "what is processed proves nothing")

	for ledger := range int64(3 * maxHeads) {
		w.SawHead(id(10+ledger, 0), mark.Start, false, false)
	}
	assert.Len(t, w.heads, maxHeads)
}

func TestASavedEmptyPartitionOwesItsFirstMessage(t *testing.T) {
	w := NewWatch(mark.Spec{}, mark.Progress{}, none, Mode{})
	saved := w.Stamp(mark.Progress{}, id(8, 3), none)
	require.True(t, saved.WasEmpty)
	again := resumed(saved, id(8, 3))
	assert.True(t, again.BeforeEntry(saved, next, noon).Reading.Owed)
	assert.Equal(t, mark.Progress{Head: id(8, 0)}, w.Stamp(mark.Progress{}, id(8, 3), id(8, 0)), "once received, it is its own proof")
}
