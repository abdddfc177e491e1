package reader

import (
	"slices"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/position"
)

// This file fills the queue of markers. Like them, it is pure.

// stepOverhead makes steps without payload count towards the queue's limit.
const stepOverhead = 256

// bounds say which of a partition's messages are wanted. Times are Unix milliseconds.
type bounds struct {
	// last is the end of the range, once bounded.
	last    mark.ID
	bounded bool
	// until, if timed, withholds what was published at or after it.
	until int64
	timed bool
	skew  int64

	// stalledAt is the place before the first message withheld. Earlier messages
	// may still follow it, but progress must not pass what was not delivered.
	stalledAt *mark.Progress
}

// ended reports whether all of the range has been received.
func (m *markers) ended() bool {
	return m.bounded && !m.received.Through.After().Before(m.last.After())
}

// endHere ends the range at what has been received.
func (m *markers) endHere() { m.last, m.bounded = m.received.Through, true }

// canReach reports whether progress can ever cover want.
func (m *markers) canReach(want mark.Progress) bool {
	if m.stalledAt != nil {
		return m.stalledAt.Covers(want)
	}
	return !m.bounded || m.received.Covers(want) || !m.last.After().Before(want.Needs())
}

// repeats reports whether all of e has been received before.
func (m *markers) repeats(e *source.Entry) bool { return !m.received.Through.After().Before(e.End()) }

// follows reports whether nothing can stand between what was received and e.
func (m *markers) follows(e *source.Entry) bool {
	from, first := m.received.Through, e.ID.FirstEntry()
	if from.IsZero() {
		return false
	}
	next := mark.NewID(from.Ledger(), from.Entry()+1, mark.Whole, 0)
	return first.Compare(next) <= 0 || m.received.Indexed && counted(e) && firstIndex(e) == m.received.Index+1
}

// counted reports whether firstIndex is known. An unreadable entry hides its size.
func counted(e *source.Entry) bool { return e.Indexed && e.Err == nil }

func firstIndex(e *source.Entry) uint64 { return e.Index + 1 - uint64(max(len(e.Messages), 1)) }

// accept takes the next entry, which must not be a repeat.
func (m *markers) accept(e *source.Entry) {
	after := m.received.Through.After()
	switch {
	case m.ended():
		return
	case m.bounded && m.last.After().Before(mark.Cut{Ledger: e.ID.Ledger(), Entry: e.ID.Entry()}):
		m.pass(m.last, earlier(earlier(m.received.Replay, e.Replay), e.ID.FirstChunk()))
		return
	case m.timed && e.Published >= m.until+m.skew:
		m.endHere()
		return
	case m.timed && e.Published >= m.until && m.stalledAt == nil:
		stalledAt := m.received
		m.stalledAt = &stalledAt
	}

	wanted := e.Published >= m.received.NotBefore && (!m.timed || e.Published < m.until)
	if e.Published >= m.received.NotBefore+m.skew {
		m.received.NotBefore = 0 // nothing earlier can follow
	}
	m.received.Sparse = m.received.Sparse || e.Sparse ||
		m.received.Indexed && counted(e) && firstIndex(e) > m.received.Index+1 ||
		e.ID.Entry() > 0 && (after.Ledger != e.ID.Ledger() || after.Entry+1 < e.ID.Entry())
	m.received.Through, m.received.Replay = e.ID.WithSlot(mark.Whole, 0), e.Replay
	m.received.Index, m.received.Indexed = e.Index, e.Indexed
	m.received.Published, m.received.Fingerprint = e.Published, 0
	if size := int32(len(e.Messages)); size > 0 {
		m.newest = mark.NewID(e.ID.Ledger(), e.ID.Entry(), size-1, e.ID.Partition()).WithSlot(size-1, size)
	}

	s := &step{id: m.received.Through, progress: m.received, published: e.Published, bytes: stepOverhead}
	limit := e.End()
	if m.bounded && m.last.After().Before(limit) {
		limit = m.last.After()
		m.received.Through, m.received.Indexed = m.last, false
	}
	switch {
	case e.Err != nil && (wanted || e.Published == 0):
		s.err = &UnreadableError{Partition: m.start.Partition, Position: position.Position(s.id), Err: e.Err}
	case wanted:
		m.fill(s, e, after, limit)
	}
	if s.messages == nil {
		s.id, s.progress = m.received.Through, m.received
	} else if after == mark.Start {
		m.first = m.newest
	}
	m.push(s)
	if s.messages != nil && s.through(int32(len(s.messages)-1)).After().Before(limit) {
		m.pass(m.last, e.Replay) // compaction removed the last slots of the range
	}
}

// fill gives s the messages of e that lie after one cut and before another.
func (m *markers) fill(s *step, e *source.Entry, after, limit mark.Cut) {
	s.id, s.size = e.ID, int32(len(e.Messages))
	// An entry left encrypted may be a batch, of which only a part has been read.
	sealed := e.ID.Slot() == mark.Whole && e.ID.FirstChunk().IsZero()
	s.ledger, s.entry = e.ID.Ledger(), e.ID.Entry()
	cut := func(slot int32) mark.Cut { return mark.Cut{Ledger: s.ledger, Entry: s.entry, Slot: slot} }
	from, to := int32(0), s.size
	for from < to && !after.Before(cut(from)) && !sealed {
		from++
	}
	for to > from && (e.Messages[to-1] == nil || limit.Before(cut(to-1))) {
		to--
	}
	for from < to && e.Messages[from] == nil {
		from++
	}
	for s.final = max(s.size-1, 0); s.final > 0 && e.Messages[s.final] == nil; {
		s.final--
	}
	if from == to {
		return
	}
	s.messages, s.slot, s.bytes = e.Messages[:to], from, s.bytes+int64(e.Bytes)
	var count int64
	for _, message := range s.messages[from:] {
		if message != nil {
			count++
		}
	}
	m.messages += count
}

// pass moves received over a stretch with nothing in it.
func (m *markers) pass(through, replay mark.ID) { m.passWith(through, replay, nil) }

// passWith is pass, behind an error if err is set.
func (m *markers) passWith(through, replay mark.ID, err error) {
	if m.bounded && m.last.After().Before(through.After()) {
		through = m.last
	}
	if m.received.Through.After().Before(through.After()) {
		m.received.Through, m.received.Replay = through, replay
		m.received.Indexed, m.received.Fingerprint = false, 0
	}
	m.push(&step{id: m.received.Through, progress: m.received, err: err, bytes: stepOverhead})
}

func (m *markers) push(s *step) {
	if m.stalledAt != nil {
		s.progress, s.stalled = *m.stalledAt, true
	}
	if last := len(m.queue) - 1; last >= 0 && s.empty() && m.queue[last].empty() {
		s.release, m.queue[last] = m.queue[last].release, s
		return
	}
	m.queue = append(m.queue, s)
	m.bytes += s.bytes
}

// markPlace puts an empty step at a place that lies between two steps, such as
// the start of a ledger, so that progress can stand there. It must have been received.
func (m *markers) markPlace(place mark.ID) {
	before := m.lastDequeued
	for i, s := range m.queue {
		if place.After().Before(mark.Cut{Ledger: s.id.Ledger(), Entry: s.id.Entry()}) {
			if before.cut.Before(place.After()) && !s.stalled && !s.empty() {
				progress := before.progress()
				progress.Through, progress.Indexed, progress.Fingerprint = place, false, 0
				progress.Replay = earlier(earlier(progress.Replay, s.progress.Replay), s.id.FirstChunk())
				m.queue = slices.Insert(m.queue, i, &step{id: place, progress: progress})
			}
			return
		}
		before = point{cut: s.progress.Through.After(), step: s, slot: -1}
	}
}

// releaseLater has release called once all that is in the queue has left it.
func (m *markers) releaseLater(release func()) {
	if m.messages == 0 {
		release()
		return
	}
	tail := m.queue[len(m.queue)-1]
	if before := tail.release; before != nil {
		tail.release = func() { before(); release() }
	} else {
		tail.release = release
	}
}
