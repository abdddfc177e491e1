// Package source is the seam between the reader's logic and whatever talks to
// the broker. The stock client is one implementation and direct is the other.
//
// Waiting out a failure is the caller's job. A call obeys its context, and returns the error of
// the broker or the connection. A Stream that has failed is closed and replaced by its owner.
package source

import (
	"context"
	"log/slog"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// A Provider is a pulsar.Client that brings its own Source.
type Provider interface {
	// ReadSource returns a Source for one reader, without touching the network.
	// An error says which option it cannot honour.
	ReadSource(Config) (Source, error)
}

// Config is what a reader asks of its Source. Zero values mean defaults.
type Config struct {
	Name               string
	SubscriptionPrefix string // never empty
	Properties         map[string]string
	Schema             pulsar.Schema
	Decryption         *pulsar.MessageDecryptionInfo
	ReadCompacted      bool
	Logger             *slog.Logger // never nil
	// FetchSchema, if set, makes the attempts at each schema that GetSchemaValue has to ask the broker for.
	FetchSchema func(partition layout.Name, attempt func(context.Context) error) error
	// SnapshotOnly says that the compacted copy is only to start from. A head is then the original log's.
	SnapshotOnly bool

	// These come from pulsar.ReaderOptions.
	QueueSize        int // prefetch at most this many messages for each partition
	MaxPendingChunks int
	ChunkExpiry      time.Duration
	// CreatesTopics lets a stock client create a topic that is missing, as its own reader does.
	CreatesTopics bool
}

// A Source serves one reader. It is safe for concurrent use. All names are canonical.
type Source interface {
	// Partitions lists a topic's partitions: the name itself if it is plain or
	// already names a partition.
	Partitions(ctx context.Context, topic layout.Name) ([]layout.Name, error)
	// Topics lists the plain topics and the partitions of a namespace
	// ("tenant/namespace"). It may leave out those whose name, without the
	// namespace and the partition suffix, does not match the regular expression.
	Topics(ctx context.Context, namespace, pattern string) ([]layout.Name, error)
	// Partition returns a handle without touching the network.
	Partition(name layout.Name) Partition
	// Close is prompt. It comes once, just before that of the last Partitions.
	Close()
}

// A Partition is safe for concurrent use, and may have several Streams at once.
type Partition interface {
	Sampler
	// Open returns once the broker has accepted a new subscription, or has said that the
	// partition is yet to be made. The context bounds the call, not the Stream.
	Open(ctx context.Context, opts StreamOptions) (Stream, error)
	// Last asks the broker, after the call began, for the last message that a
	// Stream could be sent. It is "none" for an empty partition. Otherwise it has
	// a slot (0 if unbatched) and EndsEntry.
	Last(ctx context.Context) (mark.ID, error)
	// FindTime returns what the broker's search passes over on its way to the
	// first message at or after t: everything up to the returned ID is earlier
	// than t, and everything after it is not, if times never go back. It may be
	// "none", or entry -1. If no message is that late, it is at or after the Last
	// of some moment during the call, and not past any later message.
	// likely, if set, may be told of a result that has yet to be checked.
	FindTime(ctx context.Context, t time.Time, likely func(mark.ID)) (mark.ID, error)
	// Ends is for a log that Last has just found empty. It returns the start of the
	// oldest ledger, and the last entry written, even if that is a marker or trimmed.
	// They are "none" on a path that cannot tell.
	Ends(ctx context.Context) (start, confirmed mark.ID, err error)
	// Terminated reports whether calls of Last have shown that the partition is. It asks nobody.
	Terminated() bool
	// Log returns a new handle that reads the original log, whatever ReadCompacted says.
	// For a question or two, close it first.
	Log() Partition
	// Close frees what the Partition holds besides its Streams, now and after any later call. It is prompt.
	Close()
}

// StreamOptions say where a Stream starts and how much it may hold.
type StreamOptions struct {
	// From is the first entry to deliver, whatever its slot; "none" is the
	// earliest. If that entry does not exist, the next one that does comes first.
	From mark.ID
	// Replaying says that From was set back for the sake of chunked messages.
	Replaying bool
	// Through, if set, is how far the reader has got. What comes up to there is only a repeat.
	Through mark.ID
	// Ahead is how many entries are sure to be wanted. Asking for them at once saves round trips.
	Ahead int
	// Queue, if set, is how many messages a probe may fetch ahead, on a path that has to fix that when it opens.
	Queue int
	// Budget bounds prefetch. Nil marks a short probe, which should fetch little
	// ahead of Read.
	Budget *Budget
}

// A Stream delivers one partition in log order. It never repeats or skips what the broker sent,
// and it ends when the broker or the connection drops its subscription.
//
// A direct Stream may leave a subscription itself, and open another after the last entry that it
// took: when its cursor was moved, an entry found no room, a damaged entry has spoilt the count of
// permits, or it has given way on a topic that limits subscriptions. On a partition that
// the broker has yet to make, it keeps trying to subscribe.
type Stream interface {
	// Read waits for the next Run. One goroutine calls it. Any error ends the
	// Stream, the context's too. It is a bare io.EOF after the last entry of a
	// terminated topic.
	Read(ctx context.Context) (Run, error)
	// Await says that head was once this partition's Last, and that someone waits
	// for the Stream to get there. If no entry at or past head comes, the Stream
	// proves that none will and says so in Run.Passed. The furthest head counts.
	// Await never blocks and may be called from any goroutine. It is called often,
	// so it must cost the broker nothing while entries are flowing.
	Await(head mark.ID)
	// Close does not block, and may be called more than once.
	Close()
}

// A Run is some entries that were at hand together: about 256 KB at most, or one entry.
type Run struct {
	Entries []Entry
	// Passed, if set, is an awaited head up to which nothing more will come after Entries.
	Passed mark.ID
	// Replay and Missed are to Passed what they are to an Entry.
	Replay mark.ID
	Missed bool
	// Interrupted says that the Stream has given way to another subscription since the last Run.
	Interrupted bool
	// Release, if set, is called once, when the reader holds none of the messages any more.
	Release func()
}

// An Entry is one stored entry, or a whole chunked message at its last chunk.
type Entry struct {
	// ID has the true partition index, and the first chunk of a chunked message.
	// Its slot is Whole if the one message has no batch index (it is chunked, or
	// was left encrypted), and otherwise 0, also when unbatched.
	ID mark.ID
	// Messages are by slot, with nil for one that compaction removed. An entry
	// with nothing to deliver, such as an early chunk, has none.
	Messages []pulsar.Message
	// Sealed, if set, is how many messages an entry holds that was left encrypted. It has one of Messages or none.
	Sealed int
	// Published is in Unix milliseconds, or 0 if the entry is too damaged to say.
	Published int64
	// Bytes is about what the messages weigh.
	Bytes int
	// Index is the broker's entry index of the last slot, if Indexed.
	Index   uint64
	Indexed bool
	// Producer names the writer, and Sequence and LastSequence are the lowest and the highest of
	// its sequence IDs in the entry, if Sequenced. All chunks of a message have the same. Those
	// between may be in other entries, as with key-based batching. An entry is not Sequenced if it
	// is replicated or unreadable, or a batch that hides its highest ID.
	Producer               string
	Sequence, LastSequence int64
	Sequenced              bool
	// HoleChecked says that no moved cursor has left out entries between this one and the one before
	// it, or From, if that is of the same ledger. Any that are left out are no messages, or are compacted.
	HoleChecked bool
	// Sparse says that the partition also holds entries that no Stream shows, as
	// it does if this one was written in a transaction.
	Sparse bool
	// Missed says that the Stream saw an entry before this one, had to give it
	// up, and found it gone when it asked again.
	Missed bool
	// Starved says that after this entry the broker may have been waiting for the Stream to ask for more.
	Starved bool
	// Replay, if set, is at or before the first chunk of each chunked message
	// that is still unfinished after this entry.
	Replay mark.ID
	// Err, if set, says why the entry cannot be read. It has no Messages then.
	Err error
}

// Count is the number of messages.
func (e *Entry) Count() (n int) {
	for _, m := range e.Messages {
		if m != nil {
			n++
		}
	}
	return n
}

// FirstIndex is the broker's entry index of the first slot. An unreadable entry hides its size.
func (e *Entry) FirstIndex() (index uint64, known bool) {
	return e.Index + 1 - uint64(max(len(e.Messages), e.Sealed, 1)), e.Indexed && e.Err == nil
}
