package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/render"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

type locateRow struct {
	place
	ID          id          `json:"id"`
	PublishTime render.Time `json:"publishTime"`
}

func (r locateRow) cells() []string { return r.with(r.ID.String(), r.PublishTime.String()) }

func (a *app) locateCommand() *cobra.Command {
	var (
		selected selection
		format   reportFormat
		at       string
	)
	command := &cobra.Command{
		Use:   "locate TOPIC... --at TARGET",
		Short: "Turn a time into positions",
		Long: `Show each partition's first message at or after a time, or any other target.
A partition with no such message shows "-".

` + targetHelp,
		Example: `  pulsarseek locate orders --at "today 14:00"
  pulsarseek locate orders --at -2h --format json`,
		RunE: a.action(func(ctx context.Context, args []string) error {
			target, err := parseTarget("--at", at, time.Now())
			if err != nil {
				return err
			}
			c, places, err := a.resolve(ctx, &selected, args, target)
			if err != nil {
				return err
			}
			defer c.close()
			rows, err := forEach(ctx, places.Partitions(), func(ctx context.Context, partition string) (r locateRow, err error) {
				r.place = placeOf(partition)
				r.ID, r.PublishTime, err = c.messageAt(ctx, partition, seek.Resume(places))
				return r, err
			})
			if lost := new(reader.LostError); errors.As(err, &lost) {
				a.console.warnf("the message at the target may be gone; pulsarseek head shows the oldest that is stored")
			}
			if err != nil {
				return err
			}
			return printRows(a, format, []string{"ID", "TIME"}, rows)
		}),
	}
	command.Flags().StringVar(&at, "at", "", "the time or other `TARGET` to find")
	_ = command.MarkFlagRequired("at")
	suggest(command, "at", targetWords...)
	selected.addFlags(command)
	format.addFlag(command)
	return command
}
