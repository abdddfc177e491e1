package watermark

import "time"

// commits finds the oldest commit time at or above the floor. That is either the
// floor's own or one that is older than the time before it, so only such dips
// are kept, and a stream whose times never go back needs no memory here.
type commits struct {
	last time.Time // the last time given that was not zero
	dips []dip     // above the floor; both fields ascend
}

type dip struct {
	seq  uint64
	time time.Time
}

// note records the commit time of the last item, and returns the last one known.
func (c *commits) note(seq uint64, commit time.Time) time.Time {
	if commit.IsZero() {
		return c.last
	}
	// Publish times are compared as the wall clock has them.
	commit = commit.Round(0)
	if commit.Before(c.last) {
		n := len(c.dips)
		for n > 0 && !c.dips[n-1].time.Before(commit) {
			n--
		}
		c.dips = c.dips[:n]
		if n == 0 || c.dips[n-1].seq != seq {
			c.dips = append(c.dips, dip{seq, commit})
		}
	}
	c.last = commit
	return commit
}

// noteAtFloor is note for when nothing lies above the floor.
func (c *commits) noteAtFloor(commit time.Time) time.Time {
	if !commit.IsZero() {
		c.last = commit.Round(0)
	}
	return c.last
}

func (c *commits) dropBefore(seq uint64) {
	const small = 64
	for len(c.dips) > 0 && c.dips[0].seq < seq {
		if len(c.dips) == 1 && cap(c.dips) <= small {
			c.dips = c.dips[:0] // keeps the room for the next dip
			return
		}
		if c.dips = c.dips[1:]; len(c.dips) == 0 {
			c.dips = nil
		}
	}
}

// covered lowers the floor's time to the oldest one above it.
func (c *commits) covered(floor time.Time) time.Time {
	if len(c.dips) > 0 && c.dips[0].time.Before(floor) {
		return c.dips[0].time
	}
	return floor
}
