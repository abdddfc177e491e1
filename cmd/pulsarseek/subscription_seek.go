package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/render"
	"github.com/pulsarseek/pulsarseek/internal/typed"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
	"github.com/pulsarseek/pulsarseek/subscription"
)

// A seeker is one run of subscription seek.
type seeker struct {
	*subscriptionRun
	to          string
	dryRun, yes bool
	// connection are the flags that lead the undo to the same cluster.
	connection *pflag.FlagSet
}

type moveRow struct {
	place
	From       id                 `json:"from"`
	To         id                 `json:"to"`
	Replayed   subscription.Count `json:"replayed"`
	Skipped    subscription.Count `json:"skipped"`
	Early      int64              `json:"early"`
	Forgotten  subscription.Count `json:"forgotten"`
	Prefetched subscription.Count `json:"prefetched"`
	Consumers  int                `json:"consumers"`
	// Gap is "lost", "unknown" or "none".
	Gap       string                `json:"gap"`
	Hazards   []subscription.Hazard `json:"hazards"`
	Unchecked []string              `json:"unchecked"`
	// Undo is the command for all the partitions, and UndoTarget its --to.
	Undo       string `json:"undo"`
	UndoTarget string `json:"undoTarget"`
}

func (r moveRow) cells() []string {
	return r.with(orEarliest(r.From), orEarliest(r.To), r.Replayed.String(), r.Skipped.String())
}

func (a *app) subscriptionSeekCommand() *cobra.Command {
	command := &cobra.Command{
		Use:        "seek TOPIC... --name NAME --to TARGET",
		Short:      "Move a subscription back or forward",
		SuggestFor: []string{"reset", "reset-cursor", "rewind", "replay"},
		Long: `Move a subscription, so that its consumers go on at the target. It first prints
how many messages each partition will replay or skip, and the command that undoes
it, and then asks.

It refuses a seek that would not do that, or would harm producers, and says why:

  consumers  Exclusive or Failover ones are connected, or Shared ones are busy.
             Stop them, seek, and start them again.
  expiry     The replay is older than the TTL. Only a tenant's admins may see it;
             others are refused where the broker has been expiring messages.
  quota      The replay would exceed a backlog quota.
  gap        Messages after the target may be gone. The exit code is 4.

--force goes ahead. A reset also forgets which messages were acknowledged out of
order; their count is shown.

` + targetHelp,
		Example: `  pulsarseek subscription seek orders --name billing --to "today 14:00" --dry-run
  pulsarseek subscription seek orders --name billing --to latest --yes
  pulsarseek subscription seek orders --name billing -p 2 --to "after 12:345:2:7"`,
	}
	run, flags := &seeker{subscriptionRun: a.newSubscriptionRun(command, subscriptionNameUsage)}, command.Flags()
	flags.StringVar(&run.to, "to", "", "the `TARGET` at which consumers go on")
	flags.BoolVar(&run.dryRun, "dry-run", false, "show what would happen, and move nothing")
	flags.BoolVarP(&run.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&run.force, "force", false, "go ahead where the seek would be refused")
	flags.BoolVar(&run.batchIndexAck, "batch-index-ack", false, "all consumers acknowledge by batch index, so go inside a batch")
	run.addExactFlag(command)
	run.format.addFlag(command)
	_ = command.MarkFlagRequired("to")
	suggest(command, "to", targetWords...)
	command.RunE = a.action(func(ctx context.Context, args []string) error {
		target, err := parseTarget("--to", run.to, time.Now())
		if err != nil {
			return err
		}
		run.connection = command.Root().PersistentFlags()
		return run.on(ctx, args, func(s *subscription.Subscription) error { return run.seek(ctx, s, target) })
	})
	return command
}

func (r *seeker) seek(ctx context.Context, s *subscription.Subscription, target seek.Target) error {
	if err := r.cluster.checkIndexes(ctx, r.of, target); err != nil {
		return err
	}
	preview, err := s.Preview(ctx, target)
	if err != nil {
		return r.cluster.explainID(ctx, err, r.of, target)
	}
	if err := r.show(preview); err != nil {
		return err
	}
	if at, isTime := target.Time(); isTime && at.After(time.Now()) {
		r.console.warnf("warning: --to, %s, is in the future, so it means the latest", at.Local().Format("2006-01-02 15:04:05 MST"))
	}
	refusal := preview.Refusal()
	refused := refusal != nil && !r.force
	switch {
	case r.dryRun && refused:
		r.console.warnf("nothing was moved (--dry-run), and without --force this seek is refused")
		return nil
	case r.dryRun:
		r.console.notef("nothing was moved (--dry-run)")
		return nil
	case refused:
		return refusedSeek{refusal}
	}
	if !r.yes {
		if err := r.confirm(ctx); err != nil {
			return err
		}
	}
	err = s.Seek(ctx, seek.Resume(preview.To))
	var late *subscription.RefusedError
	switch {
	case err == nil:
		r.console.notef("moved %q", r.name)
	case errors.As(err, &late): // things have changed since the preview
		r.warnOfHazards(late.Hazards)
		return refusedSeek{late}
	case ctx.Err() != nil && errors.As(err, new(*subscription.SeekError)):
		return fmt.Errorf("%v", err) // an interruption is otherwise silent, and this says where each partition stands
	}
	return err
}

// A refusedSeek is a refusal whose reasons have been printed.
type refusedSeek struct{ refusal error }

func (refusedSeek) Error() string {
	return "the seek is refused for the reasons above, and nothing was moved; --force goes ahead all the same"
}

func (e refusedSeek) Unwrap() error { return e.refusal }

func (r *seeker) show(preview subscription.Preview) error {
	back := undoTarget(preview.From).String()
	undo := r.undoCommand(back)
	var rows []moveRow
	var counts []subscription.Count
	for _, m := range preview.Moves {
		from, _ := preview.From.Get(m.Partition)
		to, _ := preview.To.Get(m.Partition)
		row := moveRow{
			place: placeOf(m.Partition), From: id{from}, To: id{to},
			Replayed: m.Replayed, Skipped: m.Skipped, Early: m.Early, Forgotten: m.Forgotten, Prefetched: m.Prefetched,
			Consumers: m.Consumers, Gap: gapWord(m.Gap), Undo: undo, UndoTarget: back,
			// JSON gets empty lists, and not nulls.
			Hazards: append([]subscription.Hazard{}, m.Hazards...), Unchecked: append([]string{}, m.Unchecked...),
		}
		rows, counts = append(rows, row), append(counts, m.Replayed, m.Skipped, m.Forgotten, m.Prefetched)
	}
	err := printRows(r.app, r.format, []string{"NOW AFTER", "THEN AFTER", "REPLAYED", "SKIPPED"}, rows)
	if err == nil && !r.format.json {
		_, err = fmt.Fprintf(r.out, "\nTo undo: %s\n", render.Escape(undo, ""))
	}
	for _, m := range preview.Moves {
		r.warnOf(m)
	}
	r.warnOfUnchecked(preview.Moves)
	r.noteBounds(counts...)
	return err
}

func (r *seeker) warnOf(m subscription.Move) {
	if m.Forgotten.Entries > 0 {
		r.console.warnf("warning: %s: a reset forgets what was acknowledged out of order, and the undo does not bring that back (messages: %s)",
			m.Partition, m.Forgotten)
	}
	if m.Early > 0 {
		r.console.warnf("warning: %s: the target is inside a batch (see --batch-index-ack) or a chunked message, or publish times "+
			"are out of order, so consumers also get some of what is before it (messages: %d)", m.Partition, m.Early)
	}
	r.warnOfHazards(m.Hazards)
}

func (r *seeker) warnOfHazards(hazards []subscription.Hazard) {
	for _, h := range hazards {
		r.console.warnf("warning: %s", h)
	}
}

func (r *seeker) warnOfUnchecked(moves []subscription.Move) {
	for _, m := range moves {
		if len(m.Unchecked) > 0 {
			r.console.warnf("warning: this role may not see the topic's %s; 'subscription wait' fails if the broker expires the replay",
				strings.Join(m.Unchecked, " or "))
			return
		}
	}
}

func gapWord(gap *reader.Gap) string {
	switch {
	case gap == nil:
		return "none"
	case gap.Lost:
		return "lost"
	}
	return "unknown"
}

// undoTarget is seek.Resume in fewer words.
func undoTarget(from position.Set) seek.Target {
	each := map[string]seek.Target{}
	for partition, through := range from.All() {
		if each[partition] = seek.After(through); through.IsZero() {
			each[partition] = seek.Earliest()
		}
		if from.Len() == 1 {
			return each[partition]
		}
	}
	return seek.PerPartition(each, seek.Target{})
}

func (r *seeker) undoCommand(target string) string {
	words := append(append([]string{"pulsarseek", "subscription", "seek"}, r.of.names...), "--name", r.name, "--to", target)
	if r.reads != "" {
		words = append(words, "--reads", r.reads)
	}
	if r.force {
		words = append(words, "--force") // what stood in the seek's way, such as consumers, stands in the undo's
	}
	r.connection.VisitAll(func(flag *pflag.Flag) {
		value := r.console.secrets.HideFlag(flag.Name, flag.Value.String())
		if flag.Changed && flag.Name != "quiet" {
			words = append(words, "--"+flag.Name+"="+value)
		}
	})
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// plainWord is one that a shell leaves alone.
var plainWord = regexp.MustCompile(`^[\w:/.,+-][\w:/.,+=@%-]*$`)

func (r *seeker) confirm(ctx context.Context) error {
	_, _ = fmt.Fprintf(r.console.file, "Move %q? [y/N] ", r.name)
	answers := make(chan string, 1)
	go func() { // a read of standard input cannot be interrupted
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- line
	}()
	var line string
	select {
	case line = <-answers:
	case <-ctx.Done():
	}
	if !r.console.terminal || !strings.HasSuffix(line, "\n") {
		_, _ = fmt.Fprintln(r.console.file)
	}
	switch answer := typed.Fold(line); {
	case ctx.Err() != nil:
		return ctx.Err()
	case answer == "y" || answer == "yes":
		return nil
	case line == "":
		return usagef("nothing was moved, as there is nobody to ask: pass --yes, or --dry-run")
	}
	return errors.New("nothing was moved")
}
