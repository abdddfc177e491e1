package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/position"
)

// Storage is zero for a partition that has never been used.
// origin asks for one request more, to learn whether anything has ever been trimmed.
func (a API) Storage(ctx context.Context, partition layout.Name, origin bool) (source.Storage, error) {
	internal, err := a.internalStats(ctx, partition)
	if err != nil {
		return source.Storage{}, unlessMissing(err)
	}
	stats, err := a.stats(ctx, partition)
	if err != nil {
		return source.Storage{}, unlessMissing(err)
	}
	// A partition that has never been written, or compacted, has no position in these.
	confirmed, _ := position.Parse(internal.LastConfirmedEntry)
	horizon, _ := position.Parse(internal.Cursors[compactor].MarkDeletePosition)
	return source.Storage{
		Created:    stats.TopicCreationTimeStamp,
		Ledgers:    ledgersOf(internal),
		Confirmed:  mark.ID(confirmed),
		Horizon:    mark.ID(horizon),
		Terminated: internal.State == "Terminated",
		Untrimmed:  origin && a.neverTrimmed(ctx, partition),
	}, nil
}

// neverTrimmed is false if that is not known.
func (a API) neverTrimmed(ctx context.Context, partition layout.Name) bool {
	info, err := get(ctx, a, about(partition), a.client.Topics().GetInternalInfoWithContext)
	// The version of the list of ledgers rises with each that is added or removed. A metadata
	// store that numbers its versions in another way gives higher ones, which prove nothing.
	return err == nil && 0 < info.Version && info.Version <= len(info.Ledgers)
}

// Lacks reports whether the bookies are known to have lost a ledger which the partition lists.
func (a API) Lacks(ctx context.Context, partition layout.Name, ledger int64) bool {
	var refused refusal
	_ = a.send(ctx, about(partition), func(ctx context.Context, name utils.TopicName) error {
		_, err := a.client.Subscriptions().GetMessagesByIDWithContext(ctx, name, ledger, 0)
		refused, _ = refusalIn(err)
		return err
	})
	return refused.says("Message id not found", "No such ledger")
}

// Dispatched says how many messages the broker has sent to a subscription's one
// consumer, counting each chunk, and after that where its mark-delete position is.
func (a API) Dispatched(ctx context.Context, partition layout.Name, subscription string) (messages int64, markDelete mark.ID, err error) {
	stats, err := a.stats(ctx, partition)
	if err != nil {
		return 0, mark.ID{}, err
	}
	consumers := stats.Subscriptions[subscription].Consumers
	if len(consumers) != 1 {
		return 0, mark.ID{}, fmt.Errorf("subscription %s has %d consumers", subscription, len(consumers))
	}
	internal, err := a.internalStats(ctx, partition)
	if err != nil {
		return 0, mark.ID{}, err
	}
	cursor, listed := internal.Cursors[subscription]
	if !listed {
		return 0, mark.ID{}, fmt.Errorf("subscription %s has no cursor", subscription)
	}
	acknowledged, err := position.Parse(cursor.MarkDeletePosition)
	return consumers[0].MsgOutCounter, mark.ID(acknowledged), err
}

func (a API) internalStats(ctx context.Context, partition layout.Name) (utils.PersistentTopicInternalStats, error) {
	return get(ctx, a, about(partition), a.client.Topics().GetInternalStatsWithContext)
}

func ledgersOf(stats utils.PersistentTopicInternalStats) []source.Ledger {
	var ledgers []source.Ledger
	for _, ledger := range stats.Ledgers {
		ledgers = append(ledgers, source.Ledger{ID: ledger.LedgerID, Entries: ledger.Entries})
	}
	return ledgers
}

// unlessMissing is nil if err says that the broker has no such partition.
func unlessMissing(err error) error {
	if errors.Is(err, source.ErrNotFound) || errors.Is(err, ErrNoSubscription) {
		return nil
	}
	return err
}
