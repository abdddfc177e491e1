package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	directory "github.com/pulsarseek/pulsarseek/internal/topics"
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
	flags.BoolVar(&f.hold, "hold", false, "make the projection's retention hold if it has none")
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
	if f.names, err = fullNames(f.names); err != nil {
		return err
	}
	record, err := run.record(ctx)
	isNew := errors.Is(err, checkpoint.ErrNotFound)
	switch {
	case isNew && len(f.names) > 0:
		record.View = checkpoint.View{Name: cmp.Or(run.name, defaultName), Topics: f.names, Definition: readDefinition}
	case isNew:
		return fmt.Errorf("%w: check the path and --name, or pass --topic to create one", err)
	case err != nil:
		return err
	}
	whole := len(f.names) == 0 && len(f.partitions) == 0
	for _, topic := range f.names {
		if !reads(record, topic) {
			return usagef("the checkpoint is not for %s: its topics are %q", topic, record.Topics)
		}
	}
	if len(f.names) == 0 {
		if f.topics = topicsOf(record); f.pattern != "" && !whole {
			return usagef("the checkpoint is for a pattern, so -p needs --topic")
		}
	}
	c, moved, err := a.resolve(ctx, &f.selection, f.names, target)
	if err != nil {
		return err
	}
	defer c.close()
	ofView := !ofCommand(record.Definition)
	if ofView {
		moved = withoutSnapshots(moved)
	}
	if !whole {
		// Read again, so that the other partitions are not set back by the time that this took.
		switch fresh, err := run.Load(ctx, record.Name); {
		case err == nil:
			record = fresh
		case !isNew || !errors.Is(err, checkpoint.ErrNotFound):
			return fmt.Errorf("the checkpoint was not moved, because reading it again failed: %w", err)
		}
		moved = record.Set.With(moved)
	}
	if !ofView {
		record.Definition, _ = cutJob(record.Definition) // or deduplication would drop what is wanted again
	}
	if f.hold || ofView { // without --hold too: a hold that is left ahead of the checkpoint would hide a gap
		err = rewindView(ctx, c, run.store, record.View, moved, f.hold)
	} else {
		err = run.Rewind(ctx, record.View, moved)
	}
	if err == nil {
		record, err = run.Load(ctx, record.Name)
	}
	if err != nil {
		return err
	}
	return a.printRecord(run.format, record)
}

// reads reports whether a topic or partition is one of the record's.
func reads(record checkpoint.Record, name string) bool {
	if matched, err := directory.Select(nil, record.Pattern); err == nil && matched.Covers(layout.Of(name)) {
		return true
	}
	return slices.ContainsFunc(append(record.Set.Partitions(), record.Topics...), func(known string) bool {
		return known == name || known == placeOf(name).Topic || placeOf(known).Topic == name && !slices.Contains(record.Topics, known)
	})
}

// withoutSnapshots leaves it to a view to find how much of the compacted copy it can trust.
func withoutSnapshots(set position.Set) position.Set {
	parts := slices.Collect(mark.Set(set).All())
	for i := range parts {
		parts[i].Snapshot = mark.ID{}
	}
	return position.Set(mark.NewSet(parts...))
}

func rewindView(ctx context.Context, c *cluster, st *store, view checkpoint.View, to position.Set, hold bool) error {
	if ofCommand(view.Definition) {
		return usagef("--hold is for a projection's checkpoint; read and copy keep no hold")
	}
	p, err := projection.New(c.client, projection.Options{
		Name: view.Name, Topics: view.Topics, Pattern: view.Pattern, Definition: view.Definition, Store: st.listingStore, Hold: hold, NoHold: !hold,
		Reader: reader.Options{ReadCompacted: c.compacted},
		Handle: func(context.Context, reader.Message) error { return errors.ErrUnsupported }, // it is never run
	})
	if err != nil {
		return err
	}
	return p.Rewind(ctx, seek.Resume(to))
}
