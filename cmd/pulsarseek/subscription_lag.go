package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/pulsarseek/pulsarseek/subscription"
)

type backlogRow struct {
	place
	Subscription string                       `json:"subscription"`
	Acknowledged id                           `json:"acknowledged"`
	Head         id                           `json:"head"`
	Backlog      subscription.Count           `json:"backlog"`
	Oldest       *subscription.Unacknowledged `json:"oldest"`
	Consumers    *int                         `json:"consumers"`

	failed bool
}

func (r backlogRow) cells() []string {
	var consumers, oldest, age string
	if r.failed {
		consumers, oldest, age = "unknown", "unknown", "unknown"
	}
	if r.Consumers != nil {
		consumers = strconv.Itoa(*r.Consumers)
	}
	if r.Oldest != nil {
		oldest, age = r.Oldest.Position.String(), "unknown"
		if since, known := r.Oldest.Age(); known {
			age = since.Round(time.Millisecond).String()
		}
	}
	return r.with(r.Subscription, consumers, oldest, age, r.Backlog.String())
}

func (a *app) subscriptionLagCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "lag TOPIC...",
		Short: "Show how many messages each subscription has left, and the oldest",
		Long: `Show, for each partition, the consumers connected, the oldest unacknowledged
message with its age, and the backlog in messages. That is "at most" where a batch
may be partly acknowledged, and "at least" where it is too long to count without
--exact. On a compacted topic it may be either until --reads says what the
consumers read. To fail on lag, use wait.`,
		Example: `  pulsarseek subscription lag orders refunds
  pulsarseek subscription lag orders --name billing --exact --format json`,
	}
	run := a.newSubscriptionRun(command, subscriptionNameUsage+" (default: every durable one)")
	run.addExactFlag(command)
	run.format.addFlag(command)
	command.RunE = a.action(func(ctx context.Context, args []string) error {
		return run.within(ctx, args, true, func() error { return run.lag(ctx) })
	})
	return command
}

func (r *subscriptionRun) lag(ctx context.Context) (err error) {
	subscribed := map[string][]string{r.name: r.of.names}
	if !r.given("name") {
		if subscribed, err = subscription.List(ctx, r.cluster.admin, r.of.names...); err != nil {
			return err
		}
	}
	var failure error
	var rows []backlogRow
	var counts []subscription.Count
	for _, name := range slices.Sorted(maps.Keys(subscribed)) {
		err := r.with(ctx, name, subscribed[name], func(s *subscription.Subscription) error {
			status, err := s.Status(ctx)
			for _, p := range status.Partitions {
				rows, counts = append(rows, backlogRowOf(name, p)), append(counts, p.Backlog)
			}
			return err
		})
		if r.given("name") || !errors.Is(err, subscription.ErrNotFound) { // else it has been removed since the listing
			failure = cmp.Or(failure, err)
		}
	}
	if len(rows) == 0 || ctx.Err() != nil {
		if failure == nil {
			r.console.notef("the topics have no durable subscription")
		}
		return failure
	}
	defer r.noteBounds(counts...)
	return errors.Join(printRows(r.app, r.format, []string{"SUBSCRIPTION", "CONSUMERS", "OLDEST", "AGE", "BACKLOG"}, rows), failure)
}

func backlogRowOf(name string, p subscription.PartitionStatus) backlogRow {
	row := backlogRow{place: placeOf(p.Partition), Subscription: name, Acknowledged: id{p.Position}, Head: id{p.Head}, Backlog: p.Backlog, Oldest: p.Oldest}
	row.failed = p.Err != nil
	if p.Consumers >= 0 {
		row.Consumers = &p.Consumers
	}
	return row
}
