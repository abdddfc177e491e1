// Package mark holds the insides of position.Position, position.Set and
// seek.Target. Those are defined types over ID, Set and Target, so the
// module's other packages reach the insides by a conversion and users do not.
package mark

import (
	"cmp"
	"math"
	"strconv"

	"github.com/apache/pulsar-client-go/pulsar"
	"google.golang.org/protobuf/encoding/protowire"
)

// Whole is the slot of an ID that names a whole entry.
const Whole = -1

// An ID names one message or one whole entry. The zero ID is "none". Entry -1
// names the start of a ledger.
type ID struct {
	ledger, entry           int64
	firstLedger, firstEntry int64 // set only if chunked
	slot, size, partition   int32
	valid, chunked          bool
}

// NewID returns the ID of a batch slot, or of a whole entry if slot is negative.
func NewID(ledger, entry int64, slot, partition int32) ID {
	return ID{ledger: ledger, entry: entry, slot: max(slot, Whole), partition: partition, valid: true}
}

// IsZero reports whether id is "none".
func (id ID) IsZero() bool { return !id.valid }

// Ledger is the number of the ledger.
func (id ID) Ledger() int64 { return id.ledger }

// Entry is the number of the entry within its ledger.
func (id ID) Entry() int64 { return id.entry }

// Slot is the batch index, or Whole.
func (id ID) Slot() int32 { return id.slot }

// Size is the number of slots in the entry, or 0 if that is not known.
func (id ID) Size() int32 { return id.size }

// Partition is the partition's index, or -1 if that is not known.
func (id ID) Partition() int32 { return id.partition }

// WithSlot returns the ID of a slot in an entry of size slots (0: not known).
func (id ID) WithSlot(slot, size int32) ID {
	id.slot, id.size = slot, size
	return id
}

// WithPartition returns id with another partition index.
func (id ID) WithPartition(partition int32) ID {
	id.partition = partition
	return id
}

// WithFirstChunk returns id as the last chunk of a message that began in the given entry.
func (id ID) WithFirstChunk(ledger, entry int64) ID {
	id.firstLedger, id.firstEntry, id.chunked = ledger, entry, true
	return id
}

// WithoutFirstChunk returns id as if it were not known where its message began.
func (id ID) WithoutFirstChunk() ID {
	id.firstLedger, id.firstEntry, id.chunked = 0, 0, false
	return id
}

// FirstChunk is the entry in which a chunked message began. It is zero for
// other messages, and when it is not known.
func (id ID) FirstChunk() ID {
	if !id.chunked {
		return ID{}
	}
	return NewID(id.firstLedger, id.firstEntry, Whole, id.partition)
}

// FirstEntry is the whole entry in which the message began, as far as is known.
func (id ID) FirstEntry() ID {
	if id.chunked || !id.valid {
		return id.FirstChunk()
	}
	return NewID(id.ledger, id.entry, Whole, id.partition)
}

// EndsEntry reports whether the entry is known to hold nothing after id.
func (id ID) EndsEntry() bool { return id.slot == Whole || id.slot == id.size-1 }

// Compare orders IDs as the log does, with "none" first. A whole entry stands
// where its first slot does, because clients disagree on which of the two an
// unbatched message is.
func (id ID) Compare(other ID) int { return id.firstSlot().Compare(other.firstSlot()) }

func (id ID) firstSlot() Cut {
	if !id.valid {
		return Cut{Ledger: math.MinInt64}
	}
	return Cut{id.ledger, id.entry, max(id.slot, 0)}
}

// After is the cut just after id. After "none" is Start.
func (id ID) After() Cut {
	switch {
	case !id.valid:
		return Start
	case id.EndsEntry():
		return Cut{id.ledger, id.entry, LastSlot}
	}
	return Cut{id.ledger, id.entry, id.slot}
}

// Previous names what stands just before id: the slot before it, or else the
// whole entry before it, which is entry -1 at the start of a ledger.
func (id ID) Previous() ID {
	switch {
	case !id.valid || id.entry < 0:
		return id
	case id.slot > 0:
		return NewID(id.ledger, id.entry, id.slot-1, id.partition)
	}
	return NewID(id.ledger, id.entry-1, Whole, id.partition)
}

// Earlier is the first of two IDs that may be zero for "not set".
func Earlier(a, b ID) ID {
	if !b.IsZero() && (a.IsZero() || b.Compare(a) < 0) {
		return b
	}
	return a
}

// Later is the one of two IDs that has passed more.
func Later(a, b ID) ID {
	if a.After().Before(b.After()) {
		return b
	}
	return a
}

// LedgerStart stands before the first entry of id's ledger.
func (id ID) LedgerStart() ID { return NewID(id.ledger, -1, Whole, id.partition) }

// AtMost is id, or limit if id is past it.
func (id ID) AtMost(limit ID) ID {
	if limit.After().Before(id.After()) {
		return limit
	}
	return id
}

// String gives ledger:entry:partition:slot, after the first chunk and a
// semicolon if that is known. "None" is the empty string.
func (id ID) String() string { return string(id.Append(make([]byte, 0, 32))) }

// Append appends String.
func (id ID) Append(out []byte) []byte {
	if !id.valid {
		return out
	}
	if id.chunked {
		out = append(id.appendEntry(out, id.firstLedger, id.firstEntry), "-1;"...)
	}
	return strconv.AppendInt(id.appendEntry(out, id.ledger, id.entry), int64(id.slot), 10)
}

func (id ID) appendEntry(out []byte, ledger, entry int64) []byte {
	for _, n := range [...]int64{ledger, entry, int64(id.partition)} {
		out = append(strconv.AppendInt(out, n, 10), ':')
	}
	return out
}

// MessageID returns id as the stock client's own type, or nil for "none".
// The first chunk is dropped: that type has no room for it.
func (id ID) MessageID() pulsar.MessageID {
	if !id.valid {
		return nil
	}
	if id.size > 0 {
		// Deserializing is the only public way to set a batch size.
		var data []byte
		for _, field := range []struct {
			number protowire.Number
			value  int64
		}{{1, id.ledger}, {2, id.entry}, {3, int64(id.partition)}, {4, int64(id.slot)}, {6, int64(id.size)}} {
			data = protowire.AppendTag(data, field.number, protowire.VarintType)
			data = protowire.AppendVarint(data, uint64(field.value))
		}
		if sized, err := pulsar.DeserializeMessageID(data); err == nil {
			return sized
		}
	}
	return pulsar.NewMessageID(id.ledger, id.entry, id.slot, id.partition)
}

// LastSlot is the slot of a Cut that stands after a whole entry.
const LastSlot = math.MaxInt32

// A Cut is a place between two messages: just after the given slot. Cuts are
// totally ordered.
type Cut struct {
	Ledger, Entry int64
	Slot          int32
}

// Start is the cut before every message.
var Start = Cut{Ledger: -1, Entry: -1, Slot: LastSlot}

// Compare orders cuts as the log does.
func (c Cut) Compare(d Cut) int {
	if c.Ledger != d.Ledger {
		return cmp.Compare(c.Ledger, d.Ledger)
	}
	if c.Entry != d.Entry {
		return cmp.Compare(c.Entry, d.Entry)
	}
	return cmp.Compare(c.Slot, d.Slot)
}

// Before reports whether c comes before d.
func (c Cut) Before(d Cut) bool { return c.Compare(d) < 0 }

// ID names what stands just before c; it is "none" for Start.
func (c Cut) ID(partition int32) ID {
	switch {
	case c == Start:
		return ID{}
	case c.Slot == LastSlot:
		return NewID(c.Ledger, c.Entry, Whole, partition)
	}
	return NewID(c.Ledger, c.Entry, c.Slot, partition)
}
