package dispatch

import (
	"slices"
	"sync"

	"github.com/pulsarseek/pulsarseek/reader"
)

// An item is a message on its way to a worker.
type item struct {
	message reader.Message
	run     *run
	// number is its place in the order of reading, and newest that of the message
	// which is applied for it: its own, unless it is coalesced.
	number, newest uint64
}

// A lane is a queue whose order is kept. The window bounds it.
type lane struct {
	// staged belongs to the goroutine that adds.
	staged []item

	mu    sync.Mutex
	ready sync.Cond
	// items are waiting from first on.
	items  []item
	first  int
	closed bool
}

func newLane() *lane {
	l := &lane{}
	l.ready.L = &l.mu
	return l
}

func (l *lane) publish() {
	if len(l.staged) == 0 {
		return
	}
	l.mu.Lock()
	if l.first >= len(l.items)/2 {
		l.items, l.first = slices.Delete(l.items, 0, l.first), 0
	}
	l.items = append(l.items, l.staged...)
	l.mu.Unlock()
	l.ready.Signal()
	clear(l.staged)
	l.staged = l.staged[:0]
}

// take waits for items, and puts up to limit of them in room. It returns none once the lane is closed and empty.
func (l *lane) take(room []item, limit int, wholeRuns bool) []item {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.first == len(l.items) && !l.closed {
		l.ready.Wait()
	}
	waiting := l.items[l.first:]
	n := min(limit, len(waiting))
	if n < len(waiting) {
		for wholeRuns && waiting[n].run == waiting[n-1].run {
			n--
		}
		l.ready.Signal() // another worker may share the lane
	}
	l.first += n
	defer clear(waiting[:n])
	return append(room[:0], waiting[:n]...)
}

func (l *lane) close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.ready.Broadcast()
}
