package reader

import (
	"context"

	"github.com/pulsarseek/pulsarseek/position"
)

// View has the options of a reader that keeps a checkpoint, or builds state from what it reads.
// Package projection sets them for itself. Partitions go by their full names.
type View struct {
	// Stateful says that what is read is kept, and that a Set to resume from was saved for these very
	// topics. Under ReadCompacted the compacted copy is then only a snapshot to start from, because it
	// forgets deletions. The original log is read after it.
	Stateful bool
	// WholeLog keeps that snapshot to what the log no longer has.
	WholeLog bool
	// OnSnapshot is told where a partition's snapshot ends, before any of its messages is delivered.
	OnSnapshot func(partition string, end position.Position)
	// Disposable says that the state can be built again. The deletion of a topic that
	// has given messages is then a *LostError, even if the reader was keeping up.
	Disposable bool
	// LeftOut are partitions that a Set to resume from lacks on purpose. They begin with
	// what is there, where any other would be due from its first message.
	LeftOut []string

	// Hold asks the broker for the mark-delete position of a durable subscription that keeps a
	// partition's log from the checkpoint on. That is zero where there is none. It can
	// show that a gap held no message. It is called from any goroutine, also during Open.
	Hold func(ctx context.Context, partition string) (position.Position, error)
	// FetchSchema makes the attempts at each schema that GetSchemaValue has to ask the broker for.
	FetchSchema func(partition string, attempt func(context.Context) error) error

	// Admit chooses which partitions to read, before the reader begins them. Nil takes all.
	// It is called in Open and Seek, which its error fails, and with each listing that has
	// something on offer. A Seek does not offer again what is being read, and ignores Saved.
	//
	// Admit and OnEnd are called one at a time, and may block while the other partitions read on.
	// After an error, which shows in Status.Err, the call is made again. They must not call
	// HasNext, Head, WaitFor or Seek, which wait for them. Close ends ctx, and does not wait.
	Admit func(ctx context.Context, offer Offer) (Admission, error)
	// OnEnd is told of deleted partitions, once their messages are processed and their gaps skipped.
	// Until it has returned nil for one, that stays in each Set. It is called with the next listing:
	// within PollInterval, and before Head returns, HasNext is false or Next gives io.EOF.
	// A partition that is back before the first call reads on, and does not end, unless Admit took
	// it as gone. One that a Seek leaves behind does not end either.
	OnEnd func(ctx context.Context, ends []End) error
}

// An Offer has the partitions that a reader could begin.
type Offer struct {
	// Listed exist, and are not being read.
	Listed []string
	// Gone no longer exist. The Set to resume from has them, or they were declined
	// before. To admit one is to be told of its gap, and then of its End.
	Gone []string
}

// An Admission is the answer to an Offer.
type Admission struct {
	// Partitions are those to begin. The others are offered again with each listing, until Until is fixed.
	Partitions []string
	// Saved says where to resume them. One that it lacks starts at From in Open, and
	// later at its beginning. If that one is gone it is forgotten, with no gap and no End.
	Saved position.Set
}

// An End is the end of a partition that no longer exists.
type End struct {
	Partition string
	// Reached has this partition alone: how far it was processed, past any gap that was skipped.
	Reached position.Set
	// MayReturn says that a name in Topics now stands for nothing. A checkpoint should keep such a
	// partition, as only that lets the next reader open. It should drop any other: one that
	// Pattern matched, or one of a topic that was created again with fewer partitions.
	MayReturn bool
}
