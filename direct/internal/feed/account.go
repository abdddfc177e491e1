package feed

import (
	"context"
	"sync"

	"github.com/pulsarseek/pulsarseek/internal/source"
)

// A charge is bytes taken from each part of a Budget, or from none.
type charge struct{ own, common, chunks, free int64 }

func (c charge) plus(d charge) charge {
	return charge{c.own + d.own, c.common + d.common, c.chunks + d.chunks, c.free + d.free}
}

func (c charge) minus(d charge) charge {
	return charge{c.own - d.own, c.common - d.common, c.chunks - d.chunks, c.free - d.free}
}

// An account is what one stream has taken from a Budget. It is safe for concurrent use.
type account struct {
	budget *source.Budget

	mu          sync.Mutex
	kept        charge             // by the stream, and given back by close at the latest
	lent        charge             // to the reader, in runs
	ticket      int64              // of Common, set aside for the next entry
	repaid      int64              // by the reader, in all
	stopWaiting context.CancelFunc // of the last awaitTicket
	// demand is what the Budget has been told. allowed is the most that it has given, for which permits may still be out.
	demand, allowed int64
	closed          bool
}

// admit charges for an entry that has arrived, if there is room. An entry that
// is larger than Common passes when it has all of Common.
func (a *account) admit(weight int64) (c charge, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	b, held := a.budget, a.kept.plus(a.lent)
	need := min(weight, b.Common.Size)
	switch {
	case a.closed:
		return c, false
	case held.own+weight <= max(b.OwnShare(), a.allowed) && b.Own.TryAcquire(weight):
		c.own = weight
	case a.ticket >= need || b.Common.TryAcquire(need-a.ticket):
		c.common, a.ticket = need, max(a.ticket-need, 0)
	case b.OneEach && a.holdsNothingLocked():
		c.free = weight
	default:
		return c, false
	}
	a.returnTicketLocked()
	if a.stopWaiting != nil {
		a.stopWaiting()
	}
	a.kept, a.stopWaiting = a.kept.plus(c), nil
	return c, true
}

// share changes the demand, and returns how much the stream may hold.
func (a *account) share(demand int64) int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return 0
	}
	share := a.budget.Demand(a.demand, demand)
	a.demand, a.allowed = demand, max(a.allowed, share)
	return share
}

// consumed is how much the reader has finished with.
func (a *account) consumed() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.repaid
}

// admitChunks charges for a whole chunked message, if there is room.
func (a *account) admitChunks(size int64) (charge, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed || !a.budget.Chunks.TryAcquire(size) {
		return charge{}, false
	}
	a.kept.chunks += size
	return charge{chunks: size}, true
}

// awaitTicket waits its turn for room that the next admit is sure of. It gives up, with no
// error, once the stream keeps an entry: that may have taken the very room that it waits for.
func (a *account) awaitTicket(ctx context.Context, weight int64) error {
	a.returnTicket()
	if a.budget.OneEach {
		return nil
	}
	wait, stop := context.WithCancel(ctx)
	defer stop()
	a.mu.Lock()
	a.stopWaiting = stop
	if a.kept != (charge{chunks: a.kept.chunks}) {
		stop()
	}
	a.mu.Unlock()
	need := min(weight, a.budget.Common.Size)
	if a.budget.Common.Acquire(wait, need) != nil {
		return context.Cause(ctx)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ticket = need
	if a.closed {
		a.returnTicketLocked()
	}
	return nil
}

func (a *account) returnTicket() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.returnTicketLocked()
}

func (a *account) returnTicketLocked() {
	a.release(charge{common: a.ticket})
	a.ticket = 0
}

// holding returns the weight of the entries held, by the stream or the reader.
func (a *account) holding() (weight int64, nothing bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	held := a.kept.plus(a.lent)
	return held.own + held.common + held.free + a.lent.chunks, a.holdsNothingLocked()
}

// holdsNothingLocked leaves out unfinished chunks, which reading on cannot wait for.
func (a *account) holdsNothingLocked() bool {
	return a.lent == charge{} && a.kept == charge{chunks: a.kept.chunks}
}

// refund gives back what the stream kept.
func (a *account) refund(c charge) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.closed {
		a.kept = a.kept.minus(c)
		a.release(c)
	}
}

// lend moves a charge to the reader, which ends it with repay. After close it lends nothing.
func (a *account) lend(c charge) charge {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return charge{}
	}
	a.kept, a.lent = a.kept.minus(c), a.lent.plus(c)
	return c
}

func (a *account) repay(c charge) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lent, a.repaid = a.lent.minus(c), a.repaid+c.own+c.common+c.chunks+c.free
	a.release(c)
}

func (a *account) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.returnTicketLocked()
	a.release(a.kept)
	a.budget.Demand(a.demand, 0)
	a.kept, a.demand, a.closed = charge{}, 0, true
}

func (a *account) release(c charge) {
	if c.own > 0 {
		a.budget.Own.Release(c.own)
	}
	if c.common > 0 {
		a.budget.Common.Release(c.common)
	}
	if c.chunks > 0 {
		a.budget.Chunks.Release(c.chunks)
	}
}
