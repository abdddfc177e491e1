package projection

import (
	"context"
	"errors"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection/internal/hold"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// Inspect reads no more of a partition than this.
const (
	inspectMessages = 10_000
	inspectBytes    = 1 << 20
)

// InspectOptions say how to inspect a record. None is required.
type InspectOptions struct {
	// Reader is as in Options. ReadCompacted is needed only for a record that does not say.
	Reader reader.Options
	// Plain says that the record is a plain reader's, which keeps no state and no hold.
	Plain bool
	// Only, if set, picks the partitions to look at, by full name.
	Only func(partition string) bool
	// Count reads on, to count a partition's messages: up to 10,000, or 1 MiB.
	Count bool
}

// An Inspection says how a stored checkpoint stands to what the broker has.
type Inspection struct {
	// Head has the last message of every partition that exists.
	Head position.Set
	// Partitions are those that exist and those of the checkpoint, by topic and then by index.
	Partitions []Backlog
}

// A Backlog is what a resume from the checkpoint would meet in one partition.
type Backlog struct {
	// Partition is the full name.
	Partition string
	// Saved is zero at the earliest, and Head if there is no message.
	Saved, Head position.Position
	// CaughtUp says that it would meet nothing: no message and no gap.
	CaughtUp bool
	// Gap is the error at which it would stop at once, or nil.
	Gap *reader.LostError
	// Lag is how far the checkpoint is behind Head.
	Lag reader.Lag
	// Messages is the number that it would get, if Counted.
	Messages int64
	Counted  bool
}

// Inspect tells what a view would meet if it resumed from record now, and judges gaps and deleted
// topics as that view would. It changes neither the checkpoint nor the hold, so the view may be running.
// A record that does not fit the topics, such as another cluster's, is reader.ErrBadTarget.
func Inspect(ctx context.Context, client pulsar.Client, record checkpoint.Record, opts InspectOptions) (Inspection, error) {
	in, err := newInspector(client, record, opts)
	if err != nil {
		return Inspection{}, err
	}
	head, deletions, err := in.survey(ctx)
	if err != nil {
		return Inspection{}, err
	}
	var backlogs []Backlog
	for _, partition := range record.Set.With(head).Partitions() {
		if opts.Only == nil || opts.Only(partition) {
			saved, _ := record.Set.Get(partition)
			backlogs = append(backlogs, Backlog{Partition: partition, Saved: saved})
		}
	}
	err = topics.Each(ctx, backlogs, func(ctx context.Context, i int, b Backlog) error {
		if _, exists := head.Get(b.Partition); exists {
			return in.measure(ctx, &backlogs[i])
		}
		gap := deletions[b.Partition]
		backlogs[i].Gap = gap
		backlogs[i].CaughtUp = gap == nil
		backlogs[i].Counted = gap == nil
		return nil
	})
	if err != nil {
		return Inspection{}, err
	}
	return Inspection{Head: head, Partitions: backlogs}, nil
}

// An inspector opens readers as a record's view would.
type inspector struct {
	InspectOptions
	// view is never run.
	view  *Projection
	saved position.Set
}

func newInspector(client pulsar.Client, record checkpoint.Record, opts InspectOptions) (*inspector, error) {
	viewOpts := Options{
		Name: record.Name, Topics: record.Topics, Pattern: record.Pattern, Reader: opts.Reader,
		Store:  checkpoint.NewMemory(),
		Handle: func(context.Context, reader.Message) error { return errors.ErrUnsupported },
	}
	if reading := record.Reading; reading != nil {
		viewOpts.Reader.ReadCompacted = opts.Reader.ReadCompacted || reading.Compacted
		viewOpts.NoHold = !reading.Holds
	}
	view, err := New(client, viewOpts)
	return &inspector{InspectOptions: opts, view: view, saved: record.Set}, err
}

func (in *inspector) readerOptions(from position.Set, until seek.Target) reader.Options {
	opts := in.view.readerOptions(seek.Resume(from), until)
	opts.TrackDone = false
	opts.PrefetchBytes = inspectBytes
	if in.Plain {
		opts.View = reader.View{}
	}
	return opts
}

// survey resumes the whole checkpoint over an empty range. That gives the heads of the partitions
// that exist, and the gaps of those that are deleted.
func (in *inspector) survey(ctx context.Context) (head position.Set, deletions map[string]*reader.LostError, err error) {
	r, err := reader.Open(ctx, in.view.client, in.readerOptions(in.saved, seek.Earliest()))
	if err != nil {
		return position.Set{}, nil, err
	}
	defer r.Close()
	deletions = map[string]*reader.LostError{}
	for {
		_, err := r.HasNext(ctx)
		if err == nil {
			break
		}
		var gap *reader.LostError
		if !errors.As(err, &gap) {
			return position.Set{}, nil, err
		}
		if gap.Deleted { // any other is for measure, which asks the hold
			deletions[gap.Partition] = gap
		}
		if err := r.Skip(err); err != nil {
			return position.Set{}, nil, err
		}
	}
	head, err = r.Head(ctx)
	return head, deletions, err
}

// measure fills in b from a reader of its partition alone, so that a gap in another does not stop it.
func (in *inspector) measure(ctx context.Context, b *Backlog) error {
	r, err := in.openOne(ctx, layout.Of(b.Partition))
	if err != nil {
		return err
	}
	defer r.Close()
	behind, err := r.HasNext(ctx)
	isGap := errors.As(err, &b.Gap)
	isUnreadable := errors.As(err, new(*reader.UnreadableError))
	if err != nil && !isGap && !isUnreadable {
		return err
	}
	b.CaughtUp = !behind && err == nil
	for _, status := range r.Status().Partitions { // none if it has only just been deleted
		b.Head, b.Lag = status.Head, status.Lag
	}
	if in.Count {
		b.Messages, b.Counted = count(ctx, r)
	}
	return nil
}

func (in *inspector) openOne(ctx context.Context, name layout.Name) (*reader.Reader, error) {
	saved, _ := mark.Set(in.saved).Get(name)
	saved.Partition = name
	var from position.Set
	if in.saved.Len() > 0 { // a partition that a checkpoint lacks is then new, and all its messages are due
		from = position.Set(mark.NewSet(saved))
	}
	opts := in.readerOptions(from, seek.Latest())
	opts.Topics, opts.Pattern = []string{name.String()}, ""
	if !in.Plain && !in.view.opts.NoHold {
		opts.View.Hold = func(ctx context.Context, _ string) (position.Position, error) {
			at, err := hold.Look(ctx, in.view.holdConfig(), name, saved.Through)
			return position.Position(at), err
		}
	}
	return reader.Open(ctx, in.view.client, opts)
}

// count uses up a bounded reader. Its Lag has the number only if prefetch happens to have come so far.
func count(ctx context.Context, r *reader.Reader) (messages int64, whole bool) {
	bytes := 0
	for m, err := range r.All(ctx) {
		if err != nil {
			return 0, false
		}
		messages++
		bytes += len(m.Payload())
		if messages > inspectMessages || bytes > inspectBytes {
			return 0, false
		}
	}
	return messages, true
}
