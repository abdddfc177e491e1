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

func cutOff(w *Watch) { w.Left(BrieflyAway, noon) }

func resumed(saved mark.Progress, head mark.ID) Watch {
	return NewWatch(mark.Spec{Kind: mark.Resume, Set: mark.NewSet(saved)}, saved, head, false, Mode{})
}

func TestWhichEntriesAreLookedInto(t *testing.T) {
	started := func(head mark.ID) Watch { return NewWatch(mark.Spec{}, mark.Progress{}, head, false, Mode{}) }
	then := func(w Watch, event func(*Watch)) Watch { event(&w); return w }
	seeing := func(head mark.ID) func(*Watch) { return func(w *Watch) { w.SawHead(head, mark.Start) } }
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
		"a hole in the snapshot":         {NewWatch(mark.Spec{}, loading, id(8, 0), false, Mode{Compacted: true}), loading, stored(3, 12), false},
		"a hole after the snapshot":      {NewWatch(mark.Spec{}, plain, id(8, 0), false, Mode{Compacted: true}), plain, stored(3, 12), true},
		"the rest of a batch":            {started(id(8, 0)), inBatch, stored(3, 9), false},
		"the entry after half a batch":   {started(id(8, 0)), inBatch, stored(3, 10), true},
		"the first entry":                {started(id(8, 0)), mark.Progress{}, stored(8, 0), false},
		"the first, inside its ledger":   {started(id(8, 3)), mark.Progress{}, stored(8, 3), true},
		"the first, after an older head": {then(started(none), seeing(id(5, 0))), mark.Progress{}, stored(8, 0), true},
		"the first, after time away":     {then(started(none), cutOff), mark.Progress{}, stored(8, 0), true},
		"the first, after one missed":    {then(started(none), (*Watch).Missed), mark.Progress{}, stored(8, 0), true},
		"the first since it was saved":   {resumed(mark.Progress{}, id(8, 0)), mark.Progress{}, stored(8, 0), true},
	} {
		assert.Equal(t, c.want, c.watch.BeforeEntry(c.from, &c.entry, noon) != nil, name)
	}
}

func TestEachHoleIsLookedIntoUnlessItsStreamHas(t *testing.T) {
	w, hole := NewWatch(mark.Spec{}, plain, id(3, 20), false, Mode{}), stored(3, 12)
	w.Record(w.BeforeEntry(plain, &hole, noon), Verdict{})
	assert.NotNil(t, w.BeforeEntry(plain, &hole, noon))
	hole.HoleChecked = true
	assert.Nil(t, w.BeforeEntry(plain, &hole, noon))
}

func TestWhichStartsAreLookedInto(t *testing.T) {
	w := resumed(plain, id(8, 0))
	assert.Nil(t, w.AtStart(plain, id(8, 0), false, noon), "the first entry will show it")
	assert.NotNil(t, w.AtStart(plain, id(8, 0), true, noon), "no entry is in range")
	assert.False(t, w.Unchecked())

	w = resumed(plain, none)
	assert.NotNil(t, w.AtStart(plain, none, false, noon), "no entry is there")
	assert.True(t, w.Unchecked())
	w.Received(mark.Progress{}, next)
	assert.False(t, w.Unchecked())

	w = resumed(mark.Progress{}, none)
	assert.Nil(t, w.AtStart(mark.Progress{}, none, true, noon), "it was empty, and still is")

	w = NewWatch(mark.Spec{Kind: mark.At, ID: id(3, 10)}, plain, id(8, 0), false, Mode{})
	assert.Equal(t, id(3, 10), w.BeforeEntry(plain, next, noon).Seen, "the message asked for was once there")

	later := noon.Add(time.Second)
	timed := mark.Progress{Through: id(3, 9), NotBefore: noon.UnixMilli()}
	assert.NotNil(t, w.AtStartTime(timed, id(8, 0), later, later), "a stock client's search does not see every entry")
	assert.Equal(t, StartTime, w.AtStartTime(timed, none, later, later).Question)
	w = NewWatch(mark.Spec{Kind: mark.Time}, timed, id(8, 0), false, direct)
	assert.Nil(t, w.AtStartTime(timed, id(8, 0), later, later), "the search met an earlier message")
	timed.Through = none
	w = NewWatch(mark.Spec{Kind: mark.Time}, timed, none, false, direct)
	assert.Equal(t, Intact, judged(t, *w.AtStartTime(timed, none, noon, later)).Outcome, "nothing can have come and gone yet")
}

func TestChunksToReplayAreLookedForOnlyFromALaterLedger(t *testing.T) {
	w, from, same := Watch{}, mark.Progress{Through: id(8, 4), Replay: id(3, 7)}, stored(3, 7)
	assert.Nil(t, w.BeforeStream(plain, next, noon))
	assert.Nil(t, w.BeforeStream(from, &same, noon))
	assert.Equal(t, Replay, w.BeforeStream(from, next, noon).Question)
}

func TestAGapWithNoEndIsToldOnce(t *testing.T) {
	w, open := NewWatch(mark.Spec{}, plain, id(3, 9), false, Mode{}), Verdict{Outcome: Unknown, After: id(3, 9)}
	require.Nil(t, w.WhenEmptied(plain, noon), "it had a stream throughout")
	cutOff(&w)
	require.True(t, w.News(open))
	w.Record(w.WhenEmptied(plain, noon), open)
	assert.Nil(t, w.WhenEmptied(plain, noon))
	assert.False(t, w.News(open))

	require.True(t, w.News(Verdict{Outcome: Lost}), "a proof is news all the same")
	w.Record(w.WhenDeleted(plain, noon), Verdict{Outcome: Lost})
	w.Received(mark.Progress{}, next)
	assert.True(t, w.News(open))
	unknown, lost := w.Gaps()
	assert.Equal(t, []int{1, 1}, []int{unknown, lost})
}

func TestASkippedGapWithNoEndDoesNotStandForALaterOutage(t *testing.T) {
	w, open := resumed(plain, none), Verdict{Outcome: Unknown, After: id(3, 9)}
	w.Record(w.AtStart(plain, none, false, noon), open)
	w.Left(HandedOver, noon)
	w.Returned(noon)
	assert.False(t, w.News(open))
	cutOff(&w)
	assert.True(t, w.News(open))
}

func TestAReaderIsPromptOnlyWhileItKeepsUpAndIsNotCutOff(t *testing.T) {
	w, now := NewWatch(mark.Spec{}, plain, id(3, 11), false, Mode{}), noon
	receive := func(e source.Entry) func() { return func() { w.Received(plain, &e) } }
	leave := func(kind Presence, length time.Duration) func() {
		return func() {
			w.Left(kind, now)
			now = now.Add(length)
			w.Returned(now)
		}
	}
	for _, step := range []struct {
		name  string
		event func()
		want  bool
	}{
		{"it starts before the head", func() { w.SawHead(id(3, 11), mark.Start) }, false},
		{"it is still before it", receive(stored(3, 10)), false},
		{"it gets the head", receive(stored(3, 11)), true},
		{"the broker may be waiting", func() { w.Starved(now) }, false},
		{"the broker has permits", receive(stored(3, 13)), true},
		{"it pauses", w.QueueFull, false},
		{"it is level", func() { w.Level(now) }, true},
		{"it is handed over", leave(HandedOver, time.Second), true},
		{"that takes too long", leave(HandedOver, time.Minute), false},
		{"a later ledger shows nothing", func() { w.SawStored(plain, id(8, 0)) }, false},
		{"its ledger is stored", func() { w.SawStored(plain, id(3, 9)) }, true},
		{"it is cut off", leave(BrieflyAway, 0), false},
	} {
		step.event()
		assert.Equal(t, step.want, w.BeforePass(plain, none, now).Reading.wasLevel(), step.name)
	}
}

func TestAnEmptyLogProvesNothingMissingOnlyIfItEndedAtTheReadersPlace(t *testing.T) {
	w := resumed(plain, none)
	w.SawEmptyLog(plain, emptiedAfter(3, 10))
	w.SawEmptyLog(plain, reloaded)
	assert.Zero(t, w.Anchor())
	w.SawEmptyLog(plain, emptiedAfter(3, 9))
	assert.Equal(t, Intact, judged(t, *w.BeforeEntry(plain, next, noon)).Outcome, "after the write that erases the proof")
}

func TestAnEmptyPartitionIsSavedWithItsLedger(t *testing.T) {
	var unplaced mark.Progress
	w := NewWatch(mark.Spec{}, unplaced, none, false, direct)
	e := w.AtStart(unplaced, none, false, noon)
	e.EmptyLog = Ends{Start: id(3, -1), Confirmed: id(3, -1)}
	w.Record(e, judged(t, *e))
	w.SawHead(id(8, 0), mark.Start)
	saved := w.Stamp(unplaced, id(8, 0), none)
	require.Equal(t, mark.Progress{Head: id(3, -1)}, saved)

	again, first := resumed(saved, id(8, 0)), stored(3, 0)
	assert.Nil(t, again.BeforeEntry(saved, &first, noon))
	assert.Equal(t, Unknown, judged(t, *again.BeforeEntry(saved, next, noon)).Outcome)
}

func TestASavedPositionKeepsTheOldestHeadAheadOfIt(t *testing.T) {
	w := Watch{}
	w.SawHead(id(3, 12), mark.Start)
	w.SawHead(id(7, 2), mark.Start)
	assert.Equal(t, id(3, 12), w.Stamp(plain, id(7, 2), none).Head, "a newer head would not prove the loss after a restart")
	w.SawHead(id(7, 2), id(3, 12).After())
	assert.Equal(t, id(7, 2), w.Stamp(plain, id(7, 2), none).Head, "what is processed proves nothing")

	for ledger := range int64(3 * maxHeads) {
		w.SawHead(id(10+ledger, 0), mark.Start)
	}
	assert.Len(t, w.heads, maxHeads)
}

func TestASavedEmptyPartitionIsDueItsFirstMessage(t *testing.T) {
	w := NewWatch(mark.Spec{}, mark.Progress{}, none, false, Mode{})
	saved := w.Stamp(mark.Progress{}, id(8, 3), none)
	require.True(t, saved.WasEmpty)
	again := resumed(saved, id(8, 3))
	assert.Equal(t, WasEmpty, again.BeforeEntry(saved, next, noon).Reading.Origin)
	assert.Equal(t, mark.Progress{Head: id(8, 0)}, w.Stamp(mark.Progress{}, id(8, 3), id(8, 0)), "once received, it is its own proof")
}

func TestACompactedReaderThatHasLaggedSearchesTheLogOnceItHasCaughtUp(t *testing.T) {
	w := NewWatch(mark.Spec{}, plain, plain.Through, false, Mode{Direct: true, Compacted: true})
	last, afterHole := stored(3, 9), stored(3, 12)
	w.Level(noon)
	assert.Nil(t, w.WhenEmptied(plain, noon), "it has kept up")

	w.Starved(noon)
	w.Received(plain, &last)
	w.Level(noon)
	assert.True(t, w.NeedsDeletionSearch())
	assert.NotNil(t, w.BeforeEntry(plain, &afterHole, noon), "a hole")
	atTheEnd := w.WhenEmptied(plain, noon)
	if assert.NotNil(t, atTheEnd, "the tail") {
		assert.True(t, atTheEnd.Reading.MayMissDeletion)
		w.Record(atTheEnd, Verdict{})
	}
	assert.Nil(t, w.WhenEmptied(plain, noon), "one search is enough")
}

func TestAChunkThatCameEarlierDoesNotShowThatItsLedgerIsStillStored(t *testing.T) {
	w := NewWatch(mark.Spec{}, plain, id(8, 2), false, direct)
	w.Starved(noon)
	e := w.BeforeEntry(plain, &source.Entry{ID: id(8, 0).WithFirstChunk(3, 9)}, noon)
	require.NotNil(t, e)
	e.Has = allFacts
	verdict, _ := Judge(e)
	assert.Equal(t, Unknown, verdict.Outcome)
}
