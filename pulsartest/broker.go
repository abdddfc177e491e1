// Package pulsartest is an in-memory Pulsar broker for tests and demos. It
// listens on loopback, is ready in a millisecond or so, and speaks the real wire
// protocol, so the unmodified stock client works with it. It stores nothing on
// disk and checks no credentials: never use it for anything else.
//
//	broker := pulsartest.New(t, pulsartest.Options{})
//	client, err := direct.NewClient(pulsar.ClientOptions{URL: broker.URL()})
//
// It serves lookup, partitioned topics, topic lists, producers, readers, exclusive
// and failover subscriptions, acknowledgements, redelivery, flow control, seeks, the
// last message ID and schemas, with batches, compression and chunks. Every tenant
// and namespace exists, and messages are kept until a test trims them. It imitates
// Pulsar 4.2.4, oddities included, but none of its races. These differ:
//
//   - Shared and key-shared subscriptions, non-persistent topics, exclusive producers,
//     initial subscriptions, rollback durations, consumer statistics other than the backlog, and topic watchers
//     get an error that says "not supported". So does compacting chunked or encrypted messages.
//   - For transactions, pulsar.NewClient says that the coordinator is not enabled.
//   - There is no admin API, HTTP lookup, TLS, quota or deduplication. Nothing is
//     trimmed, expired or deleted as inactive unless a test calls for it.
//   - A schema of another type than the topic's is refused, but any change of a definition is taken.
//   - Failover takes effect at once, where Pulsar waits a second. On a plain topic the
//     first consumer by name is active, where Pulsar hashes the names.
//
// The methods of [Broker] stage what is hard to get from a real cluster. Each
// takes effect as one step, before it returns. A topic may be given by its short
// or full name; where a partition makes sense, so may "orders-partition-2".
package pulsartest

import (
	"errors"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/membroker"
)

// Options configure a Broker. The zero value is like a real broker's defaults,
// except that it keeps all messages.
type Options struct {
	// EntryIndex numbers the messages of each partition, as the broker's
	// AppendIndexMetadataInterceptor does, so that Message.Index is set.
	EntryIndex bool
	// LedgerEntries closes a ledger when it has this many entries. Zero means
	// that only RollLedger, Unload and Restart close one.
	LedgerEntries int
	// MaxMessageSize is the limit, in bytes, that clients are told and above which
	// they must chunk. Zero means 5 MiB.
	MaxMessageSize int
	// NoAutoCreate refuses a topic that CreateTopic has not made. Otherwise a
	// producer or consumer creates it, without partitions.
	NoAutoCreate bool
	// MaxSubscriptions is the broker's maxSubscriptionsPerTopic. Zero means no limit.
	MaxSubscriptions int
}

// A Broker is a running in-memory broker, from [New] or [Start]. It is safe for
// concurrent use.
type Broker struct {
	inner *membroker.Broker
}

// TB is the part of testing.TB that New uses.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// New starts a Broker that is closed when the test ends.
func New(t TB, opts Options) *Broker {
	t.Helper()
	b, err := Start(opts)
	if err != nil {
		t.Fatalf("start the in-memory broker: %v", err)
		return nil
	}
	t.Cleanup(b.Close)
	return b
}

// Start starts a Broker on a free loopback port. The caller closes it.
func Start(opts Options) (*Broker, error) {
	inner, err := membroker.Start(membroker.Config(opts))
	if err != nil {
		return nil, err
	}
	return &Broker{inner}, nil
}

// URL is the value for pulsar.ClientOptions.URL. It never changes.
func (b *Broker) URL() string { return b.inner.URL() }

// Close cuts all connections and frees the port. It may be called more than
// once. Close clients first: the stock one waits for a broker that has gone.
func (b *Broker) Close() { b.inner.Close() }

// DropConnections cuts every connection, losing what was not yet written to it.
// Clients can reconnect at once.
func (b *Broker) DropConnections() { b.inner.DropConnections() }

// Stall makes the broker fall silent until Resume, like a frozen process.
// Connections stay open and new ones are accepted, but nothing is answered.
func (b *Broker) Stall() { b.inner.SetStalled(true) }

// Resume ends a Stall. What clients sent meanwhile is then served.
func (b *Broker) Resume() { b.inner.SetStalled(false) }

// Crash cuts every connection, and closes new ones until Restart. Messages and
// durable subscriptions survive, and each partition gets a new, empty ledger.
func (b *Broker) Crash() { b.inner.Crash() }

// Restart brings the broker back after a Crash. A running one crashes first.
func (b *Broker) Restart() { b.inner.Restart() }

// CreateTopic creates a topic with up to 10,000 partitions, or a plain one with 0.
func (b *Broker) CreateTopic(topic string, partitions int) error {
	return b.inner.CreateTopic(topic, partitions)
}

// GrowTopic adds partitions to a partitioned topic until it has total.
func (b *Broker) GrowTopic(topic string, total int) error { return b.inner.GrowTopic(topic, total) }

// DeleteTopic deletes a topic with its subscriptions, and sends its clients away.
// A stock client then creates it again, unless NoAutoCreate is set.
func (b *Broker) DeleteTopic(topic string) error { return b.inner.DeleteTopic(topic) }

// Unload does what moving a topic to another broker does: its producers and
// consumers are told to reconnect, readers' cursors are forgotten, and a new
// ledger is opened.
func (b *Broker) Unload(topic string) error { return b.inner.Unload(topic) }

// RollLedger closes the topic's ledger and opens a new one. Clients notice nothing.
// An empty ledger stays open.
func (b *Broker) RollLedger(topic string) error { return b.inner.RollLedger(topic) }

// Ledgers lists the ledgers that a plain topic or one partition still has, the open one last.
func (b *Broker) Ledgers(partition string) ([]int64, error) { return b.inner.Ledgers(partition) }

// Trim does what retention does: it removes the closed ledgers, oldest first, up
// to one that a durable subscription or the next compaction still needs. Readers
// are not told. To remove everything, call RollLedger first.
func (b *Broker) Trim(topic string) error { return b.inner.Trim(topic) }

// TrimBefore is Trim for one partition, and stops at the ledger that holds id.
func (b *Broker) TrimBefore(partition string, id pulsar.MessageID) error {
	if id == nil {
		return errors.New("the message ID is nil: give one, or use Trim")
	}
	return b.inner.TrimBefore(partition, id.LedgerID())
}

// ClearBacklog does what an operator's clear-backlog or a TTL does: it moves every
// subscription, also a reader's, past all that is stored. The messages stay.
func (b *Broker) ClearBacklog(topic string) error { return b.inner.ClearBacklog(topic) }

// Expire does what a TTL does: it moves every subscription of a plain topic or one
// partition, also a reader's, past the entry that holds id. The messages stay.
func (b *Broker) Expire(partition string, id pulsar.MessageID) error {
	if id == nil {
		return errors.New("the message ID is nil: give one, or use ClearBacklog")
	}
	return b.inner.Expire(partition, membroker.ID{Ledger: id.LedgerID(), Entry: id.EntryID()})
}

// DeleteIfInactive does what a broker does by default to a plain topic or one partition
// with no subscription and no producer: it deletes it, with its messages. The next
// producer or consumer that may create a topic brings it back empty.
func (b *Broker) DeleteIfInactive(partition string) (deleted bool, err error) {
	return b.inner.DeleteIfInactive(partition)
}

// Compact keeps only the newest message of each key for those who read
// compacted. Messages without a key go, and so do keys whose newest payload is
// empty. Other readers still see everything.
func (b *Broker) Compact(topic string) error { return b.inner.Compact(topic) }

// Terminate ends a topic for good. Producers are refused, and a consumer is told
// when it has acknowledged the last message.
func (b *Broker) Terminate(topic string) error { return b.inner.Terminate(topic) }

// Migrate does what a blue-green migration does: it ends a topic here, and sends its clients to the cluster at url.
func (b *Broker) Migrate(topic, url string) error { return b.inner.Migrate(topic, url) }

// SkipLedger does what a broker with autoSkipNonRecoverableData does to a ledger that the
// bookies have lost: readers of the plain topic or partition pass over it, and are not told.
func (b *Broker) SkipLedger(partition string, ledger int64) error {
	return b.inner.SkipLedger(partition, ledger)
}
