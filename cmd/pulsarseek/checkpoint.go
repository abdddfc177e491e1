package main

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/render"
)

func (a *app) checkpointCommand() *cobra.Command {
	command := group(&cobra.Command{
		Use:   "checkpoint",
		Short: "Inspect or rewind a checkpoint",
		Long: `Inspect or rewind the checkpoint of a read or of a projection. A CHECKPOINT is a
file's path or a PostgreSQL URL.`,
		Example: `  pulsarseek checkpoint show orders.json
  pulsarseek checkpoint lag postgres://app@db/shop --name totals
  pulsarseek checkpoint set orders.json --to "2h ago"`,
	})
	command.AddCommand(a.showCommand(), a.setCommand(), a.lagCommand(), a.releaseCommand())
	return command
}

// onCheckpoint makes command one that works on a checkpoint, with its flags.
func (a *app) onCheckpoint(command *cobra.Command, work func(context.Context, checkpointRun) error) *cobra.Command {
	var (
		flags  storeFlags
		format reportFormat
	)
	flags.addFlags(command.Flags(), storeUsage)
	format.addFlag(command)
	command.RunE = a.action(func(ctx context.Context, args []string) error {
		st, err := flags.openArgument(args)
		if err != nil {
			return err
		}
		defer st.close()
		return work(ctx, checkpointRun{st, flags.name, format})
	})
	return command
}

// A checkpointRun is what the flags of onCheckpoint came to.
type checkpointRun struct {
	*store
	name   string // or empty
	format reportFormat
}

func (r checkpointRun) record(ctx context.Context) (checkpoint.Record, error) {
	return r.find(ctx, r.name)
}

func (a *app) showCommand() *cobra.Command {
	return a.onCheckpoint(&cobra.Command{
		Use:   "show CHECKPOINT",
		Short: "Show what a checkpoint holds; needs no broker",
		Example: `  pulsarseek checkpoint show orders.json
  pulsarseek checkpoint show postgres://app@db/shop --name totals --format json`,
	}, func(ctx context.Context, run checkpointRun) error {
		record, err := run.record(ctx)
		if err != nil {
			return err
		}
		return a.printRecord(run.format, record)
	})
}

type savedRow struct {
	place
	saved id
}

func (r savedRow) cells() []string { return r.with(orEarliest(r.saved)) }

func orEarliest(saved id) string {
	if saved.IsZero() {
		return "earliest"
	}
	return saved.String()
}

func (a *app) printRecord(format reportFormat, record checkpoint.Record) error {
	if format.json {
		record.Tokens = nil // they are of use only to their owners
		return printJSON(a, record)
	}
	facts := [][]string{{"name:", record.Name}, {"topics:", strings.Join(record.Topics, ", ")}}
	if record.Pattern != "" {
		facts = append(facts, []string{"pattern:", record.Pattern})
	}
	if reading := record.Reading; reading != nil {
		facts = append(facts, []string{"compacted:", strconv.FormatBool(reading.Compacted)}, []string{"holds:", strconv.FormatBool(reading.Holds)})
	}
	facts = append(facts, []string{"definition:", record.Definition},
		[]string{"saved:", render.TimeOf(record.Time).String() + " by " + record.Writer + ", pulsarseek " + record.Library}, nil)
	if err := a.printTable(facts); err != nil {
		return err
	}
	var rows []savedRow
	for partition, saved := range record.Set.All() {
		rows = append(rows, savedRow{placeOf(partition), id{saved}})
	}
	return printRows(a, format, []string{"SAVED"}, rows)
}
