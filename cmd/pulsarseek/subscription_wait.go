package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
	"github.com/pulsarseek/pulsarseek/subscription"
)

// leastWait is enough to find out what holds a subscription back.
const leastWait = time.Second

// A gate is one run of subscription wait.
type gate struct {
	*subscriptionRun
	id, until string
	timeout   time.Duration
	skipLost  bool
	deadline  time.Time
}

type gateRow struct {
	place
	Acknowledged id   `json:"acknowledged"`
	Wanted       id   `json:"wanted"`
	Reached      bool `json:"reached"`
}

func (r gateRow) cells() []string {
	return r.with(orEarliest(r.Acknowledged), r.Wanted.String(), strconv.FormatBool(r.Reached))
}

func (a *app) subscriptionWaitCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "wait TOPIC... --name NAME",
		Short: "Wait until a subscription has acknowledged all up to the head, or a target",
		Long: `Wait until a subscription has acknowledged all that the topics hold now, or all
before a target. The exit code is 0 once it has, and 3 if it is still lagging at
--timeout; the error then says what holds it back.

It is 4 if the subscription has passed messages that consumers did not process:
the broker expired them, or a forced seek's replay may have been dropped or
evicted. That lasts until the next seek, or until --skip-lost accepts it.

` + targetHelp,
		Example: `  pulsarseek subscription wait orders --name billing --timeout 5m && ./deploy
  pulsarseek subscription wait orders --name billing --id 12:345:2:7
  pulsarseek subscription wait orders --name billing --until -10m --timeout 0`,
	}
	g, flags := &gate{subscriptionRun: a.newSubscriptionRun(command, subscriptionNameUsage)}, command.Flags()
	flags.DurationVar(&g.timeout, "timeout", 0, "give up after `DURATION`; 0 takes one look (default: never)")
	flags.StringVar(&g.until, "until", "latest", "wait for the messages before `TARGET`")
	flags.StringVar(&g.id, "id", "", "wait for the messages of one partition through this `ID`")
	flags.BoolVar(&g.skipLost, "skip-lost", false, "warn of messages that were passed and not processed, and go on; later waits do not report them")
	g.format.addFlag(command)
	command.MarkFlagsMutuallyExclusive("id", "until")
	suggest(command, "until", targetWords...)
	command.RunE = a.action(func(ctx context.Context, args []string) error {
		target, err := g.target()
		if err != nil {
			return err
		}
		if g.deadline = time.Now().Add(g.timeout); g.given("timeout") {
			var cancel func()
			ctx, cancel = context.WithDeadline(ctx, g.deadline.Add(leastWait+lookPatience)) // for a last look
			defer cancel()
		}
		return g.on(ctx, args, func(s *subscription.Subscription) error { return g.wait(ctx, s, target) })
	})
	return command
}

func (g *gate) target() (seek.Target, error) {
	if g.timeout < 0 {
		return seek.Target{}, usagef("--timeout cannot be negative")
	}
	if g.given("id") {
		id, err := parseID("--id", g.id, `for a time, use --until, as in --until "today 14:00"`)
		return seek.After(id), err
	}
	now := time.Now()
	target, err := parseTarget("--until", g.until, now)
	if at, isTime := target.Time(); isTime && at.After(now) {
		err = usagef("--until, %s, is in the future: give a time that has passed, or leave it out for all up to now", at.Local().Format(time.DateTime))
	}
	return target, err
}

func (g *gate) wait(ctx context.Context, s *subscription.Subscription, target seek.Target) error {
	acknowledged, err := s.Position(ctx)
	if err != nil {
		return err
	}
	want, err := g.resolve(ctx, target, acknowledged.Partitions())
	if err != nil {
		return err
	}
	sought := withEmptied(want, acknowledged)
	var behind error
	if !acknowledged.Covers(want) {
		bounded := ctx
		if g.given("timeout") {
			var cancel func()
			bounded, cancel = context.WithTimeout(ctx, max(time.Until(g.deadline), leastWait))
			defer cancel()
		}
		if behind = g.waitFor(bounded, s, sought); behind != nil && !errors.Is(behind, context.DeadlineExceeded) {
			return behind
		}
		last, cancel := context.WithTimeout(ctx, lookPatience)
		defer cancel()
		if acknowledged, err = s.Position(last); err != nil {
			return errors.Join(behind, err)
		}
		if behind == nil || !acknowledged.Covers(want) {
			return g.show(want, acknowledged, behind)
		}
	}
	// The cursor is there, but only a wait can tell whether consumers have brought it there.
	if err := g.waitFor(ctx, s, sought); err != nil {
		return err
	}
	return g.show(want, acknowledged, nil)
}

// withEmptied gives a partition whose log is empty the cursor's own place to wait for, as its
// messages may have been expired, or may be left in the compacted copy.
func withEmptied(want, acknowledged position.Set) position.Set {
	var emptied []string
	for partition, wanted := range want.All() {
		if wanted.IsZero() && acknowledged.Head(partition).IsZero() {
			emptied = append(emptied, partition)
		}
	}
	return want.Merge(acknowledged.Only(emptied...))
}

func (g *gate) waitFor(ctx context.Context, s *subscription.Subscription, want position.Set) error {
	for {
		err := s.WaitFor(ctx, want)
		switch {
		case !errors.Is(err, subscription.ErrUnprocessed):
			return err
		case !g.skipLost:
			return unprocessedError{err}
		}
		g.console.warnf("warning: %v", err)
		if err := s.SkipLost(ctx); err != nil {
			return err
		}
	}
}

// An unprocessedError has the exit code of lost messages.
type unprocessedError struct{ error }

func (e unprocessedError) Unwrap() []error { return []error{e.error, new(reader.LostError)} }

// show prints the outcome, and returns the error of a wait that has timed out, if behind is one.
func (g *gate) show(want, acknowledged position.Set, behind error) error {
	var rows []gateRow
	for partition, wanted := range want.All() {
		at, _ := acknowledged.Get(partition)
		reached := behind == nil || acknowledged.Covers(want.Only(partition))
		rows = append(rows, gateRow{placeOf(partition), id{at}, id{wanted}, reached})
	}
	if err := printRows(g.app, g.format, []string{"ACKNOWLEDGED", "WANTED", "REACHED"}, rows); err != nil || behind == nil {
		return err
	}
	return fmt.Errorf("%w after %v%s", errLagging, g.timeout, strings.TrimPrefix(behind.Error(), context.DeadlineExceeded.Error()))
}

// resolve lets --id choose among the partitions of one topic.
func (g *gate) resolve(ctx context.Context, target seek.Target, partitions []string) (position.Set, error) {
	of := g.of
	id, _ := target.Position()
	index := int(id.PartitionIndex())
	isPartitionedTopic := len(of.names) == 1 && len(partitions) > 1
	if g.given("id") && isPartitionedTopic && index >= 0 {
		if index >= len(partitions) {
			return position.Set{}, usagef("the ID %s is from partition %d, and %s has only %d: check the ID and the topic", id, index, of.names[0], len(partitions))
		}
		of = topics{names: []string{partitions[index]}}
	}
	if err := g.cluster.checkIndexes(ctx, of, target); err != nil {
		return position.Set{}, err
	}
	want, err := g.cluster.resolve(ctx, of, target)
	if _, isTime := target.Time(); isTime && err == nil {
		want, err = g.cluster.throughAllBefore(ctx, of, want, target)
	}
	return want, g.cluster.explainID(ctx, err, of, target)
}
