package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/projection"
)

func (a *app) releaseCommand() *cobra.Command {
	var (
		flags  storeFlags
		format reportFormat
		names  []string
	)
	command := &cobra.Command{
		Use:   "release [CHECKPOINT]",
		Short: "Release a projection's retention hold",
		Long: `Remove a stopped projection's retention hold, so that the broker may delete what
it kept. The checkpoint stays. If that is gone already, give --name and --topic.`,
		Example: `  pulsarseek checkpoint release postgres://app@db/shop --name totals
  pulsarseek checkpoint release --name totals --topic orders`,
		RunE: a.action(func(ctx context.Context, args []string) error {
			view, err := heldView(ctx, &flags, names, args)
			if err != nil {
				return err
			}
			c, err := a.connect(ctx, false)
			if err != nil {
				return err
			}
			defer c.close()
			if err := c.checkExist(ctx, view.Topics); err != nil {
				return err
			}
			if err := projection.ReleaseHold(ctx, c.client, view.Name, view.Topics); err != nil {
				return err
			}
			if format.json {
				return printJSON(a, released{view.Name, view.Topics})
			}
			a.console.notef("%q has no retention hold now", view.Name)
			return nil
		}),
	}
	flags.addFlags(command.Flags(), storeUsage)
	command.Flags().StringArrayVar(&names, "topic", nil, "a `TOPIC` of the view, in place of the checkpoint")
	format.addFlag(command)
	return command
}

type released struct {
	Name   string   `json:"name"`
	Topics []string `json:"topics"`
}

func heldView(ctx context.Context, flags *storeFlags, names, args []string) (checkpoint.View, error) {
	if len(names) > 0 {
		if flags.name == "" || flags.location != "" || len(args) > 0 {
			return checkpoint.View{}, usagef("give either a checkpoint, or --name and --topic")
		}
		names, err := fullNames(names)
		return checkpoint.View{Name: flags.name, Topics: names}, err
	}
	st, err := flags.openArgument(args)
	if err != nil {
		return checkpoint.View{}, err
	}
	defer st.close()
	record, err := st.find(ctx, flags.name)
	return record.View, err
}
