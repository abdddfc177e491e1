package produce

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/backoff"
	"github.com/apache/pulsar-client-go/pulsar/crypto"

	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

const (
	// maxChunks is enough for the largest message that can be read, in chunks of 16 KiB.
	maxChunks = 1 << 14
	never     = time.Duration(math.MaxInt64 / 2)
)

var errDisconnected = errors.New("the broker closed the producer or its connection")

// A producer is the stock client's, on one connection.
type producer struct {
	pulsar.Producer
	refusals *Refusals
	editor   *editor
	// life ends with the connection, and outer with the Sender.
	life, outer context.Context
	end         context.CancelCauseFunc

	// These say which messages it takes.
	series series
	kind   pulsar.SchemaType
	newest *pulsar.SchemaInfo // if kind is NONE

	// last is the broker's last sequence ID when the producer was made, or -1.
	last int64
	// confirmed says that all up to last is on disk. The broker also counts what it is still writing.
	confirmed bool
	// proven is the size of the largest batch that has a receipt.
	proven int
}

// open makes a producer for m and its like. It batches, unless it is given a size for chunks.
func (l *lane) open(name string, m Message, chunkSize int) (p *producer, err error) {
	if err := l.Exists(l.life, l.To); err != nil {
		return nil, err
	}
	p, err = l.create(name, m.Schema, chunkSize)
	if err == nil && m.Schema != nil && !m.Named {
		// The schema is uploaded. A producer that has it would name it in every batch, which is only right where the broker insists.
		p.close()
		if p, err = l.create(name, nil, chunkSize); errors.Is(err, errSchema) {
			p, err = l.create(name, m.Schema, chunkSize)
		}
	}
	if err != nil {
		return nil, err
	}
	p.series, _ = sequenceOf(m.rank)
	p.kind, p.newest = m.kind(), m.Schema
	if chunkSize == 0 {
		if p.last, err = p.lastSequence(); err != nil {
			p.close()
		}
	}
	return p, err
}

func (l *lane) create(name string, schema *pulsar.SchemaInfo, chunkSize int) (*producer, error) {
	p := &producer{refusals: l.Refusals, editor: &editor{}, outer: l.life}
	p.life, p.end = context.WithCancelCause(l.life)
	opts := pulsar.ProducerOptions{
		Topic: l.To, Name: name, SendTimeout: -1, PartitionsAutoDiscoveryInterval: never,
		// The client calls this as it loses the connection. It must not make another, which could create the topic.
		BackOffPolicyFunc: func() backoff.Policy {
			p.end(errDisconnected)
			return retry.Broker()
		},
		MaxReconnectToBroker: new(uint),
	}
	if schema != nil {
		opts.Schema = verbatim{info: schema}
	}
	if chunkSize > 0 {
		opts.DisableBatching, opts.EnableChunking, opts.ChunkMaxMessageSize, opts.MaxPendingMessages = true, true, uint(chunkSize), maxChunks
	} else { // only a flush ends a batch
		opts.BatchingMaxPublishDelay, opts.BatchingMaxMessages, opts.BatchingMaxSize = never, batchMessages+1, math.MaxInt32
		opts.MaxPendingMessages = l.maxPending
		opts.Encryption = &pulsar.ProducerEncryptionInfo{Keys: []string{""}, KeyReader: crypto.NewFileKeyReader("", ""), MessageCrypto: p.editor}
	}
	err := retry.Detach(l.life, func() (err error) {
		p.Producer, err = l.Client.CreateProducer(opts)
		return explain(err)
	})
	if err != nil {
		p.end(err)
		return nil, err
	}
	return p, nil
}

// An editor sees each batch just before it is written, and may change it or hold it back.
// The client offers that to encryption alone. It adds no keys, so nothing counts as encrypted.
type editor struct {
	crypto.MessageCrypto
	edit atomic.Pointer[func(batch []byte) ([]byte, error)]
}

func (e *editor) Encrypt(_ []string, _ crypto.KeyReader, _ crypto.MessageMetadataSupplier, batch []byte) ([]byte, error) {
	return (*e.edit.Load())(batch)
}

// lastSequence lets the client number a message, which it does from the broker's last
// sequence ID and shows in no other way. The message is held back.
func (p *producer) lastSequence() (int64, error) {
	var slot wire.Slot
	errHeldBack := errors.New("held back")
	edit := func(batch []byte) ([]byte, error) { return nil, errors.Join(slot.DecodeBare(batch), errHeldBack) }
	p.editor.edit.Store(&edit)
	if _, err := p.Send(p.life, &pulsar.ProducerMessage{Payload: []byte{}}); !errors.Is(err, errHeldBack) {
		return 0, errors.Join(errDisconnected, explain(err))
	}
	return int64(slot.SequenceID.Value) - 1, nil
}

func (p *producer) takes(m Message) bool {
	series, _ := sequenceOf(m.rank)
	return series == p.series && m.kind() == p.kind && (m.Named || m.Schema == p.newest)
}

// has reports whether the broker had m before p was made.
func (p *producer) has(m Message) bool {
	_, sequence := sequenceOf(m.rank)
	return p.takes(m) && sequence <= p.last
}

func (p *producer) close() {
	p.end(errDisconnected)
	_ = retry.Detach(p.outer, func() error {
		p.Close()
		return nil
	})
}
