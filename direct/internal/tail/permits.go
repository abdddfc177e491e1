package tail

import (
	"math"
	"time"
)

// grantDelay is how long after it was sent a grant may still be on its way. What a stalled link has
// held back arrives all at once, so a grant that is sent meanwhile cannot have had a part in it.
const grantDelay = 100 * time.Millisecond

// Permits count those of one subscription, and work out after which entries the broker may have had none
// left. It sends nothing more then, and retention may take what it had not sent. The zero value is ready.
type Permits struct {
	// These count from the subscription's start.
	granted, used, entries int64
	// raises are the grants whose earlier permits have not been used up, oldest first.
	raises []raise
	// overshoot is how many entries may yet come of the broker's last read before it ran out.
	overshoot int64
}

// A raise is a grant: when it was sent, and how many permits had been granted before.
type raise struct {
	before int64
	sent   time.Time
}

// Outstanding is how many are granted and not yet used. It is negative after a large batch.
func (p *Permits) Outstanding() int64 { return p.granted - p.used }

// Raise brings the outstanding permits up to want. It returns how many to send, which may be none.
func (p *Permits) Raise(want int64, now time.Time) uint32 {
	more := min(want-p.Outstanding(), math.MaxInt32)
	if more <= 0 {
		return 0
	}
	if p.Outstanding() > 0 {
		p.raises = append(p.raises, raise{p.granted, now})
	}
	p.granted += more
	return uint32(more)
}

// Spend counts an entry, and reports whether the broker may have had no permits after it. age is the time
// since a grant was sent, less a round trip. It is a function because few entries need it.
func (p *Permits) Spend(slots int32, age func(sent time.Time) time.Duration) (starved bool) {
	p.used += int64(slots)
	p.entries++
	starved = p.Outstanding() <= 0 || p.overshoot > 0
	p.overshoot = max(p.overshoot-1, 0)
	for len(p.raises) > 0 && p.raises[0].before <= p.used {
		passed := p.raises[0]
		p.raises = p.raises[1:]
		if age(passed.sent) < grantDelay {
			starved = true
			// A broker reads an entry for each permit, however many messages that holds.
			p.overshoot = min(passed.before-p.entries, BurstEntries)
		}
	}
	return starved
}
