package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection"
)

const (
	// inspectEvery is how often a wait asks the broker about a checkpoint that does not move.
	inspectEvery = time.Second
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

	target   position.Position // of --id
	cluster  *cluster          // nil with --id
	deadline time.Time

	record checkpoint.Record // the last one that counted
	want   position.Set
	// hasHead says that want is the head of the record's topics.
	hasHead bool
	// backlogs are from the last inspection: the partitions of which the record alone does not show that they are reached.
	backlogs []projection.Backlog

	looks     int
	noted     string    // the last reason for waiting that was printed
	moved     time.Time // when the record last changed, or was last found not to be stuck
	inspected time.Time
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

func (w *waiter) wait(ctx context.Context) (err error) {
	if err := w.checkFlags(); err != nil {
		return err
	}
	if !w.given("id") {
		w.cluster, err = w.connect(ctx, w.compacted)
		if err != nil {
			return err
		}
		defer w.cluster.close()
	}
	w.deadline = time.Now().Add(w.timeout)
	tracker := checkpoint.NewTracker(chosenView{w.store, w}, checkpoint.View{Name: w.name})
	return tracker.Watch(ctx, func(record checkpoint.Record, err error) (bool, error) { return w.look(ctx, record, err) })
}

func (w *waiter) checkFlags() (err error) {
	switch {
	case w.timeout < 0:
		return usagef("--timeout cannot be negative")
	case w.anyDefinition && w.given("definition"):
		return usagef("give either --definition or --any-definition")
	case w.given("id"):
		w.target, err = parseID("--id", w.id, `for a time, find its ID with locate --at "today 14:00"`)
	case w.given("topic"):
		return usagef("--topic goes with --id")
	}
	return err
}

// chosenView loads the view that --name chooses or, without that flag, the first that is the store's only one.
type chosenView struct {
	*store
	waiter *waiter
}

func (c chosenView) Load(ctx context.Context, _ string) (checkpoint.Record, error) {
	return c.find(ctx, cmp.Or(c.waiter.name, c.waiter.record.Name))
}

// look takes the result of one load, and reports whether the wait is over.
func (w *waiter) look(ctx context.Context, record checkpoint.Record, loadErr error) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, lookPatience)
	defer cancel()
	w.looks++
	timedOut := w.given("timeout") && !time.Now().Before(w.deadline)
	why, err := w.whyUnusable(record, loadErr)
	if why == "" && err == nil {
		why, err = w.adopt(ctx, record)
	}
	switch {
	case err != nil:
		return false, err
	case why != "" && timedOut:
		return false, fmt.Errorf("%w after %v: %s", errLagging, w.timeout, why)
	case why != "" && why != w.noted:
		w.console.notef("waiting: %s", why)
	}
	w.noted = why
	if why != "" {
		return false, nil
	}
	return w.judge(ctx, timedOut)
}

// whyUnusable says why there is no record to go by yet, if there is none. Its error is for what waiting cannot mend.
func (w *waiter) whyUnusable(record checkpoint.Record, err error) (why string, _ error) {
	mayComeBack := w.looks > 1 && !w.isFile && !isLasting(err) // a database that was there before
	switch {
	case errors.Is(err, checkpoint.ErrNotFound) && w.isFile && w.given("name"):
		return err.Error() + "; for a topic's subscription, use 'pulsarseek subscription wait'", nil
	case errors.Is(err, checkpoint.ErrNotFound), err != nil && mayComeBack:
		return err.Error(), nil
	case err != nil:
		return "", err
	case w.given("definition") && record.Definition != w.definition:
		return fmt.Sprintf("the checkpoint has definition %q, not %q", record.Definition, w.definition), nil
	case w.needsDefinition(record):
		return "", usagef("the view has definition %q, and during a deploy that may be the old release's: "+
			"give the one to wait for with --definition, or pass --any-definition", record.Definition)
	}
	return "", nil
}

// adopt goes by record from now on, and fixes what to wait for. It may have a reason to wait for a later record.
func (w *waiter) adopt(ctx context.Context, record checkpoint.Record) (why string, err error) {
	isSameView := w.hasHead && w.record.Check(record.View) == nil // a rebuild may have changed the topics
	if !isSameView || !record.Set.Equal(w.record.Set) {
		w.moved = time.Now()
	}
	w.record = record
	switch {
	case w.given("id"):
		return w.wantID()
	case !isSameView:
		return "", w.wantHead(ctx)
	}
	return "", nil
}

func (w *waiter) wantHead(ctx context.Context) error {
	none := func(string) bool { return false }
	found, err := w.cluster.inspect(ctx, w.record, projection.InspectOptions{Only: none})
	if err != nil {
		return err
	}
	if found.Head.Len() == 0 && w.record.Set.Len() == 0 && ofCommand(w.record.Definition) {
		return errNoMatch(w.record.Pattern)
	}
	w.want, w.hasHead = found.Head, true
	return nil
}

// wantID is for every look, because a record may not list its partitions at first.
func (w *waiter) wantID() (why string, err error) {
	w.want, err = w.setOfID()
	if err != nil {
		return "", err
	}
	partition := w.want.Partitions()[0]
	if !has(w.record.Set, partition) {
		return "the checkpoint does not have " + partition + " yet", nil
	}
	return "", nil
}

// needsDefinition reports whether the record is of a view that comes in releases, and no flag says which counts.
func (w *waiter) needsDefinition(record checkpoint.Record) bool {
	hasReleases := record.Definition != "" && !ofCommand(record.Definition)
	return hasReleases && !w.given("definition") && !w.anyDefinition
}

func has(set position.Set, partition string) bool {
	_, ok := set.Get(partition)
	return ok
}

func isLasting(err error) bool {
	return errors.Is(err, checkpoint.ErrDamaged) || errors.Is(err, checkpoint.ErrNewerFormat) || errors.As(err, &usageError{})
}

// setOfID finds the partition that --id belongs to.
func (w *waiter) setOfID() (position.Set, error) {
	record, topic := w.record, w.topic
	if topic == "" {
		if len(record.Topics) != 1 || record.Pattern != "" {
			return position.Set{}, usagef("the checkpoint has several topics, so say which the ID is from with --topic")
		}
		topic = record.Topics[0]
	}
	want, err := position.SetOf(topic, w.target.MessageID())
	if err != nil {
		return want, usagef("--id: %w", err)
	}
	partition := layout.Of(want.Partitions()[0])
	isPartitioned := has(record.Set, partition.Topic().Partition(1).String())
	namesNoPartition := w.target.PartitionIndex() < 0 && !partition.IsPartition()
	switch {
	case !reads(record, partition) && !reads(record, partition.Partition(0)):
		return want, usagef("the checkpoint is not for %s: its topics are %q", partition, record.Topics)
	case isPartitioned && namesNoPartition:
		return want, usagef("the ID %s has no partition index: add it, or name the partition with --topic", w.id)
	}
	if plain := partition.Topic(); slices.Contains(record.Set.Partitions(), plain.String()) {
		partition = plain
	}
	return want, checkIndex(w.target, partition)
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

// judge reports whether the record has got there. It fails at the timeout, or once the record is stuck before a gap.
func (w *waiter) judge(ctx context.Context, timedOut bool) (bool, error) {
	isStuck := !w.given("timeout") && time.Since(w.moved) > stuckPatience
	isDue := w.inspected.Before(w.moved) || time.Since(w.inspected) >= inspectEvery
	isBehind := w.isPlainlyBehind()
	if !timedOut && !isStuck && (isBehind || !isDue) {
		return false, nil
	}
	// Where the record is plainly behind, the broker only tells loss from lag, so its failure changes nothing.
	if err := w.inspect(ctx); err != nil && !isBehind {
		return false, err
	}
	rows := w.rows()
	behind := slices.DeleteFunc(slices.Clone(rows), func(r waitRow) bool { return r.Reached })
	gap := firstGap(w.backlogs)
	switch {
	case len(behind) == 0:
		return true, w.print(rows)
	case gap != nil && (timedOut || isStuck):
		return false, errors.Join(w.print(rows), gap)
	case timedOut:
		first := behind[0]
		lagging := fmt.Errorf("%w after %v: %d of %d partitions are behind; partition %d of %s is at %s and must reach %s",
			errLagging, w.timeout, len(behind), len(rows), first.Partition, first.Topic, orEarliest(first.Saved), first.Wanted)
		return false, cmp.Or(w.print(rows), lagging)
	case isStuck:
		w.moved = time.Now()
	}
	return false, nil
}

// wantsMessage is false where the head was an empty log, or the partition was not there.
func (w *waiter) wantsMessage(partition string) bool {
	wanted, _ := w.want.Get(partition)
	return !wanted.IsZero() && wanted.Entry() >= 0
}

func (w *waiter) covers(partition string) bool { return w.record.Set.Covers(w.want.Only(partition)) }

// isPlainlyBehind reports whether the record has a partition that has yet to reach a message.
func (w *waiter) isPlainlyBehind() bool {
	return slices.ContainsFunc(w.want.Partitions(), func(partition string) bool {
		return has(w.record.Set, partition) && w.wantsMessage(partition) && !w.covers(partition)
	})
}

// inspect asks the broker about each partition in which the record has not passed a wanted message. Any checkpoint
// covers an empty or a deleted partition, also one that has lost messages. It also refuses another cluster's checkpoint.
func (w *waiter) inspect(ctx context.Context) error {
	w.backlogs, w.inspected = nil, time.Now()
	if w.cluster == nil {
		return nil
	}
	isInDoubt := func(partition string) bool { return !w.wantsMessage(partition) || !w.covers(partition) }
	found, err := w.cluster.inspect(ctx, w.record, projection.InspectOptions{Only: isInDoubt})
	if err != nil {
		return err
	}
	w.backlogs = slices.DeleteFunc(found.Partitions, func(b projection.Backlog) bool {
		isNewer := has(found.Head, b.Partition) && !has(w.want, b.Partition)
		return isNewer
	})
	// A partition that neither the broker nor the checkpoint has any more is not waited for.
	w.want = w.want.Only(found.Head.With(w.record.Set).Partitions()...)
	return nil
}

// rows are the partitions that are waited for, and the deleted ones that have a gap.
func (w *waiter) rows() []waitRow {
	backlogs := map[string]projection.Backlog{}
	shown := w.want.Partitions()
	for _, backlog := range w.backlogs {
		backlogs[backlog.Partition] = backlog
		if backlog.Gap != nil && !has(w.want, backlog.Partition) {
			shown = append(shown, backlog.Partition)
		}
	}
	rows := make([]waitRow, len(shown))
	for i, partition := range shown {
		saved, _ := w.record.Set.Get(partition)
		wanted, _ := w.want.Get(partition)
		backlog := backlogs[partition]
		reached := backlog.CaughtUp || backlog.Gap == nil && w.covers(partition)
		rows[i] = waitRow{placeOf(partition), id{saved}, id{wanted}, reached}
	}
	return rows
}

func (w *waiter) print(rows []waitRow) error {
	return printRows(w.app, w.format, []string{"SAVED", "WANTED", "REACHED"}, rows)
}
