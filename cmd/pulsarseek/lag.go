package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/hidden"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

const compactedUsage = "the checkpoint's owner reads the compacted topic"

type lagRow struct {
	place
	Saved    id       `json:"saved"`
	Head     id       `json:"head"`
	CaughtUp bool     `json:"caughtUp"`
	Lag      distance `json:"lag"`
	// Gap is "lost", "unknown" or "none".
	Gap string `json:"gap"`

	lost error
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
		head, err := c.resolve(ctx, topicsOf(record), seek.Latest())
		if err != nil {
			return err
		}
		rows, err := c.lags(ctx, record, head, true)
		if err != nil {
			return err
		}
		return errors.Join(printRows(a, run.format, []string{"SAVED", "HEAD", "GAP", "LAG"}, rows), firstLoss(rows))
	})
}

// lags looks, in each partition of head, at what a resume would get first. With
// measure it reads on, to fill in Lag.
func (c *cluster) lags(ctx context.Context, record checkpoint.Record, head position.Set, measure bool) ([]lagRow, error) {
	return forEach(ctx, head.Partitions(), func(ctx context.Context, partition string) (lagRow, error) {
		saved, _ := mark.Set(record.Set).Get(layout.Of(partition))
		saved.Partition = layout.Of(partition)
		row := lagRow{place: placeOf(partition), Saved: id{position.Position(saved.Through)}, Gap: "none"}
		opts := reader.Options{
			Topics: []string{partition}, PrefetchBytes: probeBytes,
			From: seek.Resume(position.Set(mark.NewSet(saved))), Until: seek.Latest(),
		}
		if !ofCommand(record.Definition) {
			view := hidden.In(&opts)
			view.Stateful = true
			view.Hold = func(ctx context.Context, _ layout.Name) (mark.ID, error) { return c.holdOf(ctx, record.Name, saved) }
		}
		r, err := c.open(ctx, opts)
		if err != nil {
			return row, err
		}
		defer r.Close()
		behind, err := r.HasNext(ctx)
		status := r.Status().Partitions[0]
		var gap *reader.LostError
		switch {
		case errors.As(err, &gap) && gap.Lost:
			row.Gap, row.lost = "lost", err
		case gap != nil:
			row.Gap, row.lost = "unknown", err
		case err != nil && !errors.As(err, new(*reader.UnreadableError)):
			return row, err
		}
		row.Head, row.CaughtUp = id{status.Head}, !behind && err == nil
		if measure {
			row.Lag = measureDistance(ctx, r, status.Lag)
		}
		return row, nil
	})
}

func firstLoss(rows []lagRow) error {
	for _, row := range rows {
		if row.lost != nil {
			return row.lost
		}
	}
	return nil
}
