package source

import (
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// A Budget is the memory that the Streams of one reader share. A seek starts a new one.
type Budget struct {
	// Own is half of the limit. Each Stream may take an equal part, and never waits for it.
	Own Pool
	// Common is a quarter, for entries that do not fit there. Streams take turns at it.
	Common Pool
	// Chunks is a quarter, for messages that are being put together. Nobody waits
	// for it, because a producer may never finish one.
	Chunks Pool
	// OneEach says that the reader may hand out nothing until it has an entry
	// from every partition, so a Stream that holds none may always take one.
	OneEach bool

	limit      int64
	partitions atomic.Int64
}

// A Pool is one part of a Budget, in bytes.
type Pool struct {
	*semaphore.Weighted
	Size int64
}

func newPool(size int64) Pool {
	size = max(size, 1)
	return Pool{semaphore.NewWeighted(size), size}
}

// NewBudget returns a Budget of limit bytes.
func NewBudget(limit int64, oneEach bool) *Budget {
	return &Budget{Own: newPool(limit / 2), Common: newPool(limit / 4), Chunks: newPool(limit / 4), OneEach: oneEach, limit: limit}
}

// SetPartitions says how many partitions share the Budget.
func (b *Budget) SetPartitions(n int) { b.partitions.Store(int64(n)) }

// Share is one partition's fair part of the limit.
func (b *Budget) Share() int64 { return b.limit / max(b.partitions.Load(), 1) }

// OwnShare is one partition's part of Own.
func (b *Budget) OwnShare() int64 { return b.Share() / 2 }
