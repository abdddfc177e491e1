package feed

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/pulsarseek/pulsarseek/direct/internal/tail"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// Stamps reads only the entries' metadata: it unpacks, decrypts and joins nothing.
func (p *partition) Stamps(ctx context.Context, stretch source.Stretch, visit func(source.Stamp) bool) error {
	s, err := p.scan(ctx, tail.PlaceOf(stretch.From), p.compacted)
	if err != nil {
		return err
	}
	defer s.close()
	// The broker's first read is an entry for each permit. It reads on only while the messages have left some.
	s.expect(int(min(stretch.Entries, tail.BurstEntries)))
	if stretch.Entries > tail.BurstEntries {
		s.sub.grant(stretch.Messages)
	}
	if stretch.Opened != nil {
		stretch.Opened()
	}
	for through := tail.PlaceOf(stretch.Through); ; {
		e, err := s.next(ctx, through)
		if e == nil || through.Before(e.at) {
			return err
		}
		if e.Marker.Set {
			continue // its time is the broker's
		}
		if !visit(p.stamp(e)) || e.at == through {
			return nil
		}
	}
}

func (p *partition) stamp(e *entry) source.Stamp {
	stamp := source.Stamp{ID: p.id(e.at), Published: int64(e.PublishTime), Bytes: e.weight, Messages: int64(e.slots)}
	if e.isChunk() && e.Chunk.Value+1 < e.Chunks {
		stamp.Messages = 0
	}
	return stamp
}

// LedgerBefore uses that the broker marks a new cursor at the stored entry before its start,
// or else at the start of the oldest ledger. That does not hold for the compacted copy.
func (p *partition) LedgerBefore(ctx context.Context, id, limit mark.ID) (mark.ID, error) {
	if p.compacted {
		return source.SearchLedgerBefore(ctx, p, id, limit)
	}
	var found, oldest tail.Answer
	asking, askingCtx := errgroup.WithContext(ctx)
	asking.Go(func() (err error) {
		found, err = p.askBareCursor(askingCtx, tail.At(id.Ledger(), 0))
		return err
	})
	asking.Go(func() (err error) {
		oldest, err = p.askBareCursor(askingCtx, tail.Start)
		return err
	})
	err := asking.Wait()
	switch {
	case err != nil:
		return mark.ID{}, err
	case found.Passed.Ledger < id.Ledger() && found.Passed.Entry >= 0:
		return p.id(found.Passed), nil
	case oldest.Passed.Ledger >= id.Ledger():
		return mark.ID{}, nil
	}
	// The broker is too old to say, or has closed a ledger meanwhile. It then moves each cursor at a ledger's end to the next one's start.
	return source.SearchLedgerBefore(ctx, p, id, limit)
}
