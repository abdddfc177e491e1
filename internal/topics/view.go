package topics

import (
	"context"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// A View is what a projection tells its reader, as a hidden field of reader.Options.
type View struct {
	// Stateful says that what is read is kept. The compacted copy is then only a
	// snapshot to start from, because it forgets deletions.
	Stateful bool
	// Hold, if set, asks the broker for the mark-delete position of the durable subscription that
	// keeps a partition's log from the checkpoint on. That is zero where there is none.
	// It is called without the reader's lock, from any goroutine, also during Open.
	Hold func(ctx context.Context, partition layout.Name) (mark.ID, error)
	// FetchSchema is that of source.Config.
	FetchSchema func(partition layout.Name, attempt func(context.Context) error) error
	// LeftOut, if set, picks the partitions that a resumed Set lacks on purpose.
	// They begin with what is there, where any other would be due from its first message.
	LeftOut func(partition layout.Name) bool
	// WholeLog keeps a starting snapshot to what the log no longer has.
	WholeLog bool
	// OnSnapshot, if set, hears where a partition's starting snapshot ends, before any of its messages is handed out.
	OnSnapshot func(partition layout.Name, end mark.ID)
	// Disposable asks for a *LostError when a topic that has given messages is deleted.
	Disposable bool
	// Optional, if set, picks the named partitions that are free to go, as a pattern's are.
	Optional func(partition layout.Name) bool
	// Departed, if set, hears how far a deleted partition had got, before a Set is without
	// it. It may hear that many times. The reader's lock is held.
	Departed func(mark.Progress)
}
