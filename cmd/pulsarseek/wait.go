package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/seek"
)

const (
	waitPollEvery = 200 * time.Millisecond
	// lookPatience bounds one look at the store or the broker, which may begin as --timeout ends.
	lookPatience = 30 * time.Second
	// stuckPatience is how long a checkpoint may stand before lost messages, in a wait with no --timeout.
	// Its owner may have fetched them in time, or be about to skip them.
	stuckPatience = 30 * time.Second
)

// A waiter is one run of the wait command.
type waiter struct {
	*app
	checkpointRun
	id, topic, definition string
	timeout               time.Duration
	compacted             bool
	anyDefinition         bool
	given                 func(flag string) bool

	record checkpoint.Record // the last one that was seen
	want   position.Set      // empty until then
	moved  time.Time         // when the record last changed
	// emptied are the partitions that have no message to wait for, and have lost some after the checkpoint.
	emptied []lagRow
}

func (a *app) waitCommand() *cobra.Command {
	w := &waiter{app: a}
	command := &cobra.Command{
		Use:   "wait CHECKPOINT",
		Short: "Wait until a checkpoint has reached the head, or an ID",
		Long: `Wait until a checkpoint has reached the head as of now, or a message ID. The
checkpoint need not exist yet. The exit code is 0 once it is there, 3 if it is
still lagging at --timeout, and 4 if it is stuck before lost messages then, or
for 30 seconds if there is no timeout.

A view that has a definition needs --definition: during a deploy the old release
is caught up too, and nothing else tells the two apart.`,
		Example: `  pulsarseek wait --checkpoint orders.json --timeout 5m
  pulsarseek wait postgres://app@db/shop --name totals --definition 7 && ./switch-traffic
  pulsarseek wait orders.json --id 12:345:2:7`,
	}
	flags := command.Flags()
	w.given = flags.Changed
	flags.DurationVar(&w.timeout, "timeout", 0, "give up after `DURATION`; 0 looks once (default: never)")
	flags.StringVar(&w.id, "id", "", "wait for this message `ID`, not for the head; needs no broker")
	flags.StringVar(&w.topic, "topic", "", "the ID's `TOPIC`, if the checkpoint has several")
	flags.StringVar(&w.definition, "definition", "", "count only a checkpoint of this definition `VERSION`")
	flags.BoolVar(&w.anyDefinition, "any-definition", false, "count a checkpoint of any definition, where no deploy depends on the answer")
	flags.BoolVar(&w.compacted, "compacted", false, compactedUsage)
	return a.onCheckpoint(command, func(ctx context.Context, run checkpointRun) error {
		w.checkpointRun = run
		return w.wait(ctx)
	})
}

func (w *waiter) wait(ctx context.Context) error {
	var (
		target position.Position
		c      *cluster
		err    error
	)
	switch {
	case w.timeout < 0:
		return usagef("--timeout cannot be negative")
	case w.anyDefinition && w.given("definition"):
		return usagef("give either --definition or --any-definition")
	case w.given("id"):
		if target, err = parseID("--id", w.id, `for a time, find its ID with locate --at "today 14:00"`); err != nil {
			return err
		}
	case w.given("topic"):
		return usagef("--topic goes with --id")
	default:
		if c, err = w.connect(ctx, w.compacted); err != nil {
			return err
		}
		defer c.close()
	}
	deadline := time.Now().Add(w.timeout)
	for noted, first := "", true; ; first = false {
		why, err := w.look(ctx, c, target, first)
		if err != nil {
			return err
		}
		reached := false
		if why == "" {
			if reached, err = w.reached(ctx, c); err != nil {
				return err
			}
		}
		switch {
		case reached:
			return w.succeed(ctx, c)
		case w.given("timeout") && !time.Now().Before(deadline):
			return w.giveUp(ctx, c, why)
		case !w.given("timeout") && why == "" && time.Since(w.moved) > stuckPatience:
			if lost := w.lossInTheWay(ctx, c); lost != nil {
				return errors.Join(w.print(), lost)
			}
			w.moved = time.Now()
		case why != noted && why != "":
			w.console.notef("waiting: %s", why)
		}
		noted = why
		select {
		case <-time.After(waitPollEvery):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// look loads the record, and fixes what to wait for the first time that it can.
// It returns why there is no record to go by, if there is none.
func (w *waiter) look(ctx context.Context, c *cluster, target position.Position, first bool) (why string, err error) {
	ctx, cancel := context.WithTimeout(ctx, lookPatience)
	defer cancel()
	record, err := w.find(ctx, w.name)
	switch {
	case errors.Is(err, checkpoint.ErrNotFound) && w.isFile && w.given("name"):
		return err.Error() + "; for a topic's subscription, use 'pulsarseek subscription wait'", nil
	case errors.Is(err, checkpoint.ErrNotFound):
		return err.Error(), nil
	case err != nil && !first && !w.isFile && !unusable(err): // the database may come back
		return err.Error(), nil
	case err != nil:
		return "", err
	case w.given("definition") && record.Definition != w.definition:
		return fmt.Sprintf("the checkpoint has definition %q, not %q", record.Definition, w.definition), nil
	case w.needsDefinition(record):
		return "", usagef("the view has definition %q, and during a deploy that may be the old release's: "+
			"give the one to wait for with --definition, or pass --any-definition", record.Definition)
	}
	switch {
	case c == nil: // at every look, because a record may not list its partitions at first
		if w.want, err = w.setOf(record, target); err == nil {
			if _, listed := record.Set.Get(w.want.Partitions()[0]); !listed {
				why = "the checkpoint does not have " + w.want.Partitions()[0] + " yet"
			}
		}
	case w.want.Len() == 0 || w.record.Check(record.View) != nil: // a rebuild may have changed the topics
		if w.want, err = c.resolve(ctx, topicsOf(record), seek.Latest()); err == nil && w.want.Len() == 0 && ofCommand(record.Definition) {
			err = errNoMatch(record.Pattern)
		}
	case record.Pattern != "" && slices.ContainsFunc(w.want.Partitions(), lacks(record.Set)): // it is new to the view, or has been deleted
		var now position.Set
		if now, err = c.resolve(ctx, topicsOf(record), seek.Earliest()); err == nil {
			w.want = position.Set(mark.Set(w.want).Filter(func(part mark.Progress) bool { return !lacks(now)(part.Partition.String()) }))
		}
	}
	if w.moved.IsZero() || !record.Set.Equal(w.record.Set) {
		w.moved = time.Now()
	}
	w.record, w.name = record, record.Name
	return why, err
}

// needsDefinition reports whether the record is of a view that comes in releases, and no flag says which counts.
func (w *waiter) needsDefinition(record checkpoint.Record) bool {
	hasReleases := record.Definition != "" && !ofCommand(record.Definition)
	return hasReleases && !w.given("definition") && !w.anyDefinition
}

func lacks(set position.Set) func(partition string) bool {
	return func(partition string) bool {
		_, ok := set.Get(partition)
		return !ok
	}
}

func unusable(err error) bool {
	return errors.Is(err, checkpoint.ErrDamaged) || errors.Is(err, checkpoint.ErrNewerFormat) || errors.As(err, &usageError{})
}

// setOf finds the partition that an ID belongs to.
func (w *waiter) setOf(record checkpoint.Record, target position.Position) (position.Set, error) {
	topic := w.topic
	if topic == "" {
		if len(record.Topics) != 1 || record.Pattern != "" {
			return position.Set{}, usagef("the checkpoint has several topics, so say which the ID is from with --topic")
		}
		topic = record.Topics[0]
	}
	want, err := position.SetOf(topic, target.MessageID())
	if err != nil {
		return want, usagef("--id: %w", err)
	}
	partition := want.Partitions()[0]
	_, numbered := record.Set.Get(layout.Of(partition).Topic().Partition(1).String())
	switch {
	case !reads(record, partition) && !reads(record, placeOf(partition).Topic):
		return want, usagef("the checkpoint is not for %s: its topics are %q", partition, record.Topics)
	case numbered && mark.ID(target).Partition() < 0 && placeOf(topic).Topic == topic:
		return want, usagef("the ID %s has no partition index: add it, or name the partition with --topic", w.id)
	}
	if plain := placeOf(partition).Topic; slices.Contains(record.Set.Partitions(), plain) {
		partition = plain
	}
	return want, checkIndex(target, layout.Of(partition))
}

type waitRow struct {
	place
	Saved   id   `json:"saved"`
	Wanted  id   `json:"wanted"`
	Reached bool `json:"reached"`
}

func (r waitRow) cells() []string {
	return r.with(orEarliest(r.Saved), r.Wanted.String(), strconv.FormatBool(r.Reached))
}

// reached asks the broker about each partition that has no head, as any checkpoint covers that.
func (w *waiter) reached(ctx context.Context, c *cluster) (bool, error) {
	covered := w.record.Set.Covers(w.want)
	if c == nil || !covered {
		return covered, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookPatience)
	defer cancel()
	headless := mark.Set(w.want).Filter(func(part mark.Progress) bool { return part.Through.IsZero() })
	rows, err := c.lags(ctx, w.record, position.Set(headless), false)
	w.emptied = slices.DeleteFunc(rows, func(row lagRow) bool { return row.lost == nil })
	return err == nil && len(w.emptied) == 0, err
}

// lossInTheWay only tells loss from lag, so its own failure changes nothing.
func (w *waiter) lossInTheWay(ctx context.Context, c *cluster) error {
	if c == nil {
		return nil
	}
	if w.record.Set.Covers(w.want) {
		return firstLoss(w.emptied)
	}
	ctx, cancel := context.WithTimeout(ctx, lookPatience)
	defer cancel()
	lags, _ := c.lags(ctx, w.record, w.want, false)
	return firstLoss(lags)
}

func (w *waiter) rows() (rows []waitRow) {
	for wanted := range mark.Set(w.want).All() {
		saved, _ := mark.Set(w.record.Set).Get(wanted.Partition)
		where := placeOf(wanted.Partition.String())
		lost := slices.ContainsFunc(w.emptied, func(row lagRow) bool { return row.place == where })
		rows = append(rows, waitRow{where, id{position.Position(saved.Through)}, id{position.Position(wanted.Through)}, saved.Covers(wanted) && !lost})
	}
	return rows
}

func (w *waiter) print() error {
	return printRows(w.app, w.format, []string{"SAVED", "WANTED", "REACHED"}, w.rows())
}

// succeed first makes sure that the checkpoint is not merely from a cluster with higher IDs.
func (w *waiter) succeed(ctx context.Context, c *cluster) error {
	if c != nil {
		if _, err := c.resolve(ctx, topicsOf(w.record), seek.Resume(w.record.Set)); err != nil {
			return err
		}
	}
	return w.print()
}

func (w *waiter) giveUp(ctx context.Context, c *cluster, why string) error {
	if why != "" {
		return fmt.Errorf("%w after %v: %s", errLagging, w.timeout, why)
	}
	if err := w.print(); err != nil {
		return err
	}
	if lost := w.lossInTheWay(ctx, c); lost != nil {
		return lost
	}
	behind := slices.DeleteFunc(w.rows(), func(r waitRow) bool { return r.Reached })
	return fmt.Errorf("%w after %v: %d of %d partitions are behind; partition %d of %s is at %s and must reach %s", errLagging, w.timeout,
		len(behind), w.want.Len(), behind[0].Partition, behind[0].Topic, orEarliest(behind[0].Saved), behind[0].Wanted)
}
