package source

import (
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// A Budget is the memory that the Streams of one reader share. A seek starts a new one.
type Budget struct {
	// Bytes is acquired for what a Stream holds, and released with its Run.
	Bytes *semaphore.Weighted
	// Limit is the size of Bytes.
	Limit int64
	// OneEach says that the reader may hand out nothing until it has an entry
	// from every partition, so a Stream that holds none may always take one.
	OneEach bool

	partitions atomic.Int64
}

// NewBudget returns a Budget of limit bytes.
func NewBudget(limit int64, oneEach bool) *Budget {
	return &Budget{Bytes: semaphore.NewWeighted(limit), Limit: limit, OneEach: oneEach}
}

// SetPartitions says how many partitions share the Budget.
func (b *Budget) SetPartitions(n int) { b.partitions.Store(int64(n)) }

// Share is one partition's fair part of the limit.
func (b *Budget) Share() int64 { return b.Limit / max(b.partitions.Load(), 1) }
