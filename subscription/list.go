package subscription

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/apache/pulsar-client-go/pulsaradmin"

	"github.com/pulsarseek/pulsarseek/internal/admin"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/topics"
)

// List returns the durable subscriptions of some topics or single partitions. Each comes with the
// full names of the partitions that have it, in order. It waits out a failover as Open does.
func List(ctx context.Context, client pulsaradmin.Client, topicNames ...string) (map[string][]string, error) {
	if client == nil {
		return nil, errors.New("the admin client is nil: make one with subscription.NewAdmin")
	}
	selection, err := layout.Select(topicNames, "")
	if err != nil {
		return nil, err
	}
	api := admin.New(client)
	partitions, err := partitionsOf(ctx, api, selection.Given(), topics.FirstPatience)
	if err != nil {
		return nil, err
	}
	found, err := each(ctx, partitions, func(ctx context.Context, partition layout.Name) (names []string, err error) {
		err = retry.For(ctx, topics.OpenPatience(ctx), func() (err error) {
			names, err = api.Subscriptions(ctx, partition)
			return err
		})
		return names, err
	})
	if err != nil {
		return nil, err
	}
	subscribed := map[string][]string{}
	for i, partition := range partitions {
		for _, name := range found[i] {
			subscribed[name] = append(subscribed[name], partition.String())
		}
	}
	return subscribed, nil
}

// partitionsOf returns the partitions that the given topics have now, in order.
func partitionsOf(ctx context.Context, api admin.API, given []layout.Name, patience time.Duration) ([]layout.Name, error) {
	found, err := each(ctx, given, func(ctx context.Context, topic layout.Name) (names []layout.Name, err error) {
		if err := api.CheckName(topic); err != nil {
			return nil, err
		}
		err = retry.For(ctx, patience, func() (err error) {
			names, err = api.Partitions(ctx, topic)
			return err
		})
		return names, err
	})
	names := slices.Concat(found...)
	slices.SortFunc(names, layout.Name.Compare)
	return slices.Compact(names), err
}
