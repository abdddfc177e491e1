package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/pulsarseek/pulsarseek/projection"
)

const compactedUsage = "the checkpoint's owner reads the compacted topic, if the checkpoint is too old to say"

type lagRow struct {
	place
	Saved    id       `json:"saved"`
	Head     id       `json:"head"`
	CaughtUp bool     `json:"caughtUp"`
	Lag      distance `json:"lag"`
	// Gap is "lost", "unknown" or "none".
	Gap string `json:"gap"`
}

func lagRowOf(b projection.Backlog) lagRow {
	row := lagRow{place: placeOf(b.Partition), Saved: id{b.Saved}, Head: id{b.Head}, CaughtUp: b.CaughtUp, Lag: distanceOf(b)}
	switch {
	case b.Gap == nil:
		row.Gap = "none"
	case b.Gap.Lost:
		row.Gap = "lost"
	default:
		row.Gap = "unknown"
	}
	return row
}

func (r lagRow) cells() []string {
	lag := r.Lag.String()
	if r.CaughtUp {
		lag = "caught up"
	}
	return r.with(orEarliest(r.Saved), r.Head.String(), r.Gap, lag)
}

func (a *app) lagCommand() *cobra.Command {
	var compacted bool
	command := &cobra.Command{
		Use:   "lag CHECKPOINT",
		Short: "Show how far a checkpoint is behind the head",
		Long: `Show how far a checkpoint is behind the head: the age of the oldest message that
it has not passed and, where that is known, how many there are. The exit code is 4
if messages after it are or may be lost. To fail on lag, use wait.`,
		Example: `  pulsarseek checkpoint lag orders.json
  pulsarseek checkpoint lag postgres://app@db/shop --name totals --format json`,
	}
	command.Flags().BoolVar(&compacted, "compacted", false, compactedUsage)
	return a.onCheckpoint(command, func(ctx context.Context, run checkpointRun) error {
		record, err := run.record(ctx)
		if err != nil {
			return err
		}
		c, err := a.connect(ctx, compacted)
		if err != nil {
			return err
		}
		defer c.close()
		found, err := c.inspect(ctx, record, projection.InspectOptions{Count: true})
		if err != nil {
			return err
		}
		rows := make([]lagRow, len(found.Partitions))
		for i, backlog := range found.Partitions {
			rows[i] = lagRowOf(backlog)
		}
		return errors.Join(printRows(a, run.format, []string{"SAVED", "HEAD", "GAP", "LAG"}, rows), firstGap(found.Partitions))
	})
}

func firstGap(backlogs []projection.Backlog) error {
	for _, backlog := range backlogs {
		if backlog.Gap != nil {
			return backlog.Gap
		}
	}
	return nil
}
