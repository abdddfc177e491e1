package produce

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/mark"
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

	mu     sync.Mutex
	queue  []Message
	queued chan struct{}

	// producers are of one series. There is one for each type of schema, because the client tells schemas apart by their definitions alone.
	producers map[pulsar.SchemaType]*producer
	// Batches are cut at maxBatch bytes, and a message of tooLarge bytes is chunked. Both fall as the destination refuses sizes.
	maxBatch, tooLarge int
}

func newLane(s *Sender, route Route) *lane {
	hash := sha256.Sum256([]byte(route.From + "\n" + route.Rule))
	return &lane{
		Sender: s, Route: route, name: fmt.Sprintf("%s-%x", s.Job, hash[:6]), queued: make(chan struct{}, 1),
		producers: map[pulsar.SchemaType]*producer{}, maxBatch: batchBytes, tooLarge: math.MaxInt,
	}
}

func (l *lane) push(m Message) {
	l.mu.Lock()
	l.queue = append(l.queue, m)
	first := len(l.queue) == 1
	l.mu.Unlock()
	if first {
		select {
		case l.queued <- struct{}{}:
		default:
		}
	}
}

func (l *lane) run() {
	defer l.closeProducers()
	var todo []Message
	for last := false; !last; {
		select {
		case <-l.queued:
		case <-l.closing:
			last = true
		}
		clear(todo)
		l.mu.Lock()
		todo, l.queue = l.queue, todo[:0]
		l.mu.Unlock()
		if !l.deliver(todo) {
			return
		}
	}
}

// deliver tries until all is stored, and otherwise reports false.
func (l *lane) deliver(todo []Message) bool {
	for backoff := retry.Broker(); len(todo) > 0; {
		attempt := l.sendBatches
		if todo[0].size >= l.tooLarge {
			attempt = l.sendChunked
		}
		stored, err := attempt(todo)
		if todo = todo[stored:]; stored > 0 {
			backoff.Reset()
		}
		if err == nil {
			continue
		}
		l.closeProducers()
		switch {
		case l.life.Err() != nil:
			l.unsure.Store(true)
			return false
		case isFinal(err):
			l.fail(fmt.Errorf("%s: message %s was not copied: %s: %w", todo[0].Topic(), todo[0].Position(), l.To, err))
			return false
		case !errors.Is(err, errTooLarge):
			l.Retrying(l.To, err)
			backoff.Wait(l.life)
		}
	}
	return true
}

// sendBatches sends the leading messages that one producer can take, and counts those that are stored.
func (l *lane) sendBatches(todo []Message) (stored int, err error) {
	p, err := l.producerFor(todo[0])
	if err != nil {
		return 0, err
	}
	if p.has(todo[0]) {
		return l.passStored(p, todo)
	}
	var flying []*batch
	for sent := 0; ; {
		next := l.cut(p, todo[sent:])
		if len(flying) == 0 && len(next) == 0 {
			l.tellDeduplication(p.Name(), todo[0])
			return stored, nil
		}
		if len(next) > 0 && sent-stored+len(next) <= maxPending && (len(flying) == 0 || !flying[len(flying)-1].alone) {
			// The broker records only a batch's first sequence ID, so all get that of its last message.
			_, sequence := sequenceOf(next[len(next)-1].rank)
			flying, sent = append(flying, p.send(next, sequence, l.Drop)), sent+len(next)
			continue
		}
		if err := l.await(p, flying[0]); err != nil {
			return stored, err
		}
		stored, flying = stored+len(flying[0].messages), flying[1:]
	}
}

// passStored passes over the leading messages that the broker has. It first offers one of them
// under the broker's last sequence ID, which gets a receipt only once that is on disk.
func (l *lane) passStored(p *producer, todo []Message) (stored int, err error) {
	if !p.confirmed {
		b := p.send(todo[:1], p.last, l.Drop)
		if err := l.await(p, b); err != nil {
			return 0, err
		}
		if p.confirmed = true; !b.repeat.Load() { // deduplication has just been turned off
			p.last = -1
		}
		return 1, nil
	}
	for stored < len(todo) && p.has(todo[stored]) {
		stored++
	}
	l.finish(todo[:stored], true)
	return stored, nil
}

// await finishes a batch's messages, or learns from its failure.
func (l *lane) await(p *producer, b *batch) error {
	err := p.await(b)
	switch {
	case err == nil:
		l.finish(b.messages, b.repeat.Load())
	case errors.Is(err, errTooLarge):
		l.shrink(b.messages)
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
	topic := mark.TopicOf(l.To)
	if _, told := l.asked.LoadOrStore(topic, true); told || l.Deduplicates == nil {
		return
	}
	l.closeProducers()
	if last, err := l.lastSequence(name, m); err != nil {
		l.asked.Delete(topic) // the next message meets this error again, if it lasts
	} else {
		l.Deduplicates(topic, last >= 0)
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
