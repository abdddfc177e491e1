// Package position says where a message is, and how far a topic has been read.
//
// A [Position] names one message of one partition. Get one from a message ID
// with [Of], or from text with [Parse], which reads what the Go, Java and Python
// clients and pulsar-admin print.
//
// A [Set] holds a position for each partition, with the evidence that a resume
// needs to tell whether anything went missing meanwhile. Store it as JSON.
package position

import (
	"math"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// A Position names one message of a partition or, if it has no batch index, one
// whole entry. Entry -1 names the start of a ledger. The zero Position is
// "none", and is no valid target.
//
// Use Compare, not ==: a Position also keeps its batch's size and a chunked
// message's first chunk when they are known.
type Position mark.ID

// Of returns the position of a message ID, and keeps no reference to the ID. It
// is zero for nil, and for placeholders such as pulsar.EarliestMessageID and
// pulsar.LatestMessageID, which name no message.
func Of(id pulsar.MessageID) Position {
	if id == nil {
		return Position{}
	}
	f := fields{ledger: id.LedgerID(), entry: id.EntryID(), partition: id.PartitionIdx(), slot: id.BatchIdx(), size: id.BatchSize()}
	if f.placeholder() {
		return Position{}
	}
	if f.slot < 0 {
		// Only the serialized form shows a first chunk.
		if _, first, err := deserialize(id.Serialize()); err == nil && first != nil && first.begins(f) {
			return Position(f.chunkedFrom(*first))
		}
	}
	return Position(f.id())
}

// Compare orders positions of one partition as its log does, with the zero
// Position first. It returns -1, 0 or +1, and ignores partition indexes.
//
// A whole entry compares equal to its first message, because clients disagree
// on which of the two an unbatched message is: Java writes batch index -1 where
// Go writes 0. To ask whether all of an entry has been read, use Set.Covers.
func (p Position) Compare(q Position) int { return mark.ID(p).Compare(mark.ID(q)) }

// IsZero reports whether p is "none".
func (p Position) IsZero() bool { return mark.ID(p).IsZero() }

// Ledger is the number of p's ledger.
func (p Position) Ledger() int64 { return mark.ID(p).Ledger() }

// Entry is the number of p's entry within its ledger.
func (p Position) Entry() int64 { return mark.ID(p).Entry() }

// PartitionIndex is the number of p's partition, or -1 if that is not known.
// Some clients write 0 for every partition.
func (p Position) PartitionIndex() int32 { return mark.ID(p).Partition() }

// BatchIndex is p's place in its entry, or -1 if p names the whole entry.
func (p Position) BatchIndex() int32 { return mark.ID(p).Slot() }

// BatchSize is the number of messages in p's entry, or 0 if that is not known.
func (p Position) BatchSize() int32 { return mark.ID(p).Size() }

// WholeEntry is p without its batch index, and so names all of p's entry.
func (p Position) WholeEntry() Position {
	if p.IsZero() {
		return p
	}
	return Position(mark.ID(p).WithSlot(mark.Whole, 0))
}

// MessageID returns p as an ID that the stock client's calls accept, or nil if p
// is zero. A chunked message's ID is that of its last chunk.
func (p Position) MessageID() pulsar.MessageID { return mark.ID(p).MessageID() }

// String gives ledger:entry:partition:batch, with -1 for an index that is not
// known. A chunked message is first;last. The zero Position is the empty string.
func (p Position) String() string { return mark.ID(p).String() }

// MarshalText writes String.
func (p Position) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// AppendText appends String to text. It never fails.
func (p Position) AppendText(text []byte) ([]byte, error) { return mark.ID(p).Append(text), nil }

// fields are the numbers of a message ID, not yet checked.
type fields struct {
	ledger, entry         int64
	partition, slot, size int32
}

func (f fields) placeholder() bool {
	return f.ledger < 0 || f.entry < -1 || f.ledger == math.MaxInt64 || f.entry == math.MaxInt64
}

// begins reports whether f can be the first chunk of a message that ends at last.
func (f fields) begins(last fields) bool {
	return !f.placeholder() && f.entry >= 0 && last.entry >= 0 &&
		(f.ledger < last.ledger || f.ledger == last.ledger && f.entry <= last.entry)
}

func (f fields) id() mark.ID {
	if f.entry < 0 {
		f.slot = mark.Whole
	}
	id := mark.NewID(f.ledger, f.entry, f.slot, max(f.partition, -1))
	if f.slot >= 0 && f.slot < f.size {
		return id.WithSlot(f.slot, f.size)
	}
	return id
}

func (f fields) chunkedFrom(first fields) mark.ID {
	return f.id().WithFirstChunk(first.ledger, first.entry)
}
