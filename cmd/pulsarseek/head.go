package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/render"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

type headRow struct {
	place
	First     id          `json:"first"`
	FirstTime render.Time `json:"firstTime"`
	Last      id          `json:"last"`
	LastTime  render.Time `json:"lastTime"`
}

func (r headRow) cells() []string {
	return r.with(r.First.String(), r.FirstTime.String(), r.Last.String(), r.LastTime.String())
}

func (a *app) headCommand() *cobra.Command {
	var (
		selected selection
		format   reportFormat
	)
	command := &cobra.Command{
		Use:   "head TOPIC...",
		Short: "Show each partition's first and last position and time",
		Example: `  pulsarseek head orders
  pulsarseek head --pattern 'orders-.*' --format json`,
		RunE: a.action(func(ctx context.Context, args []string) error {
			c, places, err := a.resolve(ctx, &selected, args, seek.Latest())
			if err != nil {
				return err
			}
			defer c.close()
			rows, err := forEach(ctx, places.Partitions(), c.ends)
			if err != nil {
				return err
			}
			return printRows(a, format, []string{"FIRST", "FIRST TIME", "LAST", "LAST TIME"}, rows)
		}),
	}
	selected.addFlags(command)
	format.addFlag(command)
	return command
}

func (c *cluster) ends(ctx context.Context, partition string) (r headRow, err error) {
	r.place = placeOf(partition)
	if r.First, r.FirstTime, err = c.messageAt(ctx, partition, seek.Earliest()); err == nil {
		r.Last, r.LastTime, err = c.messageAt(ctx, partition, seek.Last(1))
	}
	return r, err
}

// messageAt finds the first message after a target. One that cannot be read has a position and no time.
func (c *cluster) messageAt(ctx context.Context, partition string, target seek.Target) (id, render.Time, error) {
	m, ok, err := c.first(ctx, reader.Options{Topics: []string{partition}, From: target})
	if unreadable := new(reader.UnreadableError); errors.As(err, &unreadable) {
		return id{unreadable.Position}, render.Time{}, nil
	}
	if !ok {
		return id{}, render.Time{}, err
	}
	return id{m.Position()}, render.TimeOf(m.PublishTime()), nil
}

// resolve connects, and resolves target in the selected partitions. The caller closes the cluster.
func (a *app) resolve(ctx context.Context, s *selection, args []string, target seek.Target) (*cluster, position.Set, error) {
	if err := s.check(args, a.console); err != nil {
		return nil, position.Set{}, err
	}
	c, err := a.connect(ctx, s.compacted)
	if err != nil {
		return nil, position.Set{}, err
	}
	c.forView = s.forView
	var places position.Set
	of, err := s.narrow(ctx, c)
	if err == nil {
		err = c.checkIndexes(ctx, of, target)
	}
	if err == nil {
		places, err = c.resolve(ctx, of, target)
	}
	if err == nil && places.Len() == 0 {
		err = errNoMatch(of.pattern)
	}
	if err != nil {
		defer c.close()
		return nil, position.Set{}, c.explainID(ctx, err, of, target)
	}
	return c, places, nil
}
