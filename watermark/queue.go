package watermark

import (
	"math/bits"
	"sync"
	"time"
)

const (
	blockSize = 64 // the bits in a word of queue.done
	// A ring of up to this many blocks is not worth shrinking.
	smallRing = 64
)

// An item is a piece of work, or a stretch with none, which starts out finished.
type item[P any, K comparable] struct {
	position  P
	key       K
	commit    time.Time     // the last one known at or before this item
	observed  time.Duration // since Watermark.born
	nextOfKey uint64        // see keyIndex
}

type block[P any, K comparable] [blockSize]item[P, K]

// A queue holds the items numbered from first up to end, in a ring of blocks.
// Which are finished is kept apart, a bit each, so that finishing work in any
// order stays within the processor's cache even with millions in flight.
type queue[P any, K comparable] struct {
	first, end uint64
	blocks     []*block[P, K] // a power of two long; items not in the queue are zero
	done       []uint64       // a word for each block
	spare      *sync.Pool     // of zeroed blocks, which the collector may take back
}

func (q *queue[P, K]) empty() bool { return q.first == q.end }

func (q *queue[P, K]) slot(seq uint64) uint64 { return seq / blockSize & uint64(len(q.blocks)-1) }

func (q *queue[P, K]) at(seq uint64) *item[P, K] { return &q.blocks[q.slot(seq)][seq%blockSize] }

func (q *queue[P, K]) finished(seq uint64) bool { return q.done[q.slot(seq)]>>(seq%blockSize)&1 != 0 }

// finish reports whether seq was in the queue and unfinished.
func (q *queue[P, K]) finish(seq uint64) bool {
	if seq < q.first || q.finished(seq) {
		return false
	}
	q.done[q.slot(seq)] |= 1 << (seq % blockSize)
	return true
}

// push appends a zero, unfinished item.
func (q *queue[P, K]) push() (uint64, *item[P, K]) {
	seq := q.end
	if seq%blockSize == 0 {
		if q.spare == nil {
			q.spare = new(sync.Pool)
		}
		if q.blocksInUse() == len(q.blocks) {
			q.resize(max(1, 2*len(q.blocks)))
		}
		b, ok := q.spare.Get().(*block[P, K])
		if !ok {
			b = new(block[P, K])
		}
		q.blocks[q.slot(seq)], q.done[q.slot(seq)] = b, 0
	}
	q.end++
	return seq, q.at(seq)
}

// firstUnfinished is end if all is finished.
func (q *queue[P, K]) firstUnfinished() uint64 {
	seq := q.first
	for seq < q.end {
		run := uint64(bits.TrailingZeros64(^(q.done[q.slot(seq)] >> (seq % blockSize))))
		seq += run
		if run == 0 || seq%blockSize != 0 {
			break
		}
	}
	return seq
}

// dropBefore removes the items before seq, and reports whether the ring shrank.
func (q *queue[P, K]) dropBefore(seq uint64) bool {
	for q.first < seq {
		slot, from := q.slot(q.first), q.first%blockSize
		to := min(blockSize, from+seq-q.first)
		clear(q.blocks[slot][from:to])
		q.first += to - from
		if to == blockSize {
			q.spare.Put(q.blocks[slot])
			q.blocks[slot] = nil
		}
	}
	size := len(q.blocks)
	for size > smallRing && q.blocksInUse() < size/4 {
		size /= 2
	}
	if size == len(q.blocks) {
		return false
	}
	q.resize(size)
	return true
}

func (q *queue[P, K]) blocksInUse() int {
	return int((q.end+blockSize-1)/blockSize - q.first/blockSize)
}

func (q *queue[P, K]) resize(size int) {
	old := *q
	q.blocks, q.done = make([]*block[P, K], size), make([]uint64, size)
	for seq := q.first - q.first%blockSize; seq < q.end; seq += blockSize {
		q.blocks[q.slot(seq)], q.done[q.slot(seq)] = old.blocks[old.slot(seq)], old.done[old.slot(seq)]
	}
}
