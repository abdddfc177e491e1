package feed

import "time"

const (
	// A broker reads as many entries at a time as a consumer has permits, although
	// a permit is one message. These are its default limits on such a read.
	burstEntries = 100
	burstBytes   = 5 << 20

	firstWindow = 128 << 10
	// A window may grow to nearWindow, or to what a link of linkRate bytes a second has on its way.
	nearWindow = 16 << 20
	linkRate   = 250 << 20
)

// A pace turns room in bytes into permits, by the weights seen so far.
type pace struct {
	// These follow a rise at once, and a fall slowly. They are 0 before the first entry.
	perEntry, perMessage int64
	taken                int64 // from the subscription, in all
}

func (p *pace) observe(e *entry) {
	p.expect(e.weight, e.slots)
	p.taken += e.weight
}

func (p *pace) expect(weight int64, slots int32) {
	p.perEntry = max(weight, p.perEntry-p.perEntry/4)
	p.perMessage = max(weight/int64(slots), p.perMessage-p.perMessage/4, 1)
}

// permits is the most that may be outstanding if what they bring is to fit in room.
func (p *pace) permits(room int64) int64 {
	if p.perEntry == 0 {
		return 1
	}
	burst := min(burstEntries*(p.perEntry-p.perMessage), max(burstBytes, p.perEntry))
	return max(room/p.perEntry, (room-burst)/p.perMessage, 0)
}

// A window is how much a stream would like to have on its way and in hand. It starts small,
// so that a seek costs little, and fills any link within a few round trips of being read.
type window struct {
	bytes    int64
	consumed int64 // by the reader, as of the last call of grow
	// throttled says that the broker has held back entries which were asked for. Permits cannot be
	// taken back, so under a dispatch limit a large window spends the quota of every probe and seek.
	throttled bool
}

func (w *window) grow(consumed, perEntry int64, roundTrip time.Duration) int64 {
	more := 8 * (consumed - w.consumed)
	if w.consumed = consumed; w.throttled {
		more /= 32
	}
	w.bytes = min(max(w.bytes, firstWindow)+more, max(nearWindow, 4*perEntry, roundTrip.Milliseconds()*linkRate/1000))
	return max(w.bytes, perEntry)
}

func (w *window) throttle() { w.bytes, w.throttled = w.bytes/4, true }
