package source

import (
	"context"
	"errors"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// These are refusals of OpenCursor that its caller acts on.
var (
	// ErrCursorBusy means that another consumer has the subscription to itself.
	ErrCursorBusy = errors.New("another consumer is attached")
	// ErrCursorDurable refuses a cursor that is not durable the name of one that is.
	ErrCursorDurable = errors.New("a durable subscription has that name")
)

// A CursorProvider is a pulsar.Client that can attach to subscriptions by name.
type CursorProvider interface {
	// OpenCursor makes one attempt. It creates the subscription if that is missing, and never
	// the topic. The context bounds the call, not the Cursor.
	OpenCursor(ctx context.Context, opts CursorOptions) (Cursor, error)
}

// CursorOptions describe one consumer of a subscription on one partition.
type CursorOptions struct {
	// Partition is canonical.
	Partition    layout.Name
	Subscription string
	Consumer     string
	// Durable makes the subscription outlast its consumers, and keep what it has not acknowledged.
	Durable bool
	// Failover lets several consumers attach, of which one is active. Otherwise only one may.
	Failover bool
	// A new subscription starts at the oldest entry, or with Latest after the newest.
	// From, if set, is the first entry of one that is not durable.
	Latest bool
	From   mark.ID
	// CreatePartition allows a partition to be made that its topic has, and that nothing was written to yet.
	CreatePartition bool

	// The callbacks may be nil. They run on the goroutine that serves the whole connection,
	// so they must not block, and may run before OpenCursor has returned.
	//
	// OnActive hears whether a Failover consumer is the active one.
	OnActive func(active bool)
	// OnEntry hears of each entry that the broker sends, which it does only after Permit.
	OnEntry func(id mark.ID)
	// OnLost hears that the broker or the connection has dropped the consumer.
	OnLost func(cause error)
}

// A Cursor is a consumer on one connection. It never reconnects, and is safe for concurrent use.
type Cursor interface {
	// Position asks where the subscription stands.
	Position(ctx context.Context) (CursorPosition, error)
	// Backlog asks how many entries are not acknowledged, whether they are messages or markers.
	Backlog(ctx context.Context) (int64, error)
	// Acknowledge covers all entries up to and including that of through, and waits for the receipt.
	Acknowledge(ctx context.Context, through mark.ID) error
	// Permit lets the broker send so many more messages. The markers and aborted messages
	// that it comes across on the way, it acknowledges itself.
	Permit(messages int)
	// Seek makes an entry the first that is not acknowledged: "none" is the oldest, and one that is not
	// stored stands for the next that is. The broker drops every consumer first, this one too.
	Seek(ctx context.Context, to mark.ID) error
	// Unsubscribe deletes the subscription, which must have no other consumer.
	Unsubscribe(ctx context.Context) error
	// Err is why the Cursor has ended, or nil.
	Err() error
	// Close does not block, and may be called more than once.
	Close()
}

// A CursorPosition is a subscription and its partition at one moment.
type CursorPosition struct {
	// MarkDelete is the entry through which all is acknowledged. It may be entry -1, and need not be stored.
	MarkDelete mark.ID
	// Last is as Partition.Last gives it, for the original log.
	Last mark.ID
}
