package cursor

import (
	"hash/crc32"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// A Point is a place that delivery has reached. It never changes.
type Point struct {
	cut         mark.Cut
	step        *step
	slot        int32 // negative: the end of a step that has no messages
	fingerprint uint32
}

// Compare orders Points as the log does.
func Compare(a, b Point) int { return a.cut.Compare(b.cut) }

func endOf(s *step) Point { return Point{cut: s.id.After(), step: s, slot: -1} }

// Cut is where p is in the log.
func (p Point) Cut() mark.Cut { return p.cut }

// Published is the publish time of p's entry in Unix milliseconds, or 0.
func (p Point) Published() int64 { return p.step.published }

// Progress is what a reader needs to resume from p.
func (p Point) Progress() mark.Progress {
	progress := p.step.progress
	if p.slot < 0 {
		return progress
	}
	if p.step.stalled {
		progress.Ahead = progress.Ahead.With(mark.Reach{Cut: p.cut, Before: p.step.before})
		return progress
	}
	progress.Through, progress.Fingerprint = p.step.through(p.slot), p.fingerprint
	if progress.Indexed && p.slot < p.step.final {
		progress.Index -= uint64(p.step.size - 1 - p.slot)
	}
	return progress
}

// Slots are the messages of one entry, from one slot on. They never change.
type Slots struct {
	step     *step
	From     int32
	messages []pulsar.Message
}

// End is the slot after the last, which has a message.
func (s Slots) End() int32 { return int32(len(s.messages)) }

// Message is nil for a slot that compaction has emptied.
func (s Slots) Message(slot int32) pulsar.Message { return s.messages[slot] }

// Count is the number of messages.
func (s Slots) Count() (n int32) {
	for _, m := range s.messages[s.From:] {
		if m != nil {
			n++
		}
	}
	return n
}

// Entry names them, and does not keep them in memory.
func (s Slots) Entry() Entry { return Entry{s.step} }

// Last is the cut after them all.
func (s Slots) Last() mark.Cut { return s.cutAfter(s.End() - 1) }

// After is the Point after a slot that has a message.
func (s Slots) After(slot int32) Point {
	return Point{s.cutAfter(slot), s.step, slot, Fingerprint(s.messages[slot], s.step.published)}
}

func (s Slots) cutAfter(slot int32) mark.Cut {
	if slot == s.step.final {
		slot = mark.LastSlot
	}
	return mark.Cut{Ledger: s.step.ledger, Entry: s.step.entry, Slot: slot}
}

// An Entry names the messages of one entry, in less room than their IDs take. It never changes.
type Entry struct{ step *step }

// ID names the message in a slot.
func (e Entry) ID(slot int32) mark.ID { return e.step.position(slot) }

// A Slot names a message, or none. It never changes.
type Slot struct {
	step *step
	slot int32
}

// ID is zero for the zero Slot.
func (s Slot) ID() mark.ID {
	if s.step == nil {
		return mark.ID{}
	}
	return s.step.position(s.slot)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Fingerprint is part of the stored format. It is 0, "none", for a message that
// another read path or another key would show differently. It is a CRC, so it takes two
// messages for one if they differ only in the same bits of their time and of their first four bytes.
func Fingerprint(m pulsar.Message, published int64) uint32 {
	payload := m.Payload()
	if len(payload) == 0 || m.GetEncryptionContext() != nil {
		return 0
	}
	seed := uint32(published) ^ uint32(published>>32) ^ uint32(len(payload))<<16
	return crc32.Update(seed, castagnoli, payload[:min(len(payload), 128)]) | 1
}

// Identify gives p the fingerprint of the message that it has passed, if e has that. It
// adds the first chunk, from which alone a stock client can read the message again.
func Identify(p *mark.Progress, e *source.Entry) {
	at := p.Through
	slot := int(max(at.Slot(), 0))
	if at.IsZero() || e.ID.Ledger() != at.Ledger() || e.ID.Entry() != at.Entry() || slot >= len(e.Messages) || e.Messages[slot] == nil {
		return
	}
	p.Fingerprint = Fingerprint(e.Messages[slot], e.Published)
	if first := e.ID.FirstChunk(); !first.IsZero() {
		p.Through = at.WithFirstChunk(first.Ledger(), first.Entry())
	}
}
