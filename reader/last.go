package reader

import (
	"context"
	"slices"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// findLast locates seek.Last. It reads stretches of entries, each before the one
// before, until it has seen n messages. It keeps one stretch's IDs at a time.
func findLast(ctx context.Context, src source.Partition, n int, head mark.ID) (through, replay mark.ID, err error) {
	if n == 0 || head.IsZero() {
		return head, mark.ID{}, nil
	}
	var (
		// from is where the stretch before began, and end where the next one ends.
		// That is a message counted already, so that a chunked one across from is seen.
		from, end = mark.NewID(head.Ledger(), head.Entry()+1, mark.Whole, 0), head
		counted   = head.After()
		perEntry  = int64(head.Slot()) + 1
		reach     int64
	)
	for {
		reach = min(max(int64(n-1)/perEntry+1, 2*reach), maxStretch)
		if from, err = stepBack(ctx, src, from, reach, end); err != nil {
			return mark.ID{}, mark.ID{}, err
		}
		stretch, err := scanStretch(ctx, src, from, end, counted)
		// The stock client shows nothing of a chunked message that began earlier, in
		// this ledger or the one before.
		for tries := 0; tries < 2 && err == nil && !from.IsZero() && hasHole(from, stretch, counted); tries++ {
			if from, err = stepBack(ctx, src, from, source.LookBackEntries, end); err == nil {
				stretch, err = scanStretch(ctx, src, from, end, counted)
			}
		}
		if err != nil {
			return mark.ID{}, mark.ID{}, err
		}
		for _, e := range slices.Backward(stretch) {
			replay = mark.Earlier(replay, e.ID.FirstChunk())
			for slot, m := range slices.Backward(e.Messages) {
				if m == nil {
					continue
				}
				if n--; n == 0 {
					first := e.ID.WithSlot(int32(slot), 0)
					return first.Previous(), mark.Earlier(replay, e.Replay), nil
				}
				end, counted = e.ID, e.ID.Previous().After()
				perEntry = max(perEntry, int64(len(e.Messages)))
			}
		}
		if from.IsZero() {
			return mark.ID{}, mark.ID{}, nil
		}
	}
}

// stepBack returns the entry so many before from, or else the first of that
// ledger. From the first it steps into the ledger before, or to none.
func stepBack(ctx context.Context, src source.Partition, from mark.ID, entries int64, head mark.ID) (mark.ID, error) {
	ledger, entry := from.Ledger(), from.Entry()
	if entry <= 0 {
		before, err := source.Search(ctx, src, head, func(e source.Entry) bool { return e.ID.Ledger() < from.Ledger() })
		if err != nil || before.ID.IsZero() {
			return mark.ID{}, err
		}
		ledger, entry = before.ID.Ledger(), before.ID.Entry()+1
	}
	return mark.NewID(ledger, max(entry-entries, 0), mark.Whole, 0), nil
}

func scanStretch(ctx context.Context, src source.Partition, from, end mark.ID, through mark.Cut) (stretch []source.Entry, err error) {
	ahead := 1
	if from.Ledger() == end.Ledger() {
		ahead = int(end.Entry()-from.Entry()) + 1
	}
	err = source.ScanAhead(ctx, src, from, end, ahead, func(e source.Entry) bool {
		if !through.Before(e.End()) {
			stretch = append(stretch, withoutPayloads(e))
		}
		return true
	})
	return stretch, err
}

// hasHole reports whether an entry of from's ledger is known to be missing from stretch.
func hasHole(from mark.ID, stretch []source.Entry, through mark.Cut) bool {
	next := from.Entry()
	for _, e := range stretch {
		if e.ID.Ledger() == from.Ledger() && e.ID.Entry() == next {
			next++
		} else if e.ID.Ledger() == from.Ledger() {
			return true
		}
	}
	return through.Ledger == from.Ledger() && next <= through.Entry
}

// maxStretch bounds the entries that findLast remembers at once.
const maxStretch = 50_000

// withoutPayloads keeps only which slots have a message.
func withoutPayloads(e source.Entry) source.Entry {
	e.Messages = slices.Clone(e.Messages)
	for slot, m := range e.Messages {
		if m != nil {
			e.Messages[slot] = (*Message)(nil)
		}
	}
	return e
}
