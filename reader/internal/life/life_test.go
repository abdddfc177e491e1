package life

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/layout"
)

func after(events ...Event) (l Life) {
	for _, event := range events {
		l.On(event)
	}
	return l
}

func TestEventsLeadFromStateToState(t *testing.T) {
	for name, c := range map[string]struct {
		events []Event
		want   string
	}{
		"nothing yet":                              {nil, "starting"},
		"a start":                                  {[]Event{Started}, "reading"},
		"gone before it starts":                    {[]Event{NotFound}, "leaving"},
		"a start that ends after the topic did":    {[]Event{NotFound, Started}, "leaving"},
		"deleted while it is read":                 {[]Event{Started, NotFound, DeletionTold}, "deleted"},
		"back before the deletion is told":         {[]Event{Started, NotFound, CameBack}, "leaving"},
		"back after the deletion is told":          {[]Event{Started, NotFound, DeletionTold, CameBack}, "reading"},
		"read to its end":                          {[]Event{Started, Terminated}, "terminated"},
		"terminated, and then deleted":             {[]Event{Started, Terminated, Unlisted}, "deleted"},
		"terminated, and then replaced":            {[]Event{Started, Terminated, CameBack}, "reading"},
		"a listing alone does not end a read":      {[]Event{Started, Unlisted}, "reading"},
		"a failure":                                {[]Event{Started, Failed}, "failed"},
		"a failure at the start":                   {[]Event{Failed, Started}, "failed"},
		"nothing that follows a failure clears it": {[]Event{Started, Failed, Terminated, NotFound, DeletionTold, CameBack}, "failed"},
	} {
		assert.Equal(t, c.want, after(c.events...).String(), name)
	}
}

func TestAStateAnswersForThePartition(t *testing.T) {
	type answers struct {
		pumped, watchesLog, mayTell, complete, missing, deleted, over, asked bool
		standing                                                             Standing
	}
	wants := map[state]answers{
		starting:   {pumped: true, mayTell: true, asked: true, standing: Coming},
		reading:    {pumped: true, watchesLog: true, asked: true, standing: Level},
		terminated: {complete: true, over: true, standing: Final},
		leaving:    {pumped: true, mayTell: true, missing: true, asked: true, standing: Coming},
		deleted:    {missing: true, deleted: true, over: true, standing: Finished},
		failed:     {over: true, standing: Finished},
	}
	require.Len(t, wants, len(states))
	for s, want := range wants {
		l := Life{s}
		got := answers{l.Pumped(), l.WatchesLog(), l.MayTell(), l.Complete(), l.Missing(), l.Deleted(), l.Over(false), l.Asked(false), l.Standing(false, false)}
		assert.Equal(t, want, got, l.String())
	}
}

func TestTheQueueHasASayOnlyWhileAPartitionIsRead(t *testing.T) {
	assert.Equal(t, Coming, Life{reading}.Standing(false, true))
	assert.Equal(t, Finished, Life{reading}.Standing(true, true))
	assert.True(t, Life{reading}.Over(true))
	assert.False(t, Life{starting}.Over(true), "an empty range may have a gap to tell of")
	assert.False(t, Life{leaving}.Over(true))
	assert.Equal(t, Final, Life{terminated}.Standing(true, true))
}

func TestATallySumsUpTheStandings(t *testing.T) {
	type sums struct{ expecting, open, allFinal bool }
	besideAFinal := map[Standing]sums{
		Absent:   {allFinal: true},
		InHand:   {expecting: true, open: true},
		Coming:   {expecting: true, open: true},
		Level:    {open: true},
		Finished: {},
		Final:    {allFinal: true},
	}
	require.Len(t, besideAFinal, len(standings))
	for standing, want := range besideAFinal {
		var tally Tally
		assert.False(t, tally.AllFinal(), "with no partition")
		tally.Move(Absent, Final)
		tally.Move(Absent, InHand)
		tally.Move(InHand, standing)
		assert.Equal(t, want, sums{tally.Expecting(), tally.Open(), tally.AllFinal()}, "standing %d", standing)
	}
}

func TestEveryStateHasARowAndCanBeReached(t *testing.T) {
	reached := map[state]bool{starting: true}
	for range states {
		for from := range reached {
			for event := range states[from].next {
				l := Life{from}
				require.True(t, l.Accepts(event))
				require.True(t, l.On(event))
				reached[l.state] = true
			}
		}
	}
	for s, row := range states {
		assert.NotEmpty(t, row.name, "state %d", s)
		assert.NotContains(t, []Standing{Absent, InHand}, row.standing, row.name)
		assert.NotEqual(t, layout.Unread, row.stage, row.name)
		assert.True(t, reached[state(s)], row.name)
	}
}
