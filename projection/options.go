package projection

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// Options describe a view. Name, Topics or Pattern, Store and one handler are required.
type Options struct {
	// Name identifies the view in its store and on the broker.
	Name string
	// Topics are persistent topics, or single partitions, by short or full name.
	Topics []string
	// Pattern adds every matching topic, now and later, as in reader.Options. A
	// newcomer is read from its beginning, and one that is deleted leaves the checkpoint.
	Pattern string
	// AllowTopicChanges lets Topics and Pattern differ from the checkpoint's. An
	// added topic starts at From; a removed one leaves the checkpoint and is no
	// longer held. Without it, a difference is checkpoint.ErrMismatch. Stop the
	// processes that run the old topics first.
	AllowTopicChanges bool
	// Definition is your own version of how the view is built. If the checkpoint
	// has another, Run returns checkpoint.ErrMismatch: call Rebuild.
	Definition string
	// Store keeps the checkpoint, which must not outlive the view.
	Store checkpoint.Store
	// From is where a view with no checkpoint starts. Zero means the earliest.
	From seek.Target
	// Until, if set, makes Run return once all before it is processed and saved.
	// Such a run follows no head, so it is never caught up. It cannot be Shared.
	// Where publish times are out of order, a time leaves out some messages and takes later
	// ones. The next run handles those that were left out, and so handles them out of log order.
	Until seek.Target

	// Handle applies one message. When it returns nil the change must be durable,
	// or become so at the next Flush. Its context outlasts Run's by StopTimeout.
	// In every kind of handler, m.GetSchemaValue outlasts an outage: it waits, or the message comes again.
	Handle func(ctx context.Context, m reader.Message) error
	// HandleBatch is Handle for all that is waiting, up to MaxBatch. It must not
	// keep or change the slice. A batch that fails for good is tried again one
	// message at a time, to find the message at fault.
	HandleBatch func(ctx context.Context, batch []reader.Message) error
	// HandleTx is HandleBatch, exactly once: what it writes through tx commits
	// together with the checkpoint. It must not end tx. Store must be a
	// *sqlstore.Store, and the order is ByPartition.
	//
	// When the database fails, or a commit's outcome is unknown, the projection claims the
	// checkpoint again and goes on from what the database says. If the same batch keeps
	// failing to commit, Retry applies, with three attempts at least, and then the run stops.
	HandleTx func(ctx context.Context, tx *sql.Tx, batch []reader.Message) error
	// HandleIn is HandleTx for another driver than database/sql: see package pgxstore.
	// It names its store, so Store may be left unset.
	HandleIn *checkpoint.TxHandler
	// Flush makes durable what the handler has buffered. It runs before each save,
	// while no handler does. An error fails that save, which is tried again, so
	// Flush must keep what it could not write.
	Flush func(ctx context.Context) error
	// Filter, if set, passes to the handler only the messages for which it is
	// true. The rest count as processed. Calls come one at a time.
	Filter func(m reader.Message) bool
	// Coalesce hands over only the newest of the messages that wait with the same
	// key and partition. The older ones are finished when it is. Messages with no
	// key all get through. It cannot be Unordered. To skip a key's newest message
	// drops the ones that it replaced.
	Coalesce bool

	// Workers is how many handler calls may run at once. Zero means 1.
	Workers int
	// Order says which messages must not overtake each other.
	Order Order
	// MaxBatch is the most messages in a batch. Zero means 1,000.
	MaxBatch int
	// MaxUnfinished and MaxUnfinishedBytes bound how far reading runs ahead of the
	// oldest unfinished message. Zero means 10,000 messages and 64 MiB of payload.
	// The bytes may be exceeded by one message. So one stuck message stops all
	// reading in the end, and Status names it.
	MaxUnfinished      int
	MaxUnfinishedBytes int64

	// Retry says whether to call a handler again after an error or a panic. Nil
	// means Attempts(5). It is not asked about a Permanent error.
	Retry RetryPolicy
	// SkipFailed, SkipLost and SkipUnreadable are asked before their error stops
	// the run. True goes on without the message, the gap or the entry. Workers may
	// call SkipFailed at the same time, and after a crash any may be asked again.
	SkipFailed     func(*HandlerError) bool
	SkipLost       func(*reader.LostError) bool
	SkipUnreadable func(*reader.UnreadableError) bool

	// SaveInterval and SaveEvery save the checkpoint after so much time, or so many
	// messages, whichever comes first. Zero means 1 second and 100,000. A Shared
	// view saves at least ten times in MaxLag, and once a second. It is also saved at each
	// change to caught up, and on stop. A failed save is retried while handling goes on.
	SaveInterval time.Duration
	SaveEvery    int
	// StopTimeout bounds each step of a stop: finishing the work that has begun,
	// the last save, and leaving the broker. Zero means 5 seconds.
	StopTimeout time.Duration

	// MaxLag is how long a caught-up view may take to learn a head and process it.
	// Beyond that it has fallen behind, until it does so in half the time. Zero
	// means 10 seconds.
	MaxLag time.Duration
	// OnCaughtUp and OnFellBehind are called in turn, from one goroutine, at each
	// change. The checkpoint covers head by then. They should return quickly.
	OnCaughtUp   func(head position.Set)
	OnFellBehind func()

	// A view holds: it keeps a durable subscription at its checkpoint, so that the
	// broker retains what the view still needs, also while the view is down. The hold
	// stays until ReleaseHold, and what it keeps counts toward backlog quotas.
	//
	// A view whose Store is in memory does not hold. Where the broker refuses the
	// subscription, the view goes on without, and Status.HoldErr says why.
	//
	// Hold makes that refusal an error, and holds also with a Store in memory.
	// NoHold makes no hold, and does not release one that is there.
	Hold, NoHold bool
	// Shared shares the partitions among all processes that run this Name on this
	// Store. Each of them can wait for, and report on, the whole view.
	Shared bool

	// Reader is passed on to the reader. Leave its Topics, Pattern, From and Until
	// unset. Its Logger also hears of the projection's failures and restarts.
	// With ReadCompacted the view starts from the compacted copy, and goes on in the
	// original log, which alone shows every deletion. The hold keeps that log.
	Reader reader.Options
	// Hooks feed metrics.
	Hooks Hooks
}

// An Order says how messages are shared among workers.
type Order int

const (
	// ByKey keeps the order of each key within a partition, and that of a
	// partition's messages with no key. Keys move among partitions when a topic
	// grows, and Pulsar orders nothing across them: Reader.TimeOrder goes by publish time.
	ByKey Order = iota
	// ByPartition keeps the order of each partition.
	ByPartition
	// Unordered gives a message to whichever worker is free.
	Unordered
)

// Hooks are called as things happen, from any goroutine, and must return
// quickly. One that is nil costs nothing. Levels, such as lag, are in Status.
type Hooks struct {
	// Handled is called with a number of messages that the handler has applied.
	Handled func(messages int)
	// Failed is called for each handler call that returns an error or panics.
	Failed func(err error)
	// Skipped is called for each failed message, gap or entry that is skipped.
	Skipped func(err error)
	// Saved is called after each attempt to save, with nil if it succeeded.
	Saved func(err error)
}

// A RetryPolicy is told how many attempts have failed, and the last error. It
// says whether to try again, and after how long. Workers may call it at once.
type RetryPolicy func(attempts int, err error) (wait time.Duration, again bool)

// Attempts is the policy that calls a handler at most n times, with waits that
// double from 100 milliseconds to 5 seconds.
func Attempts(n int) RetryPolicy {
	return func(attempts int, _ error) (time.Duration, bool) { return retry.Work().After(attempts), attempts < n }
}

func (o Options) view() checkpoint.View {
	return checkpoint.View{Name: o.Name, Topics: o.Topics, Pattern: o.Pattern, Definition: o.Definition}
}

// recorded is view with what tools need to know of it. It is for Options that have their defaults.
func (o Options) recorded() checkpoint.View {
	view := o.view()
	view.Reading = &checkpoint.Reading{Compacted: o.Reader.ReadCompacted, Holds: o.holds()}
	return view
}

func (o Options) validate() error {
	handlers := 0
	for _, set := range []bool{o.Handle != nil, o.HandleBatch != nil, o.HandleTx != nil, o.HandleIn != nil} {
		if set {
			handlers++
		}
	}
	_, transacts := o.Store.(sqlStore)
	r := o.Reader
	switch {
	case len(r.Topics) > 0 || r.Pattern != "" || !r.From.IsZero() || !r.Until.IsZero():
		return errors.New("set Topics, Pattern, From and Until in the projection's Options, not in Options.Reader")
	case r.View.Admit != nil || r.View.Hold != nil || r.View.FetchSchema != nil:
		return errors.New("the projection sets Admit, Hold and FetchSchema in Options.Reader.View: leave them unset")
	case o.Name == "":
		return errors.New("Options.Name is empty: name the view")
	case len(o.Topics) == 0 && o.Pattern == "":
		return errors.New("Options.Topics is empty: name a topic, or set Pattern")
	case o.HandleIn != nil && (o.HandleIn.Store == nil || o.HandleIn.Begin == nil):
		return errors.New("HandleIn lacks its Store or Begin: make it with a store's Handler method")
	case o.HandleIn != nil && o.Store != nil && o.Store != o.HandleIn.Store:
		return errors.New("HandleIn commits in another store than Options.Store: leave Store unset")
	case o.Store == nil && o.HandleIn == nil:
		return errors.New("Options.Store is nil: use checkpoint.NewMemory for a view in memory, checkpoint.NewFile for one on disk, or sqlstore")
	case handlers != 1:
		return errors.New("set exactly one of Handle, HandleBatch and HandleTx, or else HandleIn")
	case o.Order < ByKey || o.Order > Unordered:
		return fmt.Errorf("%d is no Order: use ByKey, ByPartition or Unordered", o.Order)
	case o.HandleTx != nil && !transacts:
		return errors.New("HandleTx needs a Store that has transactions: use sqlstore")
	case (o.HandleTx != nil || o.HandleIn != nil) && (o.Flush != nil || o.Order == Unordered):
		return errors.New("HandleTx commits each batch in partition order: leave Flush and Order unset")
	case o.Coalesce && o.Order == Unordered:
		return errors.New("coalescing needs a key's messages on one worker: use ByKey or ByPartition")
	case o.Hold && o.NoHold:
		return errors.New("both Hold and NoHold are set: leave one of them unset")
	case o.Shared && !o.Until.IsZero():
		return errors.New("a Shared view cannot have an Until: run it in one process")
	}
	for name, value := range map[string]int64{
		"Workers": int64(o.Workers), "MaxBatch": int64(o.MaxBatch), "SaveEvery": int64(o.SaveEvery),
		"MaxUnfinished": int64(o.MaxUnfinished), "MaxUnfinishedBytes": o.MaxUnfinishedBytes,
		"SaveInterval": int64(o.SaveInterval), "StopTimeout": int64(o.StopTimeout), "MaxLag": int64(o.MaxLag),
	} {
		if value < 0 {
			return fmt.Errorf("the option %s is negative: use zero for the default", name)
		}
	}
	return o.view().Check(o.view()) // checks the names
}

func (o Options) withDefaults() Options {
	o.Workers = cmp.Or(o.Workers, 1)
	o.MaxBatch = cmp.Or(o.MaxBatch, 1000)
	o.MaxUnfinished = cmp.Or(o.MaxUnfinished, 10_000)
	o.MaxUnfinishedBytes = cmp.Or(o.MaxUnfinishedBytes, 64<<20)
	o.SaveInterval = cmp.Or(o.SaveInterval, time.Second)
	o.SaveEvery = cmp.Or(o.SaveEvery, 100_000)
	o.StopTimeout = cmp.Or(o.StopTimeout, 5*time.Second)
	o.MaxLag = cmp.Or(o.MaxLag, 10*time.Second)
	if o.Retry == nil {
		o.Retry = Attempts(5)
	}
	if o.Handle != nil {
		o.MaxBatch = 1
	}
	if o.HandleTx != nil {
		o.HandleIn = sqlHandler(o.Store.(sqlStore), o.HandleTx)
	}
	if o.HandleIn != nil {
		o.Store = o.HandleIn.Store
		// A checkpoint is one position a partition, so batches must commit in that order.
		o.Order = ByPartition
	}
	if o.Shared {
		// The checkpoint is how the other processes learn of our progress.
		o.SaveInterval = min(o.SaveInterval, o.headInterval())
	}
	return o
}

// headInterval is how often a caught-up view takes a new head.
func (o Options) headInterval() time.Duration {
	return min(max(o.MaxLag/10, 10*time.Millisecond), time.Second)
}
