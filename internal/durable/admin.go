// Package durable reads and moves the cursors of durable subscriptions. An [Admin]
// does so from outside, for anybody's subscription.
package durable

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsaradmin"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/rest"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/pulsarseek/pulsarseek/internal/durable/entries"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/typed"
)

const (
	// listPatience bounds a request that any broker can answer.
	listPatience = 10 * time.Second
	// ownerPatience bounds one for the topic's owner, which may have to load it, or be frozen.
	ownerPatience = 30 * time.Second
	// compactor is the broker's own subscription.
	compactor = "__compaction"
)

var (
	// ErrNotFound means that a partition has no durable subscription of the name.
	ErrNotFound = retry.NewPermanent("subscription not found")
	errRefused  = retry.NewPermanent("the admin API refused the request")
	errPlus     = retry.NewPermanent(`the stock admin client sends a "+" in a topic's name as a space: make the admin client with subscription.NewAdmin`)
)

// An Admin makes one attempt for each call. It is safe for concurrent use.
type Admin struct {
	client pulsaradmin.Client
	mended atomic.Bool
}

// NewAdmin touches no network.
func NewAdmin(client pulsaradmin.Client) *Admin { return &Admin{client: client} }

// Mended reports whether the requests so far have gone through Transport.
func (a *Admin) Mended() bool { return a.mended.Load() }

// Partitions lists a topic's partitions. Unlike a stock client's listing, it creates nothing.
func (a *Admin) Partitions(ctx context.Context, topic layout.Name) (names []layout.Name, err error) {
	var metadata utils.PartitionedTopicMetadata
	err = a.ask(ctx, topic, listPatience, extras{}, func(ctx context.Context, name utils.TopicName) (err error) {
		metadata, err = a.client.Topics().GetMetadataWithContext(ctx, name)
		return err
	})
	if err != nil {
		return nil, err
	}
	if metadata.Partitions == 0 {
		return []layout.Name{topic}, nil
	}
	for index := range metadata.Partitions {
		names = append(names, topic.Partition(int32(index)))
	}
	return names, nil
}

// javaEscapes turn url.QueryEscape into Java's URLEncoder, by which the broker names cursors.
var javaEscapes = strings.NewReplacer("%2A", "*", "~", "%7E")

// Cursor reads a subscription's state. The answer has some 25 bytes for each hole of any subscription.
func (a *Admin) Cursor(ctx context.Context, partition layout.Name, subscription string) (entries.Cursor, error) {
	var stats utils.PersistentTopicInternalStats
	err := a.ask(ctx, partition, ownerPatience, extras{}, func(ctx context.Context, name utils.TopicName) (err error) {
		stats, err = a.client.Topics().GetInternalStatsWithContext(ctx, name)
		return err
	})
	if err != nil {
		return entries.Cursor{}, err
	}
	cursor, found := stats.Cursors[javaEscapes.Replace(url.QueryEscape(subscription))]
	if !found {
		return entries.Cursor{}, ErrNotFound
	}
	report := entries.Report{
		Confirmed: stats.LastConfirmedEntry, MarkDelete: cursor.MarkDeletePosition, Read: cursor.ReadPosition,
		Ranges: cursor.IndividuallyDeletedMessages, Waiting: cursor.WaitingReadOp, Sizes: map[int64]int64{},
	}
	if stats.CompactedLedger.LedgerID >= 0 {
		report.Horizon = stats.Cursors[compactor].MarkDeletePosition
	}
	for _, ledger := range stats.Ledgers {
		report.Ledgers = append(report.Ledgers, source.Ledger{ID: ledger.LedgerID, Entries: ledger.Entries})
		report.Sizes[ledger.LedgerID] = ledger.Size
		if ledger.Entries == 0 {
			report.Sizes[ledger.LedgerID] = stats.CurrentLedgerSize // the open ledger lists no entries and no size
		}
	}
	c, err := entries.Parse(report)
	if err != nil {
		err = fmt.Errorf("%w: %w", source.ErrRejected, err)
	}
	return c, err
}

// Reset disconnects a subscription's consumers, and moves it. It never creates one.
// Unless Mended, it goes to the start of the entry whatever to.Slots is.
func (a *Admin) Reset(ctx context.Context, partition layout.Name, subscription string, to entries.Landing) error {
	var body []byte
	if to.Slots > 0 {
		body = fmt.Appendf(nil, `{"ledgerId":%d,"entryId":%d,"partitionIndex":-1,"batchIndex":%d}`, to.Entry.Ledger, to.Entry.Entry, to.Slots)
	}
	// The broker decodes the name twice, and the client's escapes leave "+", "." and ".." to mean
	// something else, perhaps another subscription. It does not escape the topic twice, so such a
	// name goes there, escaped once, and the client's cleaning of the path takes out its own segment.
	if strings.Contains(subscription, "+") || strings.Trim(subscription, ".") == "" {
		partition, subscription = pathOf(partition, subscription), ".."
	}
	return a.ask(ctx, partition, ownerPatience, extras{body: body}, func(ctx context.Context, name utils.TopicName) error {
		id := utils.MessageID{LedgerID: to.Entry.Ledger, EntryID: to.Entry.Entry, PartitionIndex: -1}
		return a.client.Subscriptions().ResetCursorToMessageIDWithContext(ctx, name, subscription, id)
	})
}

// pathEscapes keep a name from being cleaned as a path, and its spaces from being taken for a "+" of the topic's.
var pathEscapes = strings.NewReplacer(".", "%2E", "+", "%20")

// pathOf is a subscription's path, in a form that the admin client takes for a topic's name.
func pathOf(partition layout.Name, subscription string) layout.Name {
	return layout.Of(partition.String() + "/subscription/" + pathEscapes.Replace(url.QueryEscape(subscription)))
}

func (a *Admin) ask(ctx context.Context, topic layout.Name, patience time.Duration, n extras, request func(context.Context, utils.TopicName) error) error {
	name, err := utils.GetTopicName(topic.String())
	if err != nil {
		return fmt.Errorf("%w: %w", errRefused, err)
	}
	n.seen = &a.mended
	bounded, cancel := context.WithTimeout(context.WithValue(ctx, extrasKey{}, n), patience)
	defer cancel()
	err = request(bounded, *name)
	var refusal rest.Error
	switch answered := errors.As(err, &refusal); {
	case (err == nil || answered) && strings.Contains(topic.String(), "+") && !a.Mended():
		return errPlus // the answer is about another topic
	case err == nil:
		return nil
	case answered:
		return explain(refusal)
	case ctx.Err() != nil:
		return ctx.Err()
	case bounded.Err() != nil:
		return fmt.Errorf("admin API: no answer within %v; check Options.Admin", patience)
	}
	return fmt.Errorf("admin API: %w; check Options.Admin", err)
}

func explain(refusal rest.Error) error {
	answer := fmt.Sprintf("the admin API answered %d, %s", refusal.Code, typed.Quote(refusal.Reason))
	switch refusal.Code {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%w: %s: give Options.Admin credentials with the consume permission", source.ErrDenied, answer)
	case http.StatusNotFound:
		if strings.Contains(refusal.Reason, "Subscription ") || strings.Contains(refusal.Reason, "not yet created") {
			return ErrNotFound
		}
		return fmt.Errorf("%w: %s: check the name", source.ErrNotFound, answer)
	case http.StatusBadRequest, http.StatusMethodNotAllowed:
		return fmt.Errorf("%w: %s", errRefused, answer)
	}
	return errors.New(answer)
}
