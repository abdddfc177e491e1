package stock

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
)

// An experiment learns that nothing can be delivered after at from the broker's
// announcement of the end, which comes once a reader has acknowledged all of a
// terminated topic, and costs that reader its connection.
type experiment struct {
	at mark.Cut
	// Its reader begins with the first entry after from.
	from mark.Cut
	// limit is how long that reader may go without a message or the announcement.
	limit time.Duration
	// The client acknowledges a chunk when its message expires. One that comes after
	// that is an orphan, and keeps the announcement away: so a slow message cannot
	// pass for abandoned, however short the expiry. With ackOrphans, only a stream's
	// own expiry is safe.
	ackOrphans bool
	rounds     int
}

// try finds nothing if, in each round, the experiment's reader loses its connection
// having delivered nothing new, and a reader with a backlog then keeps its own for
// longer, by a random while. A bad network would have to hit the one and miss the
// other every time.
func (p *partition) try(ctx context.Context, e experiment) (finding, error) {
	// Partitions share the connection, so one's experiment would spoil another's.
	select {
	case p.source.experiment <- struct{}{}:
		defer func() { <-p.source.experiment }()
	case <-ctx.Done():
		return unsure, ctx.Err()
	}
	for range e.rounds {
		found, lived, err := p.runToEnd(ctx, e)
		if found != nothing {
			return found, err
		}
		if kept, err := p.keepsConnection(ctx, lived+150*time.Millisecond+rand.N(300*time.Millisecond)); !kept {
			return unsure, err
		}
	}
	return nothing, nil
}

// runToEnd finds nothing if its reader loses the connection, and says how soon it did.
func (p *partition) runToEnd(ctx context.Context, e experiment) (finding, time.Duration, error) {
	opts := innerOptions{start: startAt(mark.ID{}), inclusive: true, ackOrphans: e.ackOrphans}
	if e.from != mark.Start {
		opts.start = startAt(mark.NewID(e.from.Ledger, e.from.Entry+1, mark.Whole, p.index))
	}
	if !e.ackOrphans {
		opts.chunkExpiry = e.limit / 4
	}
	in, err := p.openInner(ctx, opts)
	if err != nil {
		return unsure, 0, err
	}
	defer in.close()
	for {
		m, err := in.peek(ctx, e.limit)
		switch {
		case m != nil && e.at.Before(mark.ID(position.Of(m.ID())).After()):
			return something, 0, nil
		case errors.Is(err, errDisconnected):
			return nothing, time.Since(in.opened), nil
		case m == nil:
			return unsure, 0, ctx.Err()
		}
	}
}

func (p *partition) keepsConnection(ctx context.Context, while time.Duration) (bool, error) {
	in, err := p.openInner(ctx, innerOptions{start: startAt(mark.ID{})})
	if err != nil {
		return false, err
	}
	defer in.close()
	select {
	case <-time.After(while):
	case <-ctx.Done():
	}
	if _, err := in.last(ctx, p.index); err != nil {
		return false, ctx.Err()
	}
	return true, nil
}
