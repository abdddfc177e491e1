package stock

import "github.com/pulsarseek/pulsarseek/internal/source"

const (
	// messageOverhead is about what the client keeps for a message besides its payload.
	messageOverhead = 400
	// firstQueue is the client's default. It holds until messages have been weighed.
	firstQueue = 1000
	// A queue longer than maxQueue reads no faster.
	maxQueue = 20_000
	// resizeFactor is how far off a queue must be to be worth a new reader.
	resizeFactor = 3
)

// A queue fits the client's prefetch, which is counted in messages and fixed
// when a reader opens, to a budget in bytes.
type queue struct {
	part   *partition
	budget *source.Budget // nil: the size is fixed
	size   int

	messages, bytes int64 // seen so far
	// leaked counts the permits that the client never gives back: all but one for
	// each batch that it cannot decrypt. It stops asking when half are gone.
	leaked int
}

func (p *partition) newQueue(budget *source.Budget) queue {
	q := queue{part: p, size: probeQueue}
	switch {
	case budget == nil:
	case p.source.config.QueueSize > 0:
		q.size = max(p.source.config.QueueSize, probeQueue)
	default:
		p.mu.Lock()
		defer p.mu.Unlock()
		q.budget, q.size = budget, min(fit(budget, messageOverhead), firstQueue)
		if p.weight > 0 {
			q.size, p.weight = fit(budget, p.weight), 0
		}
	}
	return q
}

func fit(budget *source.Budget, weight int64) int {
	return int(min(max(budget.Share()/weight, probeQueue), maxQueue))
}

func (q *queue) weigh(messages, bytes int) {
	q.messages += int64(messages)
	q.bytes += int64(bytes)
}

// unfit reports whether the stream should make way for one with a better queue.
// It grows only after a long read, so that a seek stays cheap.
func (q *queue) unfit() bool {
	if q.leaked >= q.size/2 {
		return true
	}
	if q.budget == nil || q.messages < probeQueue {
		return false
	}
	weight := max(q.bytes/q.messages, messageOverhead)
	size := fit(q.budget, weight)
	if size*resizeFactor > q.size && (size < q.size*resizeFactor || q.messages < maxQueue) {
		return false
	}
	q.part.mu.Lock()
	defer q.part.mu.Unlock()
	q.part.weight = weight
	return true
}
