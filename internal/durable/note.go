package durable

import (
	"context"
	"encoding/json"
	"maps"

	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/pulsarseek/pulsarseek/internal/durable/entries"
	"github.com/pulsarseek/pulsarseek/internal/layout"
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

// parseNote takes what it cannot read for none.
func parseNote(text string) Note {
	var n Note
	if err := json.Unmarshal([]byte(text), &n); err != nil {
		return Note{}
	}
	return n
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

// SetNote replaces the note in stats, and keeps the other properties. The broker can only
// replace them all, so stats should be fresh.
func (a *Admin) SetNote(ctx context.Context, partition layout.Name, subscription string, stats Stats, n Note) error {
	if n == stats.Note {
		return nil
	}
	properties := map[string]string{}
	maps.Copy(properties, stats.properties)
	delete(properties, noteProperty)
	if n != (Note{}) {
		text, err := json.Marshal(n)
		if err != nil {
			return err
		}
		properties[noteProperty] = string(text)
	}
	// The client has no call for a subscription's properties. That for a topic's has the same form.
	return a.ask(ctx, pathOf(partition, subscription), ownerPatience, extras{}, func(ctx context.Context, name utils.TopicName) error {
		return a.client.Topics().UpdatePropertiesWithContext(ctx, name, properties)
	})
}
