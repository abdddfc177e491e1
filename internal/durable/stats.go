// Package durable holds what the admin API says of a durable subscription, and what follows
// from that. It has no clock and no network: package admin fetches its values.
package durable

// Stats are what a partition's stats say of one durable subscription. The broker keeps its
// counters and times in memory, so they begin again whenever it loads the topic.
type Stats struct {
	// Consumers is the number connected.
	Consumers int
	// Shared says that they are Shared or Key_Shared, or that the last ones were. Such
	// consumers can neither acknowledge cumulatively nor read compacted.
	Shared bool
	// Sent counts the messages that those connected have been sent. Unacknowledged counts
	// those of them that they still owe, and is known only if Shared.
	Sent, Unacknowledged int64
	// Expired counts the entries that the broker has expired.
	Expired int64
	// Times are by the broker's clock, and zero for never.
	Times Times
	// Note is what the last seek has left in the subscription's properties.
	Note Note
	// Properties are the subscription's, and include the Note.
	Properties map[string]string
	// Limits are those of the partition's backlog quota.
	Limits Limits
}

// Times say when each thing last happened, in Unix milliseconds.
type Times struct {
	// ExpiryPass is when the broker found stored messages that are past the TTL, acknowledged or not.
	ExpiryPass int64
	// Advanced is when an acknowledgement or an expiry moved the mark-delete position.
	Advanced int64
	// Acknowledged is the last acknowledgement of a consumer that is still connected.
	Acknowledged int64
	// Asked is when any consumer asked for messages.
	Asked int64
	// Connected is when the oldest connection of a consumer was made.
	Connected int64
}

// stepMillis is how long the broker may take from an expiry pass, or an acknowledgement, to the move of the cursor.
const stepMillis = 2000

// AdvancedWithExpiry reports whether the cursor's last move came with the last expiry pass, with no consumer in between.
func (t Times) AdvancedWithExpiry() bool {
	between := func(at int64) bool { return t.ExpiryPass <= at && at <= t.Advanced }
	withPass := t.ExpiryPass > 0 && t.ExpiryPass <= t.Advanced && t.Advanced <= t.ExpiryPass+stepMillis
	return withPass && !between(t.Acknowledged) && !between(t.Asked)
}

// AdvancedByConsumer reports whether a consumer is known to have made the cursor's last move.
func (t Times) AdvancedByConsumer() bool {
	if t.Advanced < t.ExpiryPass {
		// The pass that may have moved it has been overwritten by a later one.
		return t.Advanced <= t.Acknowledged+stepMillis
	}
	return !t.AdvancedWithExpiry()
}

// Limits are those in force, whichever policy they come from. The consume permission
// shows them. They are nil if the admin client does not let them through.
type Limits struct {
	Bytes, Seconds *int64
}
