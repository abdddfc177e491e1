package reader

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/position"
)

// A jump is a place where entry numbers do not run on, and the evidence about
// it. The broker reports no loss, so this is all that there is to go by.
type jump struct {
	from mark.Progress
	// to is the entry after the jump, or nil if there is none.
	to *source.Entry
	// witness is the oldest head seen beyond from.
	witness mark.ID
	// oldest is the oldest ledger known to be retained after the jump was seen.
	oldest    int64
	storage   storage
	compacted bool
	// prompt says that the reader was connected and keeping up, so that entries
	// which it was not sent were more likely never meant for it.
	prompt bool
}

const noLedger = math.MaxInt64

// minProof is how many entries must be gone to count as lost messages: a single
// one may be the marker of a partition's first transaction.
const minProof = 2

// kept reports whether retention has yet to reach from. It takes whole ledgers, oldest first.
func (j *jump) kept() bool { return !j.from.Through.IsZero() && j.retains(j.from.Through.Ledger()) }

// retains also asks storage, which knows of ledgers that show a reader nothing.
func (j *jump) retains(ledger int64) bool {
	return j.oldest <= ledger || slices.ContainsFunc(j.storage.ledgers, func(l utils.LedgerInfo) bool { return l.LedgerID == ledger })
}

// missing counts the index values, or failing that the entries, that lie in the jump.
func (j *jump) missing() (count int64, known bool) {
	from, confirmed := j.from.Through, j.storage.confirmed
	switch {
	case j.to != nil && counted(j.to) && (j.from.Indexed || from.IsZero()):
		next := int64(j.from.Index) + 1
		if from.IsZero() {
			next = 0
		}
		// Each entry that its ledger holds before it, unshown, took one value or more.
		return int64(firstIndex(j.to)) - j.to.ID.Entry() - next, true
	case j.to == nil && !confirmed.IsZero() && !from.IsZero() && confirmed.Ledger() == from.Ledger() && from.EndsEntry():
		return confirmed.Entry() - from.Entry(), confirmed.Entry() >= from.Entry()
	}
	return 0, false
}

// verdict is nil if nothing is missing. It is pure.
func (j *jump) verdict() *Gap {
	gap := &Gap{Partition: j.from.Partition, After: position.Position(j.from.Through), Lost: true}
	// Compaction may have removed what is gone, and a time to come may have passed over it.
	wanted := !j.compacted && j.from.NotBefore == 0
	onlyMessages := wanted && !j.prompt && !j.from.Sparse && !j.from.Through.IsZero()
	if j.to != nil {
		gap.Before = position.Position(j.to.ID)
		onlyMessages = onlyMessages && !j.to.Sparse && j.to.ID.Entry() == 0 && j.to.ID.FirstChunk().IsZero()
	}
	missing, known := j.missing()
	switch {
	case j.from.Created != 0 && j.storage.created != 0 && j.from.Created != j.storage.created:
		gap.Reason = "the topic was deleted, and created again at " + time.UnixMilli(j.storage.created).UTC().Format(time.RFC3339)
	case j.kept():
		return nil
	case known && j.to != nil && j.from.Indexed && firstIndex(j.to) <= j.from.Index:
		gap.Reason = "the entry index has started again, so the topic was deleted and created again"
	case wanted && !j.witness.IsZero() && !j.retains(j.witness.Ledger()):
		gap.Reason = fmt.Sprintf("message %s has not been read, and is not stored", j.witness)
	case known && missing == 0:
		return nil
	case known && missing >= minProof && onlyMessages:
		gap.Reason = fmt.Sprintf("at least %d were stored, and are gone before they were read", missing)
	case known && missing > 0:
		gap.Lost, gap.Reason = false, fmt.Sprintf("%d entries are gone, which may have been only markers or chunks", missing)
	default:
		gap.Lost, gap.Reason = false, "what came before is no longer stored, and nothing shows whether there was more"
	}
	return gap
}

// judge gathers the evidence about j, cheapest first. It returns
// source.ErrReplace if the stream skipped an entry that is still there, as it
// does when a TTL moves its cursor.
func (c *cluster) judge(ctx context.Context, j *jump) (*Gap, error) {
	src, from := c.partition(j.from.Partition), j.from.Through
	j.oldest, j.compacted = noLedger, c.ReadCompacted
	retained := func(id mark.ID) {
		if !id.IsZero() {
			j.oldest = min(j.oldest, id.FirstEntry().Ledger())
		}
	}

	var newest mark.ID
	var err error
	if j.to == nil {
		newest, err = src.Last(ctx)
	} else if newest = j.to.ID; !from.IsZero() {
		var skipped bool
		err = source.Scan(ctx, src, from.WithSlot(mark.Whole, 0), newest, func(e source.Entry) bool {
			retained(e.ID)
			skipped = from.After().Before(e.End()) && e.End().Before(j.to.End())
			return !from.After().Before(e.End())
		})
		if err == nil && skipped {
			err = source.ErrReplace
		}
	}
	if err != nil {
		return nil, err
	}
	retained(newest)

	if missing, known := j.missing(); !j.kept() && (!known || missing != 0) && (!from.IsZero() || j.to == nil) {
		oldest, err := source.First(ctx, src, mark.ID{}, newest)
		if err != nil {
			return nil, err
		}
		retained(oldest.ID)
	}
	if !j.kept() {
		if j.storage, err = c.storage(ctx, j.from.Partition); err != nil {
			c.Logger.Warn("judging a gap without the admin API", "partition", j.from.Partition, "error", err)
		}
	}
	return j.verdict(), ctx.Err()
}

// gapBeforeTime reports a start time that lies before all that is retained.
// Nothing can show that messages were there, so it is never lost. It also returns
// the oldest entry, if it had to look.
func (c *cluster) gapBeforeTime(ctx context.Context, start mark.Progress, head mark.ID) (*Gap, mark.ID, error) {
	t := time.UnixMilli(start.NotBefore)
	// Only an entry before the head shows that the search met an earlier one. It
	// also comes to the head when all through the head has been trimmed meanwhile.
	// A stock client passes over the entries that it hides, whatever their time.
	met := c.path == PathDirect && !start.Through.IsZero() && start.Through.Entry() >= 0 && start.Through.After().Before(head.After())
	if met || head.IsZero() && time.Since(t) < time.Second {
		return nil, mark.ID{}, nil
	}
	oldest, err := source.First(ctx, c.partition(start.Partition), mark.ID{}, head)
	if err != nil {
		return nil, mark.ID{}, err
	}
	if oldest.Published > 0 && oldest.Published < start.NotBefore || counted(&oldest) && firstIndex(&oldest) == 0 {
		return nil, oldest.ID, nil
	}
	return &Gap{
		Partition: start.Partition,
		Before:    position.Position(oldest.ID),
		Reason:    "nothing as old as " + t.UTC().Format(time.RFC3339Nano) + " is stored, and nothing shows whether there ever was",
	}, oldest.ID, nil
}
