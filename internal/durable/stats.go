package durable

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/pulsarseek/pulsarseek/internal/layout"
)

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

	// quota has the limits of the backlog quota, if the admin client lets them through.
	quota quotaLimits
	// properties include the Note.
	properties map[string]string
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

// quotaLimits are those in force, whichever policy they come from. The consume permission shows them.
type quotaLimits struct {
	Bytes   *int64 `json:"backlogQuotaLimitSize"`
	Seconds *int64 `json:"backlogQuotaLimitTime"`
}

// Stats returns ErrNotFound if the partition has no durable subscription of that name.
func (a *Admin) Stats(ctx context.Context, partition layout.Name, subscription string) (Stats, error) {
	var reply bytes.Buffer
	all, err := a.subscriptions(ctx, partition, &reply)
	if err != nil {
		return Stats{}, err
	}
	found, listed := all[subscription]
	if !listed {
		return Stats{}, ErrNotFound
	}
	stats := statsOf(found)
	_ = json.Unmarshal(reply.Bytes(), &stats.quota) // the reply is empty unless Mended
	return stats, nil
}

func statsOf(s utils.SubscriptionStats) Stats {
	stats := Stats{
		Consumers: len(s.Consumers),
		Shared:    s.SubType == "Shared" || s.SubType == "Key_Shared",
		Expired:   s.TotalMsgExpired,
		Times: Times{
			ExpiryPass:   s.LastExpireTimestamp,
			Advanced:     s.LastMarkDeleteAdvancedTimestamp,
			Acknowledged: s.LastAckedTimestamp,
			Asked:        s.LastConsumedFlowTimestamp,
		},
		Note:       parseNote(s.SubscriptionProperties[noteProperty]),
		properties: s.SubscriptionProperties,
	}
	for _, consumer := range s.Consumers {
		stats.Sent += consumer.MsgOutCounter
		stats.Unacknowledged += int64(max(consumer.UnAckedMessages, 0))
		since, err := time.Parse(time.RFC3339Nano, consumer.ConnectedSince)
		if err == nil && (stats.Times.Connected == 0 || since.UnixMilli() < stats.Times.Connected) {
			stats.Times.Connected = since.UnixMilli()
		}
	}
	return stats
}

// Consumers gives the number connected to each durable subscription of a partition.
func (a *Admin) Consumers(ctx context.Context, partition layout.Name) (map[string]int, error) {
	all, err := a.subscriptions(ctx, partition, nil)
	if err != nil {
		return nil, err
	}
	consumers := make(map[string]int, len(all))
	for name, s := range all {
		consumers[name] = len(s.Consumers)
	}
	return consumers, nil
}

// subscriptions are a partition's durable ones, without the broker's own. reply may be nil.
func (a *Admin) subscriptions(ctx context.Context, partition layout.Name, reply *bytes.Buffer) (map[string]utils.SubscriptionStats, error) {
	var stats utils.TopicStats
	err := a.ask(ctx, partition, ownerPatience, extras{reply: reply}, func(ctx context.Context, name utils.TopicName) (err error) {
		stats, err = a.client.Topics().GetStatsWithOptionWithContext(ctx, name, utils.GetStatsOptions{ExcludePublishers: true})
		return err
	})
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	for name, s := range stats.Subscriptions {
		if !s.IsDurable || name == compactor {
			delete(stats.Subscriptions, name)
		}
	}
	return stats.Subscriptions, nil
}
