package durable

import (
	"encoding/json"
	"maps"

	"github.com/pulsarseek/pulsarseek/internal/durable/entries"
)

// noteProperty is the subscription's property that holds its Note.
const noteProperty = "pulsarseek.replay"

// A Note tells a later wait, in any process, what a seek has asked to be replayed. A cursor
// shows only that entries are passed, and not whether consumers or the broker passed them.
// The zero Note is the same as none.
type Note struct {
	// Replay is zero once the replay is known to be done.
	Replay Replay `json:"replay,omitzero"`
	// Doubt is why the cursor's passing the replay proves nothing, or empty.
	Doubt Doubt `json:"doubt,omitempty"`
	// Expired is the part of Stats.Expired that is old news.
	Expired int64 `json:"expired,omitempty"`
}

// A Replay is from the entry of its first message up to, and without, the one after the last that had been acknowledged.
type Replay struct {
	From entries.ID `json:"from"`
	To   entries.ID `json:"to"`
}

// A Doubt is stored, so its values never change.
type Doubt string

const (
	// MayBeDropped is for a replay to consumers that may acknowledge cumulatively, and stayed connected.
	MayBeDropped Doubt = "consumers"
	// MayBeEvicted is for a replay beyond a backlog quota that may evict.
	MayBeEvicted Doubt = "eviction"
	// WasExpired is for a replay during which the broker has expired entries.
	WasExpired Doubt = "expired"
)

// NoteIn reads the note in a subscription's properties. It takes what it cannot read for none.
func NoteIn(properties map[string]string) Note {
	var n Note
	if err := json.Unmarshal([]byte(properties[noteProperty]), &n); err != nil {
		return Note{}
	}
	return n
}

// AddedTo returns a copy of a subscription's properties, with n in place of any other note.
func (n Note) AddedTo(properties map[string]string) (map[string]string, error) {
	changed := map[string]string{}
	maps.Copy(changed, properties)
	if n == (Note{}) {
		delete(changed, noteProperty)
		return changed, nil
	}
	text, err := json.Marshal(n)
	changed[noteProperty] = string(text)
	return changed, err
}

// Pending reports whether a replay is yet to be accounted for.
func (n Note) Pending() bool { return n.Replay != Replay{} }

// Fresh reports whether the count of expired entries has changed since the note was written.
// A count of zero has not: it has begun again.
func (n Note) Fresh(expired int64) bool { return expired != 0 && expired != n.Expired }

// Seen returns the note as a look at the cursor, and then at Stats.Expired, leaves it.
func (n Note) Seen(c entries.Cursor, expired int64) Note {
	if !n.Pending() {
		return n
	}
	if n.Fresh(expired) {
		n.Doubt = WasExpired
	}
	begun := !c.Open.Has(n.Replay.From)
	finished := c.Open.Count(n.Replay.From, n.Replay.To.Plus(-1)) == 0
	// A consumer that drops the replay never acknowledges a part of it. It passes all of it at once, by acknowledging a later message.
	mayHaveJumped := finished && c.Stored.Count(n.Replay.To, entries.End) > 0
	if n.Doubt == MayBeDropped && begun && !mayHaveJumped {
		n.Doubt = ""
	}
	if finished && n.Doubt == "" {
		return Note{Expired: expired}
	}
	return n
}
