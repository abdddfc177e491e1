package tail

import "time"

const (
	// BurstEntries and burstBytes are a broker's default limits on one read. It reads as many
	// entries at a time as a consumer has permits, although a permit is one message.
	BurstEntries = 100
	burstBytes   = 5 << 20

	firstWindow = 128 << 10
	// A window may grow to nearWindow, or to what a link of linkRate bytes a second has on its way.
	nearWindow = 16 << 20
	linkRate   = 250 << 20
)

// A Pace turns room in bytes into permits, by the weights seen so far. The zero value is ready.
type Pace struct {
	// These follow a rise at once, and a fall slowly. They are 0 before the first entry.
	perEntry, perMessage int64
	taken                int64
}

// Observe notes an entry that has been taken.
func (p *Pace) Observe(weight int64, slots int32) {
	p.expect(weight, slots)
	p.taken += weight
}

// Taken is the weight of all entries observed.
func (p *Pace) Taken() int64 { return p.taken }

func (p *Pace) expect(weight int64, slots int32) {
	p.perEntry = max(weight, p.perEntry-p.perEntry/4)
	p.perMessage = max(weight/int64(slots), p.perMessage-p.perMessage/4, 1)
}

// Permits is the most that may be outstanding if what they bring is to fit in room.
func (p *Pace) Permits(room int64) int64 {
	if p.perEntry == 0 {
		return 1
	}
	burst := min(BurstEntries*(p.perEntry-p.perMessage), max(burstBytes, p.perEntry))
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

func (w *window) grow(consumed, perEntry int64, roundTrip time.Duration) {
	more := 8 * (consumed - w.consumed)
	if w.throttled {
		more /= 32
	}
	limit := max(nearWindow, 4*perEntry, roundTrip.Milliseconds()*linkRate/1000)
	w.bytes = min(max(w.bytes, firstWindow)+more, limit)
	w.consumed = consumed
}

func (w *window) throttle() {
	w.bytes /= 4
	w.throttled = true
}
