package entries

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// report is of a partition with 7:0 to 7:3, an empty ledger, and 9:0 to 9:4 in the open one.
func report(markDelete, ranges string) Report {
	return Report{
		Ledgers:   []source.Ledger{{ID: 7, Entries: 4}, {ID: 8}, {ID: 9}},
		Confirmed: "9:4", MarkDelete: markDelete, Read: "7:0", Ranges: ranges,
	}
}

func parse(t *testing.T, r Report) Cursor {
	c, err := Parse(r)
	require.NoError(t, err)
	return c
}

func TestOpenEntriesAreTheStoredOnesThatNoAcknowledgementCovers(t *testing.T) {
	for name, c := range map[string]struct {
		markDelete, ranges string
		open               Set
		singles            int64
	}{
		"nothing acknowledged":     {"7:-1", "[]", Set{{7, 0, 3}, {9, 0, 4}}, 0},
		"behind what was trimmed":  {"2:50", "[]", Set{{7, 0, 3}, {9, 0, 4}}, 0},
		"all acknowledged":         {"9:4", "[]", Set{}, 0},
		"idle in a new ledger":     {"10:-1", "[]", Set{}, 0},
		"holes and a tail":         {"7:0", "[(7:1..7:2],(9:-1..9:1]]", Set{{7, 1, 1}, {7, 3, 3}, {9, 2, 4}}, 3},
		"a range across ledgers":   {"7:0", "[(7:1..9:0], [9:2..9:2]]", Set{{7, 1, 1}, {9, 1, 1}, {9, 3, 4}}, 4},
		"a range that was passed":  {"9:1", "[(7:1..7:2],(9:0..9:2]]", Set{{9, 3, 4}}, 1},
		"one written since":        {"9:2", "[(9:3..9:9]]", Set{{9, 3, 3}}, 1},
		"after a reset in a batch": {"9:2 (ackSet is null)", "[(9:3..9:4 (ackSet with long[] size of 1)]]", Set{{9, 3, 3}}, 1},
	} {
		cursor := parse(t, report(c.markDelete, c.ranges))
		assert.Equal(t, c.open, cursor.Open, name)
		assert.Equal(t, c.singles, cursor.Singles().Len(), name)
	}
}

func TestACursorInAnUnknownFormIsAnErrorAndNotAnEmptyOne(t *testing.T) {
	for _, r := range []Report{report("", "[]"), report("7", "[]"), report("7:0", ""), report("7:0", "[(7:1..7:2)]"), report("7:0", "[(7:1..]]"), report("7:0", "[(7:1..7:2],...]")} {
		_, err := Parse(r)
		assert.ErrorContains(t, err, "no known form", r)
	}
}

func TestPositionIsAPlaceThatAReaderAccepts(t *testing.T) {
	const partition = "persistent://public/default/orders-partition-2"
	head := mark.NewID(9, 3, 1, 2).WithSlot(1, 2)
	for markDelete, want := range map[string]mark.ID{
		"7:2":   mark.NewID(7, 2, mark.Whole, 2),
		"2:50":  mark.NewID(7, -1, mark.Whole, 2),
		"9:3":   head,
		"9:4":   head,
		"10:-1": head,
	} {
		assert.Equal(t, mark.Progress{Partition: layout.Of(partition), Through: want, Head: head}, parse(t, report(markDelete, "[]")).Position(layout.Of(partition), head), markDelete)
	}
}

func TestSingleAcknowledgementsShowHowFarConsumersHaveCome(t *testing.T) {
	assert.Equal(t, ID{7, 0}, parse(t, report("7:-1", "[]")).Sent())
	assert.Equal(t, ID{9, 1}, parse(t, report("7:-1", "[(9:0..9:1]]")).Sent())
}

func TestTheEntryAtTheCursorMayBePartlyAcknowledged(t *testing.T) {
	r := report("7:3", "[]")
	r.Read = "9:0"
	assert.Equal(t, ID{9, 1}, parse(t, r).Sent(), "after an unload")
	r = report("7:-1", "[]")
	r.Read = "7:0 (ackSet with long[] size of 1)"
	assert.Equal(t, ID{7, 1}, parse(t, r).Sent(), "after a reset inside a batch")
	r.Read = "7:0 (ackSet is null)"
	assert.Equal(t, ID{7, 0}, parse(t, r).Sent())
}
