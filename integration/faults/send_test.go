package faults

import (
	"fmt"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/testing/history"
	"github.com/pulsarseek/pulsarseek/internal/wire"
	"github.com/pulsarseek/pulsarseek/reader"
)

// A draft is the entries of one send. Until they are stored, a Place in its
// event has an index into them for its Entry.
type draft struct {
	history.Event
	entries   []wire.Entry
	numbered  *int
	published int64
}

func (d *draft) message() history.Message {
	*d.numbered++
	return history.Message{Body: fmt.Sprintf("message %06d", *d.numbered), Key: fmt.Sprint("k", *d.numbered%5), Published: d.published}
}

func (d *draft) add(e wire.Entry) history.Place {
	e.PublishTime = uint64(d.published)
	if !e.Chunk.Set {
		e.UncompressedSize = uint32(len(e.Body))
	}
	d.entries = append(d.entries, e)
	return history.Place{Entry: int64(len(d.entries) - 1)}
}

func (d *draft) plain(m history.Message) {
	m.At = d.add(wire.Entry{Metadata: wire.Metadata{Key: []byte(m.Key)}, Body: []byte(m.Body)})
	m.First = m.At
	d.Messages = append(d.Messages, m)
}

func (d *draft) batch(size int) {
	var e wire.Entry
	for slot := range size {
		m := d.message()
		m.At = history.Place{Entry: int64(len(d.entries)), Slot: int32(slot)}
		m.First = m.At
		d.Messages = append(d.Messages, m)
		e.Body = wire.Slot{Key: []byte(m.Key)}.Append(e.Body, []byte(m.Body))
	}
	e.BatchSize = wire.Some(int32(size))
	d.add(e)
}

// chunked adds the first half of a message, and returns what adds the second.
func (d *draft) chunked() (first history.Place, finish func()) {
	m := d.message()
	chunk := func(n int32, body string) history.Place {
		return d.add(wire.Entry{Body: []byte(body), Metadata: wire.Metadata{
			Key: []byte(m.Key), UUID: []byte(m.Body), Chunk: wire.Some(n), Chunks: 2,
			ChunkedSize: int32(len(m.Body)), UncompressedSize: uint32(len(m.Body)),
		}})
	}
	m.First = chunk(0, m.Body[:5])
	return m.First, func() {
		m.At = chunk(1, m.Body[5:])
		d.Messages = append(d.Messages, m)
	}
}

// odd adds what is hard to read. A stock client hides empty messages and
// interleaved chunks, which is a stated limit, so its runs have neither.
func (d *draft) odd(roll dice, path reader.Path) {
	switch n := roll.IntN(10); {
	case n < 3:
		const commit = 21
		id := wire.Some[uint64](1)
		marker := wire.Entry{Metadata: wire.Metadata{Marker: wire.Some[int32](commit), TxnLeast: id, TxnMost: id}}
		d.Markers = append(d.Markers, d.add(marker))
	case n < 4:
		first, _ := d.chunked()
		d.Abandoned = append(d.Abandoned, first)
	case n < 6 || path == reader.PathStock:
		_, finish := d.chunked()
		finish()
	case n < 8:
		m := d.message()
		m.Body = ""
		d.plain(m)
	default:
		_, a := d.chunked()
		_, b := d.chunked()
		a()
		d.plain(d.message())
		b()
	}
}

// stored puts the true places into the event.
func (d *draft) stored(places []history.Place) {
	fix := func(p *history.Place) { p.Ledger, p.Entry = places[p.Entry].Ledger, places[p.Entry].Entry }
	for i := range d.Messages {
		fix(&d.Messages[i].At)
		fix(&d.Messages[i].First)
	}
	for i := range d.Markers {
		fix(&d.Markers[i])
	}
	for i := range d.Abandoned {
		fix(&d.Abandoned[i])
	}
}

// send stores a few entries on some partition.
func (r *run) send(roll dice) error { return r.sendTo(roll, -1) }

// refill sends to each partition that trimming has emptied, because a reader
// need not notice a gap until something follows it.
func (r *run) refill(roll dice) error {
	for p, ledgers := range r.ledgers {
		if r.trimmed[p] && len(ledgers) == 0 {
			if err := r.sendTo(roll, p); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) sendTo(roll dice, index int) error {
	return r.withTopic(func() error {
		r.published = max(r.published, time.Now().UnixMilli())
		d := &draft{numbered: &r.numbered, published: r.published}
		if d.Kind, d.Partition = history.Send, index; index < 0 {
			d.Partition = roll.IntN(len(r.ledgers))
		}
		for range oneOf(roll, 1, 1, 1, 1, 2, 4) {
			switch {
			case r.Compacted:
				d.values(roll, r.Batch)
			case r.Odd && index < 0 && roll.percent(30):
				d.odd(roll, r.Path)
			case r.Batch > 0:
				d.batch(1 + roll.IntN(r.Batch))
			default:
				d.plain(d.message())
			}
		}
		partition := r.partitionName(d.Partition)
		if err := r.retry(func() error { return r.attach(partition) }); err != nil {
			return err
		}
		d.Begin = r.history.Begin()
		r.sentMu.Lock()
		r.drafted = append(r.drafted, d.Messages...)
		r.sentMu.Unlock()
		places, err := r.producer.store(partition, d.entries)
		if err != nil {
			return fmt.Errorf("send: %w", err)
		}
		d.stored(places)
		r.history.Add(d.Event)
		for _, p := range places {
			if ledgers := &r.ledgers[d.Partition]; !slices.Contains(*ledgers, p.Ledger) {
				*ledgers = append(*ledgers, p.Ledger)
			}
		}
		r.sentMu.Lock()
		defer r.sentMu.Unlock()
		r.sent = append(r.sent, d.Messages...)
		return nil
	})
}

func (r *run) attach(partition string) (err error) {
	// A real broker closes a connection that leaves its ping unanswered.
	if p := r.producer; p != nil && (p.restarts != r.cluster.restarts || time.Since(p.used) > 10*time.Second) {
		r.dropProducer()
	}
	if r.producer == nil {
		if r.producer, err = dialProducer(r.cluster.oneURL()); err != nil {
			return err
		}
		r.producer.restarts = r.cluster.restarts
	}
	if err = r.producer.attach(partition); err != nil {
		r.dropProducer()
	}
	return err
}

func (r *run) dropProducer() {
	if r.producer != nil {
		r.producer.close()
		r.producer = nil
	}
}

// someSent picks a message that was stored, more often a recent one.
func (r *run) someSent(roll dice) (m history.Message, ok bool) {
	r.sentMu.Lock()
	defer r.sentMu.Unlock()
	if n := len(r.sent); n > 0 {
		return r.sent[n-1-roll.IntN(min(n, oneOf(roll, 3, 30, n)))], true
	}
	return m, false
}
