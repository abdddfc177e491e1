package entries

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/typed"
)

// A Report is what a topic's internalStats say of one cursor, in the broker's own text.
type Report struct {
	Ledgers                     []source.Ledger
	Confirmed, MarkDelete, Read string
	// Ranges are the entries acknowledged singly, as in "[(171:1..171:2],(171:5..171:9]]".
	Ranges string
	// Sizes gives each ledger's bytes.
	Sizes map[int64]int64
	// Horizon is the compactor's mark-delete position, or empty if there is no compacted copy.
	Horizon string
	// Waiting says that the broker has a read for the cursor that waits for a new entry.
	Waiting bool
}

// A Cursor is a subscription's state in one partition at one moment.
type Cursor struct {
	// Stored are the partition's entries, and Open those of them that are not acknowledged.
	Stored, Open Set
	// Confirmed is the last entry written. All through MarkDelete is acknowledged,
	// and Read is the next to be sent. None of the three need be stored.
	Confirmed, MarkDelete, Read ID
	// Horizon is where the compacted copy ends, or Start if there is none.
	Horizon ID
	// Waiting says that a consumer has been sent all that there is, and has asked for more.
	Waiting bool
	// split says that a reset has gone inside the batch at Read.
	split bool
	sizes map[int64]int64
}

// Parse takes time in proportion to the length of the report.
func Parse(r Report) (c Cursor, err error) {
	for _, field := range []struct {
		id   *ID
		text string
	}{{&c.Confirmed, r.Confirmed}, {&c.MarkDelete, r.MarkDelete}, {&c.Read, r.Read}} {
		if *field.id, err = parseID(withoutAckSets(field.text)); err != nil {
			return Cursor{}, err
		}
	}
	c.Horizon, c.Waiting, c.sizes = Start, r.Waiting, r.Sizes
	if r.Horizon != "" {
		if c.Horizon, err = parseID(withoutAckSets(r.Horizon)); err != nil {
			return Cursor{}, err
		}
	}
	c.split = strings.Contains(r.Read, "ackSet with")
	for _, ledger := range r.Ledgers {
		if ledger.ID == c.Confirmed.Ledger {
			ledger.Entries = c.Confirmed.Entry + 1 // the open ledger lists none
		}
		if ledger.Entries > 0 && ledger.ID <= c.Confirmed.Ledger {
			c.Stored = append(c.Stored, span{ledger.ID, 0, ledger.Entries - 1})
		}
	}
	ranges, ok := typed.Between(withoutAckSets(r.Ranges), "[", "]")
	if !ok {
		return Cursor{}, unreadable(r.Ranges)
	}
	c.Open = make(Set, 0, strings.Count(ranges, ",")+1+len(c.Stored))
	from := c.MarkDelete.Plus(1)
	for text := range strings.FieldsFuncSeq(ranges, func(r rune) bool { return r == ',' || r == ' ' }) {
		first, last, err := parseRange(text)
		if err != nil {
			return Cursor{}, err
		}
		if c.Open = slices.AppendSeq(c.Open, c.Stored.within(from, first.Plus(-1))); !last.Before(from) {
			from = last.Plus(1)
		}
	}
	c.Open = slices.AppendSeq(c.Open, c.Stored.within(from, End))
	return c, nil
}

// ackSet is what the broker prints after a position that came from a reset inside a batch.
var ackSet = regexp.MustCompile(` \(ackSet [^)]*\)`)

func withoutAckSets(text string) string {
	if !strings.Contains(text, "ackSet") {
		return text
	}
	return ackSet.ReplaceAllString(text, "")
}

func parseID(text string) (id ID, err error) {
	ledger, entry, _ := strings.Cut(text, ":")
	if id.Ledger, err = strconv.ParseInt(ledger, 10, 64); err == nil {
		id.Entry, err = strconv.ParseInt(entry, 10, 64)
	}
	if err != nil {
		return ID{}, unreadable(text)
	}
	return id, nil
}

func parseRange(text string) (first, last ID, err error) {
	inner, closed := strings.CutSuffix(text[1:], "]")
	open := text[0] == '('
	if !closed || !open && text[0] != '[' {
		return ID{}, ID{}, unreadable(text)
	}
	low, high, _ := strings.Cut(inner, "..")
	if first, err = parseID(low); err == nil {
		last, err = parseID(high)
	}
	if open {
		first = first.Plus(1)
	}
	return first, last, err
}

func unreadable(text string) error {
	return fmt.Errorf("the broker describes the cursor as %s, which is in no known form", typed.Quote(text))
}

// Singles are the entries that were acknowledged out of order, which a reset forgets.
func (c Cursor) Singles() Set { return c.Stored.Within(c.MarkDelete.Plus(1), End).Minus(c.Open) }

// BytesFrom is the size of the entries from one on, as the broker reckons it for a backlog
// quota: each entry of a ledger is taken to be of the same size.
func (c Cursor) BytesFrom(from ID) (bytes int64) {
	for _, ledger := range c.Stored {
		size, count := c.sizes[ledger.ledger], ledger.last+1
		switch {
		case ledger.ledger > from.Ledger:
			bytes += size
		case ledger.ledger == from.Ledger && from.Entry < count:
			bytes += size - max(from.Entry, 0)*(size/count)
		}
	}
	return bytes
}

// Sent is an entry before which consumers may have acknowledged a part of a batch.
func (c Cursor) Sent() ID {
	sent := c.Read
	if c.split {
		sent = sent.Plus(1)
	}
	// Read falls back at an unload, but what was acknowledged still shows how far they had
	// come: to the last single acknowledgement, or into the entry after the mark-delete position.
	if last := c.Singles().Last(); sent.Before(last) {
		sent = last
	}
	if first, found := c.Open.Next(Start); found && c.MarkDelete.Entry >= 0 && !first.Before(sent) {
		sent = first.Plus(1)
	}
	return sent
}

// Position is "acknowledged through", as a place from which a reader can resume.
// head must have been asked for after c.
func (c Cursor) Position(partition layout.Name, head mark.ID) mark.Progress {
	through := c.MarkDelete
	if first, found := c.Stored.Next(Start); found && through.Before(first) {
		through = first.Plus(-1) // so that what was trimmed behind the cursor is no gap
	}
	place := mark.Progress{Partition: partition, Through: through.In(partition), Head: head}
	if !head.IsZero() && !through.Before(Of(head)) {
		place.Through = head // the cursor may be past markers, or in a ledger that is still empty
	}
	return place
}
