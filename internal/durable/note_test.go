package durable

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/durable/entries"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// replay is of the entries 7:2 through 7:5.
var replay = Replay{From: entries.ID{Ledger: 7, Entry: 2}, To: entries.ID{Ledger: 7, Entry: 6}}

func TestAStoredNoteStillOpens(t *testing.T) {
	stored := `{"replay":{"from":{"Ledger":7,"Entry":2},"to":{"Ledger":7,"Entry":6}},"doubt":"consumers","expired":3}`
	assert.Equal(t, Note{Replay: replay, Doubt: MayBeDropped, Expired: 3}, NoteIn(map[string]string{"pulsarseek.replay": stored}))
	assert.Zero(t, NoteIn(map[string]string{"pulsarseek.replay": "by somebody else"}))
}

func TestWhatALookAtTheCursorMakesOfANote(t *testing.T) {
	for name, c := range map[string]struct {
		doubt            Doubt
		markDelete, last string
		expired          int64
		want             Note
	}{
		"not begun":                    {"", "7:1", "7:9", 3, Note{replay, "", 3}},
		"done":                         {"", "7:9", "7:9", 3, Note{Expired: 3}},
		"done after an unload":         {"", "7:9", "7:9", 0, Note{}},
		"expired in part":              {"", "7:3", "7:9", 5, Note{replay, WasExpired, 3}},
		"expired, and then unloaded":   {WasExpired, "7:9", "7:9", 0, Note{replay, WasExpired, 3}},
		"forced and not begun":         {MayBeDropped, "7:1", "7:9", 3, Note{replay, MayBeDropped, 3}},
		"forced and under way":         {MayBeDropped, "7:3", "7:9", 3, Note{replay, "", 3}},
		"forced and passed at once":    {MayBeDropped, "7:6", "7:9", 3, Note{replay, MayBeDropped, 3}},
		"forced, with nothing to pass": {MayBeDropped, "7:5", "7:5", 3, Note{Expired: 3}},
		"over a quota and under way":   {MayBeEvicted, "7:3", "7:9", 3, Note{replay, MayBeEvicted, 3}},
	} {
		cursor, err := entries.Parse(entries.Report{
			Ledgers: []source.Ledger{{ID: 7}}, Confirmed: c.last, MarkDelete: c.markDelete, Read: c.last, Ranges: "[]",
		})
		require.NoError(t, err)
		assert.Equal(t, c.want, Note{replay, c.doubt, 3}.Seen(cursor, c.expired), name)
	}
}

func TestWhoMovedACursorLast(t *testing.T) {
	const pass, minute = 1_000_000, 60_000
	for name, c := range map[string]struct {
		times      Times
		byConsumer bool
	}{
		"with the pass":                      {Times{ExpiryPass: pass, Advanced: pass + 5}, false},
		"with it, and a consumer came after": {Times{ExpiryPass: pass, Advanced: pass + 5, Asked: pass + 50, Acknowledged: pass + 60}, false},
		"just after it, by a consumer":       {Times{ExpiryPass: pass, Advanced: pass + 70, Asked: pass + 50}, true},
		"long after it":                      {Times{ExpiryPass: pass, Advanced: pass + minute}, true},
		"before it, with an acknowledgement": {Times{ExpiryPass: pass, Advanced: pass - minute, Acknowledged: pass - minute - 5}, true},
		"before it, with none":               {Times{ExpiryPass: pass, Advanced: pass - minute, Acknowledged: pass - 2*minute}, false},
	} {
		assert.Equal(t, c.byConsumer, c.times.AdvancedByConsumer(), name)
	}
}
