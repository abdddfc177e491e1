package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

type setFlags struct {
	selection
	to   string
	hold bool
}

func (a *app) setCommand() *cobra.Command {
	var f setFlags
	command := &cobra.Command{
		Use:   "set CHECKPOINT --to TARGET",
		Short: "Move a checkpoint back or forward",
		Long: `Move a checkpoint, so that the next run starts at the target. Stop whatever runs
on it first. The view is left as it is, so it gets those messages again.

` + targetHelp,
		Example: `  pulsarseek checkpoint set orders.json --to earliest
  pulsarseek checkpoint set orders.json -p 2 --to "after 12:345:2:7"
  pulsarseek checkpoint set new.json --topic orders --to "today 09:00"
  pulsarseek checkpoint set postgres://app@db/shop --name totals --to -2h --hold`,
	}
	flags := command.Flags()
	flags.StringVar(&f.to, "to", "", "the `TARGET` at which the next run starts")
	f.addPartitionFlag(command, "move only the partitions with these `INDEXES`")
	flags.StringArrayVar(&f.names, "topic", nil, "move only this `TOPIC`; with no checkpoint yet, create one for read")
	flags.BoolVar(&f.hold, "hold", false, "make the projection's retention hold, or fail; a view that holds gets one anyway")
	flags.BoolVar(&f.compacted, "compacted", false, compactedUsage)
	_ = command.MarkFlagRequired("to")
	suggest(command, "to", targetWords...)
	return a.onCheckpoint(command, func(ctx context.Context, run checkpointRun) error { return a.set(ctx, run, &f) })
}

func (a *app) set(ctx context.Context, run checkpointRun, f *setFlags) error {
	target, err := parseTarget("--to", f.to, time.Now())
	if err != nil {
		return err
	}
	f.names, err = fullNames(f.names)
	if err != nil {
		return err
	}
	record, isNew, err := f.recordToSet(ctx, run)
	if err != nil {
		return err
	}
	isWhole := len(f.names) == 0 && len(f.partitions) == 0
	if err := f.selectIn(record); err != nil {
		return err
	}
	c, moved, err := a.resolve(ctx, &f.selection, f.names, target)
	if err != nil {
		return err
	}
	defer c.close()
	st := settingStore{Store: run.listingStore, found: record.View}
	if !isWhole {
		// Read again, so that the hold of the other partitions is not set back by the time that this took.
		fresh, err := run.Load(ctx, record.Name)
		isStillNew := isNew && errors.Is(err, checkpoint.ErrNotFound)
		switch {
		case err == nil:
			record = fresh
			st.found, st.only = fresh.View, moved.Partitions()
		case !isStillNew:
			return fmt.Errorf("the checkpoint was not moved, because reading it again failed: %w", err)
		}
		moved = record.Set.With(moved)
	}
	if err := c.rewind(ctx, st, record, moved, f.hold); err != nil {
		return err
	}
	record, err = run.Load(ctx, record.Name)
	if err != nil {
		return err
	}
	return a.printRecord(run.format, record)
}

// recordToSet is the stored record or, if there is none, a new one for read.
func (f *setFlags) recordToSet(ctx context.Context, run checkpointRun) (record checkpoint.Record, isNew bool, err error) {
	record, err = run.record(ctx)
	if !errors.Is(err, checkpoint.ErrNotFound) {
		return record, false, err
	}
	if len(f.names) == 0 {
		return record, false, fmt.Errorf("%w: check the path and --name, or pass --topic to create one", err)
	}
	record.View = checkpoint.View{
		Name: cmp.Or(run.name, defaultName), Topics: f.names, Definition: readDefinition,
		Reading: &checkpoint.Reading{Compacted: f.compacted},
	}
	return record, true, nil
}

// selectIn checks the flags against the record, and takes from it what they leave open.
func (f *setFlags) selectIn(record checkpoint.Record) error {
	for _, topic := range f.names {
		if !reads(record, layout.Of(topic)) {
			return usagef("the checkpoint is not for %s: its topics are %q", topic, record.Topics)
		}
	}
	if len(f.names) == 0 {
		f.topics = topicsOf(record)
	}
	f.compacted = f.compacted || readingOf(record).Compacted
	f.forView = !ofCommand(record.Definition)
	switch {
	case f.pattern != "" && len(f.partitions) > 0:
		return usagef("the checkpoint is for a pattern, so -p needs --topic")
	case f.hold && !f.forView:
		return usagef("--hold is for a projection's checkpoint; read and copy keep no hold")
	}
	return nil
}

// rewind replaces the record's checkpoint. A view's hold moves with it, as one that is left ahead would hide a gap.
func (c *cluster) rewind(ctx context.Context, st checkpoint.Store, record checkpoint.Record, to position.Set, mustHold bool) error {
	if ofCommand(record.Definition) {
		record.Definition, _ = cutJob(record.Definition) // or deduplication would drop what is wanted again
		return st.Rewind(ctx, record.View, to)
	}
	p, err := projection.New(c.client, projection.Options{
		Name: record.Name, Topics: record.Topics, Pattern: record.Pattern, Definition: record.Definition,
		Store:  st,
		Hold:   mustHold,
		NoHold: !mustHold && !readingOf(record).Holds,
		Reader: reader.Options{ReadCompacted: c.compacted},
		Handle: func(context.Context, reader.Message) error { return errors.ErrUnsupported }, // it is never run
	})
	if err != nil {
		return err
	}
	return p.Rewind(ctx, seek.Resume(to))
}

// A settingStore keeps a Rewind to what set was asked to change.
type settingStore struct {
	checkpoint.Store
	// found is the view as it was loaded.
	found checkpoint.View
	// only are the partitions to move, or nil to replace the whole checkpoint.
	only []string
}

func (s settingStore) Rewind(ctx context.Context, view checkpoint.View, to position.Set) error {
	view.Reading = s.found.Reading // the view itself says how it reads, and the flags of set may not tell all
	if s.only == nil {
		return s.Store.Rewind(ctx, view, to)
	}
	// An owner may save the other partitions until this fences it.
	_, err := s.Update(ctx, view.Name, func(record *checkpoint.Record) error {
		if err := record.Check(s.found); err != nil {
			return err
		}
		record.View = view
		record.Set = record.Set.With(to.Only(s.only...))
		record.Tokens = nil
		return nil
	})
	return err
}
