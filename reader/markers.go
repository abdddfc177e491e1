package reader

import (
	"hash/crc32"
	"slices"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// markers are the state of one partition since Open or the last seek: what has
// been handed out, what is in hand, and what the broker has. They have no locks,
// goroutines or I/O. A seek makes new ones; a reconnect changes nothing.
//
// start <= lastDequeued <= each step of queue, in order <= received.
type markers struct {
	// start is the startMessageID: where this run began.
	start mark.Progress
	// lastDequeued is the last message handed to the caller, or a later place with
	// nothing to deliver on the way. It begins at start.
	lastDequeued point
	// lastInBroker is the lastMessageInBroker: a cache, and never lowered.
	lastInBroker mark.ID

	// queue is what is in hand. Its first step is never an empty one.
	queue []*step
	// received is the end of the queue, and so where a new stream resumes.
	received mark.Progress

	lastMessage     slotOf // the last one handed out
	messages, bytes int64  // in the queue
	// witnesses are heads that were seen, oldest first, one for each ledger. One
	// that is neither delivered nor retained proves a loss.
	witnesses []mark.ID
	// first is the message that reading began with, if it began at the earliest. It
	// is the witness of a Set that has no position yet.
	first mark.ID
	// beganEmpty says that the partition was empty when this run began, or the one that it resumes.
	beganEmpty bool
	// newest is the last message of the last entry received that had any.
	newest mark.ID

	bounds
}

// A step is one entry's messages, an error that waits for Skip, or, with
// neither, a stretch that holds nothing to deliver.
type step struct {
	id       mark.ID       // the entry, or the end of the stretch
	progress mark.Progress // once the whole of id is passed
	// stalled says that progress stands still, before a message that was withheld.
	stalled   bool
	published int64

	messages      []pulsar.Message // by slot, with nil for none; the last is not nil
	ledger, entry int64            // of id
	slot          int32            // the next to hand out
	size          int32            // slots in the entry
	final         int32            // the entry's last slot that has a message

	err     error
	bytes   int64
	release func() // to call when the step leaves the queue
}

func (s *step) empty() bool { return s.messages == nil && s.err == nil }

// A point is a place within a step. It is small, because a watermark keeps one for each message.
type point struct {
	cut         mark.Cut
	step        *step
	slot        int32 // negative: the end of a step that has no messages
	fingerprint uint32
}

func comparePoints(a, b point) int { return a.cut.Compare(b.cut) }

func endOf(s *step) point { return point{cut: s.id.After(), step: s, slot: -1} }

func (p point) progress() mark.Progress {
	progress := p.step.progress
	if p.slot < 0 || p.step.stalled {
		return progress
	}
	progress.Through, progress.Fingerprint = p.step.through(p.slot), p.fingerprint
	if progress.Indexed && p.slot < p.step.final {
		progress.Index -= uint64(p.step.size - 1 - p.slot)
	}
	return progress
}

// A slotOf names a message, or none, in less room than its ID takes.
type slotOf struct {
	step *step
	slot int32
}

func (s slotOf) id() mark.ID {
	if s.step == nil {
		return mark.ID{}
	}
	return s.step.position(s.slot)
}

// position names a slot's message.
func (s *step) position(slot int32) mark.ID {
	if s.id.Slot() == mark.Whole {
		return s.id
	}
	return s.id.WithSlot(slot, s.size)
}

// through is position, but ends the entry if compaction has removed the rest.
func (s *step) through(slot int32) mark.ID {
	if slot == s.final && s.id.Slot() != mark.Whole {
		return s.id.WithSlot(slot, slot+1)
	}
	return s.position(slot)
}

func newMarkers(start mark.Progress, b bounds) markers {
	if b.timed && start.Published > 0 && start.Published >= b.until+b.skew {
		b.last, b.bounded = start.Through, true
	}
	return markers{
		start:        start,
		lastDequeued: endOf(&step{id: start.Through, progress: start}),
		received:     start,
		bounds:       b,
	}
}

// inHand reports whether dequeue, or an error, is next.
func (m *markers) inHand() bool { return len(m.queue) > 0 }

// behind reports whether the broker is known to have more than was received.
func (m *markers) behind() bool {
	return !m.ended() && m.received.Through.After().Before(m.lastInBroker.After())
}

// resumeFrom is the first entry that a new stream must deliver. It reaches back
// over the last one received, which is dropped as a repeat.
func (m *markers) resumeFrom() mark.ID {
	return earlier(m.received.Through.WithSlot(mark.Whole, 0), m.received.Replay)
}

// dequeue hands out the next message. The first step must have messages.
func (m *markers) dequeue() pulsar.Message {
	s := m.queue[0]
	for s.messages[s.slot] == nil {
		s.slot++
	}
	message, slot := s.messages[s.slot], s.slot
	// This runs for every message, and copying a mark.ID would double its cost.
	m.lastMessage = slotOf{s, slot}
	at := &m.lastDequeued
	at.cut.Ledger, at.cut.Entry, at.cut.Slot = s.ledger, s.entry, slot
	if slot == s.final {
		at.cut.Slot = mark.LastSlot
	}
	at.step, at.slot, at.fingerprint = s, slot, fingerprint(message, s.published)
	m.messages--
	if s.slot++; int(s.slot) == len(s.messages) {
		m.pop()
	}
	return message
}

// skip turns the first step, an error, into an empty one.
func (m *markers) skip() { m.queue[0].err = nil }

// passEmpty moves lastDequeued over the empty steps at the front, and reports whether there were any.
func (m *markers) passEmpty() (moved bool) {
	for len(m.queue) > 0 && m.queue[0].empty() {
		m.lastDequeued, moved = endOf(m.queue[0]), true
		m.pop()
	}
	return moved
}

func (m *markers) pop() {
	s := m.queue[0]
	m.queue[0], m.queue = nil, m.queue[1:]
	m.bytes -= s.bytes
	if s.release != nil {
		s.release()
	}
	s.messages, s.release = nil, nil // a watermark may keep the step for long
}

const maxWitnesses = 64

// sawHead records an answer of the broker.
func (m *markers) sawHead(head mark.ID) {
	if m.lastInBroker.Compare(head) < 0 {
		m.lastInBroker = head
	}
	m.addWitness(head)
}

func (m *markers) addWitness(head mark.ID) {
	last := len(m.witnesses) - 1
	switch {
	case head.IsZero() || last >= 0 && m.witnesses[last].Compare(head) >= 0:
	case last >= 0 && (m.witnesses[last].Ledger() == head.Ledger() || last+1 == maxWitnesses):
		m.witnesses[last] = head
	default:
		m.witnesses = append(m.witnesses, head)
	}
}

// forgetWitnesses drops those that are processed, and so can prove nothing any more.
func (m *markers) forgetWitnesses(processed mark.Cut) {
	m.witnesses = slices.DeleteFunc(m.witnesses, func(w mark.ID) bool { return !processed.Before(w.After()) })
}

// witness is the oldest head seen beyond through, which is the first that retention would take.
func (m *markers) witness(through mark.ID) mark.ID {
	for _, w := range m.witnesses {
		if through.After().Before(w.WithSlot(w.Slot(), 0).After()) {
			return w
		}
	}
	return mark.ID{}
}

// head is the last message that the broker is known to have had.
func (m *markers) head() mark.ID {
	if got := m.received.Through; got.Entry() >= 0 && m.lastInBroker.After().Before(got.After()) && m.start.Through.After().Before(got.After()) {
		if m.newest.After() == got.After() {
			return m.newest // as a whole entry it would seem to hold more than its last message
		}
		return got
	}
	return m.lastInBroker
}

// progressAt is what a Set keeps for a point.
func (m *markers) progressAt(p point) mark.Progress {
	progress := p.progress()
	if progress.Head = m.witness(progress.Through); progress.Head.IsZero() {
		progress.Head = m.head()
	}
	if progress.Through.IsZero() && !m.first.IsZero() {
		progress.Head = m.first
	}
	// A head that was only seen need not be the first message, so the next reader must doubt its first entry.
	progress.WasEmpty = m.beganEmpty && progress.Through.IsZero() && m.first.IsZero() && !progress.Head.IsZero()
	return progress
}

// earlier is the first of two IDs that may be zero for "not set".
func earlier(a, b mark.ID) mark.ID {
	if !b.IsZero() && (a.IsZero() || b.Compare(a) < 0) {
		return b
	}
	return a
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// fingerprint is part of the stored format. It is 0, "none", for a message that
// another read path or another key would show differently.
func fingerprint(m pulsar.Message, published int64) uint32 {
	payload := m.Payload()
	if len(payload) == 0 || m.GetEncryptionContext() != nil {
		return 0
	}
	seed := uint32(published) ^ uint32(published>>32) ^ uint32(len(payload))<<16
	return crc32.Update(seed, castagnoli, payload[:min(len(payload), 128)]) | 1
}
