package reader

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// stalePolls is how many PollIntervals a head may age before being level with it proves nothing.
const stalePolls = 3

// Lag is how far delivery is behind the last head seen. Each measure comes with
// whether it is known; in the zero Lag none is.
type Lag struct {
	time                            time.Duration
	entries, messages               int64
	hasTime, hasEntries, hasMessage bool
}

// Time is the age of the oldest message not yet delivered, or 0 if there is
// none. While that message is on its way, the one before it stands in.
func (l Lag) Time() (lag time.Duration, known bool) { return l.time, l.hasTime }

// Entries counts stored entries, each of which may be a batch, a chunk or a marker.
// It is known when the head is in the ledger being read, or with Options.Admin.
func (l Lag) Entries() (lag int64, known bool) { return l.entries, l.hasEntries }

// Messages counts messages. It is known once they have all been prefetched.
func (l Lag) Messages() (lag int64, known bool) { return l.messages, l.hasMessage }

// String gives what is known, such as "1.5s, 120 entries", or "unknown".
func (l Lag) String() string {
	age := "unknown time"
	if l.hasTime {
		age = l.time.Round(time.Millisecond).String()
	}
	switch {
	case l.hasMessage:
		return fmt.Sprintf("%s, %d messages", age, l.messages)
	case l.hasEntries:
		return fmt.Sprintf("%s, %d entries", age, l.entries)
	case l.hasTime:
		return age
	}
	return "unknown"
}

// MarshalJSON writes "seconds", "entries" and "messages", each null if unknown.
func (l Lag) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Seconds  *float64 `json:"seconds"`
		Entries  *int64   `json:"entries"`
		Messages *int64   `json:"messages"`
	}{ifKnown(l.time.Seconds(), l.hasTime), ifKnown(l.Entries()), ifKnown(l.Messages())})
}

func ifKnown[T float64 | int64](value T, known bool) *T {
	if !known {
		return nil
	}
	return &value
}

func (p *partition) lag(now time.Time) (lag Lag) {
	c := p.cursor
	head, from, published := c.Head(), c.Dequeued().Cut(), c.Dequeued().Published()
	fresh := now.Sub(p.answer.askedAt) < stalePolls*max(p.gen.reader.opts.PollInterval, time.Second)
	current := p.life.Complete() || p.feed.err == nil && fresh
	if !c.InHand() && !from.Before(head.After()) {
		return Lag{hasTime: current, hasEntries: current, hasMessage: current}
	}
	if c.InHand() && c.Err() == nil {
		// Counting from the next message leaves out a ledger change just before it.
		var next mark.ID
		next, published = c.Front()
		from = next.Previous().After()
	}
	if published > 0 {
		lag.time, lag.hasTime = max(now.Sub(time.UnixMilli(published)), 0), true
	}
	if current && c.Err() == nil {
		lag.entries, lag.hasEntries = p.storage.EntriesBetween(from, head)
		lag.hasMessage = !c.Received().Through.After().Before(head.After())
		if lag.hasMessage {
			lag.messages, _ = c.Queued()
		}
	}
	return lag
}
