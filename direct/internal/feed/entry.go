package feed

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/direct/internal/link"
	"github.com/pulsarseek/pulsarseek/direct/internal/tail"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

const (
	// maxUnpacked bounds an entry once decompressed, and a chunked message once joined.
	maxUnpacked = 256 << 20
	// minSlotSize is a length, and metadata with nothing but a payload size.
	minSlotSize = 6

	// What an entry and a message weigh besides their bytes.
	entryOverhead   = 704
	messageOverhead = 48
)

// An entry is one stored entry. Once it has been unpacked, its messages share it
// and only its properties change.
type entry struct {
	wire.Entry
	origin       *origin
	at           tail.Place
	redeliveries uint32
	slots        int32  // the permits that it used
	weight       int64  // of its messages, once unpacked
	keyed        bool   // whether any slot of a batch has a key
	starved      bool   // whether the broker may have had no permits after it
	lastSlot     uint32 // where the last slot of a batch begins in Body, once unpacked
	sealed       bool   // it could not be decrypted, and is delivered whole as one message
	charge       charge
	err          error // why it cannot be read

	// properties holds each slot's map, once one has been asked for.
	properties atomic.Pointer[[]atomic.Pointer[map[string]string]]
}

func newEntry(o *origin, m *wire.Message, payload []byte) *entry {
	e := &entry{origin: o, at: link.PlaceOf(m.ID), redeliveries: m.Redeliveries}
	e.err = e.Decode(payload)
	if e.err != nil {
		e.Entry = wire.Entry{} // a damaged time could end a range, or hide the error
	}
	format := slices.IndexFunc(e.Properties, func(p wire.Property) bool { return string(p.Key) == source.FormatProperty })
	if format >= 0 {
		e.err = source.CheckFormat(string(e.Properties[format].Value))
	}
	e.slots = max(e.BatchSize.Value, 1)
	e.weigh(len(payload))
	return e
}

func (e *entry) weigh(stored int) {
	size := int64(stored)
	if e.err == nil && e.Compression != wire.Uncompressed && !e.isChunk() && e.UncompressedSize <= maxUnpacked {
		size += int64(e.UncompressedSize)
	}
	if e.Encrypted() {
		size += int64(len(e.Body)) // the decrypted copy
	}
	e.weight = entryOverhead + size + messageOverhead*min(int64(e.slots), size/minSlotSize)
}

func (e *entry) isChunk() bool { return e.err == nil && e.Chunks > 1 && !e.sealed }

// isBatch reports whether the body is read as slots.
func (e *entry) isBatch() bool { return e.BatchSize.Set && !e.sealed }

// hasSlots reports whether the IDs of the entry's messages have a batch index.
func (e *entry) hasSlots() bool { return !e.isChunk() && !e.sealed }

// unpack returns the messages by slot, with nil for those that compaction removed.
func (e *entry) unpack() ([]pulsar.Message, error) {
	if e.sealed {
		return e.asOneMessage(), nil
	}
	body, err := e.Compression.Decompress(e.Body, e.UncompressedSize, maxUnpacked)
	if err != nil {
		return nil, err
	}
	e.Body = body[:len(body):len(body)]
	if !e.isBatch() {
		return e.asOneMessage(), nil
	}

	count := int(e.BatchSize.Value)
	if count < 1 || count > len(body)/minSlotSize {
		return nil, fmt.Errorf("%w: a batch of %d messages in %d bytes", wire.ErrMalformed, count, len(body))
	}
	messages, list := make([]message, count), make([]pulsar.Message, count)
	var header uint32
	for i := range messages {
		skim, err := wire.SkimSlot(body[header:])
		if err != nil {
			return nil, fmt.Errorf("message %d of the batch: %w", i, err)
		}
		messages[i] = newMessage(e, int32(i), header, skim)
		e.lastSlot = header
		header, e.keyed = messages[i].end, e.keyed || skim.Keyed
		if !skim.CompactedOut {
			list[i] = &messages[i]
		}
	}
	return list, nil
}

// asOneMessage makes the message and its list in one allocation.
func (e *entry) asOneMessage() []pulsar.Message {
	single := &struct {
		message
		list [1]pulsar.Message
	}{message: newMessage(e, 0, 0, wire.Skim{End: len(e.Body)})}
	single.list[0] = &single.message
	return single.list[:]
}
