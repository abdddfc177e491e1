package reader

import (
	"log/slog"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin"

	"github.com/pulsarseek/pulsarseek/seek"
)

// Options say what to read and how. Only Topics or Pattern is required.
type Options struct {
	// Topics are persistent topics, or single partitions, by short or full name.
	Topics []string
	// Pattern adds every topic of one namespace whose whole name matches a
	// regular expression: "orders-.*" or "persistent://shop/live/orders-.*".
	// It is no error if none matches yet, and the broker's system topics never do.
	// New topics and partitions are read from their beginning, unless Until is fixed.
	// HasNext and Head find them at once, and a waiting Next within PollInterval.
	Pattern string

	// From is where to start. Zero means the earliest.
	From seek.Target
	// Until is where to stop. It is resolved once, in Open. Zero means never.
	// A time to come ends the read once it has passed. A range that ends before it
	// starts is empty, and so is one until seek.Time of a zero time.Time.
	Until seek.Target
	// UntilHead ends a read until a time at the head as of Open too, so that a time to come is not waited for.
	UntilHead bool
	// ClockSkew is for disorder in publish times that no sample can show, as from a
	// producer that seldom writes and whose clock is off. The reader measures the rest by
	// itself. With it, the reader looks that much further on both sides of a range by time,
	// and a time in Until has passed only that much later.
	ClockSkew time.Duration
	// TimeOrder merges partitions by publish time. Otherwise they take turns.
	// An idle partition does not hold that up, but an unreachable one does. One entry
	// of each is held even beyond PrefetchBytes. At the live tail, a message that is
	// stored late comes late.
	TimeOrder bool
	// ReadCompacted reads only the newest message of each key, as far as the
	// topic has been compacted. Compaction forgets deletions, so where it removes
	// one that was written after reading began, that is a *LostError. With Admin,
	// that covers all that had yet to be compacted then. A projection misses no
	// deletion: it only starts from the compacted copy.
	ReadCompacted bool

	// TrackDone makes the watermark wait for Done, and enables WaitFor.
	TrackDone bool
	// PrefetchBytes bounds what the whole reader holds ahead of Next. Zero means
	// 64 MiB. On a stock client it is approximate.
	PrefetchBytes int64
	// PollInterval is how often the reader looks for new partitions and new heads
	// when no call needs them sooner. Zero means 5 seconds.
	PollInterval time.Duration

	// OnGap is told of each gap, whether or not it stops the reader, when it is found, which is
	// before any later message of its partition is delivered. Calls come one at a
	// time, from Open, Seek or the reader's own goroutines, and must not block.
	// That rules out HasNext and Head, which may wait for this very call.
	OnGap func(Gap)
	// StrictGaps asks for proof that nothing is missing. Without it, a gap is a *LostError
	// wherever messages could have been missed. With it, so is one where nothing hints at
	// that, such as a start time before a topic that shows no sign of trimming.
	StrictGaps bool
	// Admin, if set, settles more gaps, exposes a topic that was deleted and
	// created again, and counts lag across ledgers. The consume permission is enough.
	Admin pulsaradmin.Client

	// Name, Properties, SubscriptionRolePrefix, Schema and Decryption mean what
	// they do in pulsar.ReaderOptions. The default Name begins with "pulsarseek-".
	Name                   string
	Properties             map[string]string
	SubscriptionRolePrefix string
	Schema                 pulsar.Schema
	Decryption             *pulsar.MessageDecryptionInfo

	// Logger hears of reconnects, gaps and new partitions. Nil is silent.
	Logger *slog.Logger
	// Hooks feed metrics.
	Hooks Hooks
	// View is for a reader that keeps a checkpoint, or builds state.
	View View
}

// Hooks are called as things happen, from any goroutine, and must return
// quickly. One that is nil costs nothing. Levels, such as lag, are in Status.
type Hooks struct {
	// Delivered is called for each message that Next returns, with its payload's size.
	Delivered func(partition string, bytes int)
	// Reconnecting is called when a partition loses its connection.
	Reconnecting func(partition string, cause error)
	// DiscoveryFailed is called for each failed look for new partitions.
	DiscoveryFailed func(err error)
	// Seeked is called as each Seek returns.
	Seeked func(err error)
	// Gap is called with Options.OnGap.
	Gap func(Gap)
}
