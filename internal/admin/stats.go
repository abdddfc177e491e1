package admin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/pulsarseek/pulsarseek/internal/durable"
	"github.com/pulsarseek/pulsarseek/internal/layout"
)

// Stats returns ErrNoSubscription if the partition has no durable subscription of that name.
func (a API) Stats(ctx context.Context, partition layout.Name, subscription string) (durable.Stats, error) {
	all, err := a.durableStats(ctx, partition)
	if err != nil {
		return durable.Stats{}, err
	}
	found, listed := all.Subscriptions[subscription]
	if !listed {
		return durable.Stats{}, ErrNoSubscription
	}
	stats := statsOf(found)
	stats.Limits = durable.Limits{Bytes: all.QuotaBytes, Seconds: all.QuotaSeconds}
	return stats, nil
}

func statsOf(s utils.SubscriptionStats) durable.Stats {
	stats := durable.Stats{
		Consumers: len(s.Consumers),
		Shared:    s.SubType == "Shared" || s.SubType == "Key_Shared",
		Expired:   s.TotalMsgExpired,
		Times: durable.Times{
			ExpiryPass:   s.LastExpireTimestamp,
			Advanced:     s.LastMarkDeleteAdvancedTimestamp,
			Acknowledged: s.LastAckedTimestamp,
			Asked:        s.LastConsumedFlowTimestamp,
		},
		Note:       durable.NoteIn(s.SubscriptionProperties),
		Properties: s.SubscriptionProperties,
	}
	for _, consumer := range s.Consumers {
		stats.Sent += consumer.MsgOutCounter
		stats.Unacknowledged += int64(max(consumer.UnAckedMessages, 0))
		since, err := time.Parse(time.RFC3339Nano, consumer.ConnectedSince)
		isOldest := stats.Times.Connected == 0 || since.UnixMilli() < stats.Times.Connected
		if err == nil && isOldest {
			stats.Times.Connected = since.UnixMilli()
		}
	}
	return stats
}

// Subscriptions are the sorted names of a partition's durable ones.
func (a API) Subscriptions(ctx context.Context, partition layout.Name) ([]string, error) {
	all, err := a.durableStats(ctx, partition)
	return slices.Sorted(maps.Keys(all.Subscriptions)), err
}

// SetNote replaces the note in stats, and keeps the other properties. The broker can only
// replace them all, so stats should be fresh.
func (a API) SetNote(ctx context.Context, partition layout.Name, subscription string, stats durable.Stats, note durable.Note) error {
	if note == stats.Note {
		return nil
	}
	properties, err := note.AddedTo(stats.Properties)
	if err != nil {
		return err
	}
	// The client has no call for a subscription's properties. That for a topic's has the same form.
	return a.send(ctx, aboutSubscription(partition, subscription), func(ctx context.Context, name utils.TopicName) error {
		return a.client.Topics().UpdatePropertiesWithContext(ctx, name, properties)
	})
}

// durableStats have only the durable subscriptions, without the broker's own. A partition that is yet to be created has none.
func (a API) durableStats(ctx context.Context, partition layout.Name) (topicStats, error) {
	stats, err := a.stats(ctx, partition)
	if err != nil && !errors.Is(err, ErrNoSubscription) {
		return topicStats{}, err
	}
	maps.DeleteFunc(stats.Subscriptions, func(name string, s utils.SubscriptionStats) bool {
		return !s.IsDurable || name == compactor
	})
	return stats, nil
}

// stats have the backlog quota only if the API is Complete.
func (a API) stats(ctx context.Context, partition layout.Name) (topicStats, error) {
	topics, complete := a.client.Topics().(completeTopics)
	if complete {
		return get(ctx, a, about(partition), topics.stats)
	}
	return get(ctx, a, about(partition), func(ctx context.Context, name utils.TopicName) (topicStats, error) {
		stats, err := a.client.Topics().GetStatsWithOptionWithContext(ctx, name, utils.GetStatsOptions{ExcludePublishers: true})
		return topicStats{TopicStats: stats}, err
	})
}
