package feed

const (
	// A broker reads as many entries at a time as a consumer has permits, although
	// a permit is one message. These are its default limits on such a read.
	burstEntries = 100
	burstBytes   = 5 << 20

	firstWindow = 64 << 10
	// maxWindow fills a 1 Gbit/s link that has 130 ms of delay.
	maxWindow = 16 << 20
)

// A pace turns room in bytes into permits, by the weights seen so far.
type pace struct {
	// These follow a rise at once, and a fall slowly. They are 0 before the first entry.
	perEntry, perMessage int64
	taken                int64 // by the reader, in all
}

func (p *pace) observe(e *entry) {
	p.expect(e.weight, e.slots)
	p.taken += e.weight
}

func (p *pace) expect(weight int64, slots int32) {
	p.perEntry = max(weight, p.perEntry-p.perEntry/4)
	p.perMessage = max(weight/int64(slots), p.perMessage-p.perMessage/4, 1)
}

// window is how much to hold. It starts small, so that a seek is not slowed by
// what the one before it asked for, and grows as the stream proves to be read.
func (p *pace) window(share int64) int64 {
	return min(max(firstWindow, 2*p.taken), max(maxWindow, 4*p.perEntry), share)
}

// permits is the most that may be outstanding if what they bring is to fit in room.
func (p *pace) permits(room int64) int64 {
	if p.perEntry == 0 {
		return 1
	}
	burst := min(burstEntries*(p.perEntry-p.perMessage), max(burstBytes, p.perEntry))
	return max(room/p.perEntry, (room-burst)/p.perMessage, 0)
}
