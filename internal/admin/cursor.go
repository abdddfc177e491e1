package admin

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/pulsarseek/pulsarseek/internal/durable/entries"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// javaEscapes turn url.QueryEscape into Java's URLEncoder, by which the broker names cursors.
var javaEscapes = strings.NewReplacer("%2A", "*", "~", "%7E")

func cursorName(subscription string) string {
	return javaEscapes.Replace(url.QueryEscape(subscription))
}

// Cursor reads a subscription's state. The answer has some 25 bytes for each hole of any subscription.
func (a API) Cursor(ctx context.Context, partition layout.Name, subscription string) (entries.Cursor, error) {
	stats, err := a.internalStats(ctx, partition)
	if err != nil {
		return entries.Cursor{}, err
	}
	cursor, found := stats.Cursors[cursorName(subscription)]
	if !found {
		return entries.Cursor{}, ErrNoSubscription
	}
	report := entries.Report{
		Ledgers:    ledgersOf(stats),
		Sizes:      map[int64]int64{},
		Confirmed:  stats.LastConfirmedEntry,
		MarkDelete: cursor.MarkDeletePosition,
		Read:       cursor.ReadPosition,
		Ranges:     cursor.IndividuallyDeletedMessages,
		Waiting:    cursor.WaitingReadOp,
	}
	if stats.CompactedLedger.LedgerID >= 0 {
		report.Horizon = stats.Cursors[compactor].MarkDeletePosition
	}
	for _, ledger := range stats.Ledgers {
		report.Sizes[ledger.LedgerID] = ledger.Size
		if ledger.Entries == 0 {
			report.Sizes[ledger.LedgerID] = stats.CurrentLedgerSize // the open ledger lists no entries and no size
		}
	}
	parsed, err := entries.Parse(report)
	if err != nil {
		return entries.Cursor{}, fmt.Errorf("%w: %w", source.ErrRejected, err)
	}
	return parsed, nil
}

// Reset disconnects a subscription's consumers, and moves it. It never creates one.
// Unless the API is Complete, it goes to the start of the entry whatever to.Slots is.
func (a API) Reset(ctx context.Context, partition layout.Name, subscription string, to entries.Landing) error {
	topics, complete := a.client.Topics().(completeTopics)
	if complete && to.Slots > 0 {
		return a.send(ctx, aboutSubscription(partition, subscription), func(ctx context.Context, name utils.TopicName) error {
			return topics.resetInBatch(ctx, name, to)
		})
	}

	r := about(partition)
	// As the client sends them, "+", "." and ".." mean something else, perhaps another subscription. Such
	// a name goes with the topic's. In its own place goes "..", which the client cleans out of the path.
	misread := strings.Contains(subscription, "+") || strings.Trim(subscription, ".") == ""
	if misread {
		r = aboutSubscription(partition, subscription)
		subscription = ".."
	}
	id := utils.MessageID{LedgerID: to.Entry.Ledger, EntryID: to.Entry.Entry, PartitionIndex: -1}
	return a.send(ctx, r, func(ctx context.Context, name utils.TopicName) error {
		return a.client.Subscriptions().ResetCursorToMessageIDWithContext(ctx, name, subscription, id)
	})
}
