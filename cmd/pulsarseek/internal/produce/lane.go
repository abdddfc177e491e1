package produce

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/retry"
)

// These are the stock client's own limits on a batch.
const (
	batchMessages = 1000
	batchBytes    = 128 << 10
)

// A lane sends one Route's messages in order. Nothing is ever stored behind a message that
// is not: deduplication would take that one for a repeat when it came again.
type lane struct {
	*Sender
	Route
	name string

	mu          sync.Mutex
	queue       []Message
	queuedBytes int
	queued      chan struct{}

	// The rest is run's. Todo is all that it has taken from the queue and that has no receipt.
	todo    []Message
	backoff *retry.Backoff
	told    bool // tellDeduplication has been called
	// maxPending is the most messages on their way. The client sets memory aside for them, so later lanes get fewer.
	maxPending int

	// producers are of one series. There is one for each type of schema, because the client tells schemas apart by their definitions alone.
	producers map[pulsar.SchemaType]*producer
	// Batches are cut at maxBatch bytes, and a message of tooLarge bytes is chunked. Both fall as the destination refuses sizes.
	maxBatch, tooLarge int
}

func newLane(s *Sender, route Route) *lane {
	hash := sha256.Sum256([]byte(route.From + "\n" + route.Rule))
	return &lane{
		Sender: s, Route: route, name: fmt.Sprintf("%s-%x", s.Job, hash[:6]), queued: make(chan struct{}, 1),
		backoff: retry.Broker(), maxPending: max(10-len(s.lanes), 2) * batchMessages,
		producers: map[pulsar.SchemaType]*producer{}, maxBatch: batchBytes, tooLarge: math.MaxInt,
	}
}

func (l *lane) push(m Message) {
	l.mu.Lock()
	l.queue, l.queuedBytes = append(l.queue, m), l.queuedBytes+m.size
	first := len(l.queue) == 1
	l.mu.Unlock()
	if first {
		select {
		case l.queued <- struct{}{}:
		default:
		}
	}
}

// take moves the queue to the end of todo. While batches are on their way, it lets a new one fill first.
func (l *lane) take(onlyFull bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !onlyFull || l.Unbatched || len(l.queue) >= batchMessages || l.queuedBytes >= l.maxBatch {
		l.todo = append(l.todo, l.queue...)
		clear(l.queue)
		l.queue, l.queuedBytes = l.queue[:0], 0
	}
}

// finish is for the first n of todo, which the broker has.
func (l *lane) finish(n int, already bool) {
	var weight int64
	for i := range n {
		weight += l.todo[i].weight
	}
	l.Stored(l.todo[:n], already)
	clear(l.todo[:n])
	l.todo = l.todo[n:]
	l.room.Release(weight)
	l.backoff.Reset()
}

func (l *lane) run() {
	defer l.closeProducers()
	for last := false; !last; {
		select {
		case <-l.queued:
		case <-l.closing:
			last = true
		}
		for l.take(false); len(l.todo) > 0; {
			attempt := l.sendBatches
			if l.todo[0].size >= l.tooLarge {
				attempt = l.sendChunked
			}
			if err := attempt(); err != nil && !l.mayRetry(err) {
				return
			}
		}
	}
}

// mayRetry throws the producers away, and waits if it is worth trying again.
func (l *lane) mayRetry(err error) bool {
	l.closeProducers()
	switch {
	case l.life.Err() != nil:
		l.unsure.Store(true)
		return false
	case isFinal(err):
		l.fail(fmt.Errorf("%s: message %s was not copied: %s: %w", l.todo[0].Topic(), l.todo[0].Position(), l.To, err))
		return false
	case !errors.Is(err, errTooLarge):
		l.Retrying(l.To, err)
		l.backoff.Wait(l.life)
	}
	return true
}

// sendBatches sends through one producer until nothing is on its way.
func (l *lane) sendBatches() error {
	first := l.todo[0]
	p, err := l.producerFor(first)
	if err != nil {
		return err
	}
	if p.has(first) {
		return l.passStored(p)
	}
	var (
		flying []*batch
		next   []Message // the batch that is to follow them
		ready  body      // its body
	)
	for sent := 0; ; {
		if len(next) == 0 {
			if len(l.todo)-sent < batchMessages {
				l.take(len(flying) > 0)
			}
			if next = l.cut(p, l.todo[sent:]); len(next) > 0 {
				// The broker records only a batch's first sequence ID, so all get that of its last message.
				_, sequence := sequenceOf(next[len(next)-1].rank)
				ready = newBody(next, sequence, l.Drop)
			}
		}
		wait := len(next) == 0 || len(flying) > 0 && (flying[len(flying)-1].alone || ready.size > p.proven || sent+len(next) > l.maxPending)
		if !wait {
			flying, sent, next = append(flying, p.send(next, ready)), sent+len(next), nil
		}
		for ; len(flying) > 0 && (wait || len(flying[0].result) > 0); wait = false {
			if err := l.await(p, flying[0]); err != nil {
				return err
			}
			sent, flying = sent-len(flying[0].messages), flying[1:]
		}
		if len(flying) == 0 && (len(next) == 0 || l.Deduplicates != nil && !l.told) {
			l.tellDeduplication(p.Name(), first)
			return nil
		}
	}
}

// passStored passes over the leading messages that the broker has. It first offers one of them
// under the broker's last sequence ID, which gets a receipt only once that is on disk.
func (l *lane) passStored(p *producer) error {
	if !p.confirmed {
		b := p.send(l.todo[:1], newBody(l.todo[:1], p.last, l.Drop))
		if _, sequence := sequenceOf(l.todo[0].rank); sequence == p.last {
			b.alone = false // it has fitted before, so a refusal is another lane's
		}
		err := l.await(p, b)
		if p.confirmed = true; !b.repeat.Load() { // deduplication has just been turned off
			p.last = -1
		}
		return err
	}
	n := 0
	for n < len(l.todo) && p.has(l.todo[n]) {
		n++
	}
	l.finish(n, true)
	return nil
}

// await finishes a batch's messages, or learns from its failure.
func (l *lane) await(p *producer, b *batch) error {
	err := p.await(b)
	switch {
	case err == nil:
		l.finish(len(b.messages), b.repeat.Load())
	case errors.Is(err, errTooLarge):
		if err := l.checkRefused(p, b); err != nil {
			return err
		}
		l.shrink(b.messages)
	}
	return err
}

// checkRefused fails if the broker has a message that is about to be chunked, under another producer's name.
// A refusal names no producer, so it may have been another lane's while this one's receipt was late.
func (l *lane) checkRefused(p *producer, b *batch) error {
	if len(b.messages) > 1 {
		return nil // they are sent again under the same name
	}
	l.closeProducers()
	last, err := l.lastSequence(p.Name(), b.messages[0])
	if _, sequence := sequenceOf(b.messages[0].rank); err == nil && last == sequence {
		return errors.New("the broker's receipt was late")
	}
	return err
}

// cut returns the leading messages that make one batch for p. There may be none.
func (l *lane) cut(p *producer, todo []Message) []Message {
	bytes := 0
	for n, m := range todo {
		bytes += m.size
		if !p.takes(m) || m.size >= l.tooLarge || n > 0 && (l.Unbatched || n == batchMessages || bytes > l.maxBatch || m.Schema != todo[0].Schema) {
			return todo[:n]
		}
	}
	return todo
}

func (l *lane) shrink(refused []Message) {
	if len(refused) == 1 {
		l.tooLarge = refused[0].size
		return
	}
	bytes := 0
	for _, m := range refused {
		bytes += m.size
	}
	l.maxBatch = bytes/2 - 1
}

func (l *lane) producerFor(m Message) (p *producer, err error) {
	if p = l.producers[m.kind()]; p != nil && p.takes(m) && p.life.Err() == nil {
		return p, nil
	} else if p != nil {
		l.closeProducers()
	}
	series, _ := sequenceOf(m.rank)
	if p, err = l.open(fmt.Sprintf("%s-%s-%d", l.name, series, m.kind()), m, 0); err == nil {
		l.producers[m.kind()] = p
	}
	return p, err
}

func (l *lane) closeProducers() {
	for kind, p := range l.producers {
		p.close()
		delete(l.producers, kind)
	}
}

// tellDeduplication comes after a receipt: only then does a broker that deduplicates
// show it, to a new producer of the same name.
func (l *lane) tellDeduplication(name string, m Message) {
	topic := layout.Of(l.To).Topic()
	l.told = true
	if _, told := l.asked.LoadOrStore(topic, true); told || l.Deduplicates == nil {
		return
	}
	l.closeProducers()
	if last, err := l.lastSequence(name, m); err != nil {
		l.asked.Delete(topic) // the next message meets this error again, if it lasts
	} else {
		l.Deduplicates(topic.String(), last >= 0)
	}
}

func (l *lane) lastSequence(name string, m Message) (int64, error) {
	p, err := l.open(name, m, 0)
	if err != nil {
		return 0, err
	}
	p.close()
	return p.last, nil
}
