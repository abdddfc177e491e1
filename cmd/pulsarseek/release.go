package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/seek"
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
			if view.Topics, err = c.topicsNow(ctx, view); err == nil && len(view.Topics) > 0 {
				err = projection.ReleaseHold(ctx, c.client, view.Name, view.Topics)
			}
			if err != nil {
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

// topicsNow are a view's own, and those that match its pattern.
func (c *cluster) topicsNow(ctx context.Context, view checkpoint.View) (names []string, err error) {
	if names = view.Topics; view.Pattern == "" {
		return names, nil
	}
	matched, err := c.resolve(ctx, topics{pattern: view.Pattern}, seek.Earliest())
	for _, partition := range matched.Partitions() {
		names = append(names, placeOf(partition).Topic)
	}
	slices.Sort(names)
	return slices.Compact(names), err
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
