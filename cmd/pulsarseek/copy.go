package main

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/connect"
	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/produce"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/typed"
	"github.com/pulsarseek/pulsarseek/seek"
)

type copyFlags struct {
	scanFlags
	targets    []string // each --to; there must be one
	to         string   // its full name
	toOrigin   bool
	namespaces []string
	other      connect.Settings // the destination's cluster, if it is another

	dryRun, unbatched bool
	rate              int
	format            reportFormat
}

func (a *app) copyCommand() *cobra.Command {
	f := copyFlags{other: connect.Settings{Prefix: "to-"}}
	command := &cobra.Command{
		Use:        "copy TOPIC... (--to TOPIC | --to-origin)",
		Short:      "Send a topic's messages to another, or dead letters back home",
		SuggestFor: []string{"cp", "replay", "redrive", "mirror", "produce"},
		Long: `Send the messages that read would print to a topic that exists. The source stays
as it is. A copy has the payload, key, ordering key, properties, event time and
schema of its original, whose partition and ID are in the properties
` + produce.SourceTopic + ` and ` + produce.SourceID + `.

With --checkpoint, a run that was killed or failed is resumed with no loss, and
with no repeat if the destination has deduplication on.

For another cluster, give --to-url or --to-config. It gets none of the source's
credentials. Each global flag and its variable has a twin for it, such as
--to-tls-ca and PULSAR_TO_TOKEN.

` + targetHelp + "\n\n" + idsHelp,
		Example: `  pulsarseek copy orders --from 14:00 --until 14:10 --to orders-staging
  pulsarseek copy orders-billing-DLQ --to-origin --dry-run
  pulsarseek copy orders-billing-DLQ --to-origin --rate 50 --checkpoint redrive.json
  pulsarseek read orders --grep refund --format json | pulsarseek copy orders --ids - --to refunds
  pulsarseek copy orders --to orders --to-url pulsar://staging:6650 --follow --checkpoint mirror.json`,
		RunE: a.action(func(ctx context.Context, args []string) error { return a.copy(ctx, &f, args) }),
	}
	flags := command.Flags()
	flags.StringArrayVar(&f.targets, "to", nil, "the destination `TOPIC`")
	flags.BoolVar(&f.toOrigin, "to-origin", false, "send each dead letter to the topic in its "+originProperty+" property")
	flags.StringSliceVar(&f.namespaces, "allow-namespace", nil, "also allow origins in this `TENANT/NAMESPACE`; repeat it for others")
	flags.BoolVar(&f.dryRun, "dry-run", false, "count by destination; send and save nothing")
	flags.IntVar(&f.rate, "rate", 0, "send at most `N` messages a second")
	flags.BoolVar(&f.unbatched, "unbatched", false, "give each message its own entry, as Key_Shared needs; --to-origin always does")
	twins := pflag.NewFlagSet("", pflag.ContinueOnError)
	twins.SortFlags = false
	f.other.AddFlags(twins)
	twins.VisitAll(func(twin *pflag.Flag) {
		twin.Usage = map[string]string{
			"to-url":        "the service `URL` of the destination's cluster, if it is another",
			"to-config":     "that cluster's client.conf `FILE`",
			"to-token-file": "a `FILE` that holds its token",
		}[twin.Name]
		twin.Hidden = twin.Usage == ""
		flags.AddFlag(twin)
	})
	f.addRangeFlags(command, "copying")
	f.decoding.addFlags(flags, "let --grep search payloads as their schema decodes them")
	f.addResumeFlags(command)
	f.format.addFlag(command)
	return command
}

// elsewhere says that the destination is on another cluster.
func (f *copyFlags) elsewhere() bool { return f.other.URL != "" || f.other.Config != "" }

func (f *copyFlags) check() (err error) {
	switch {
	case f.given("to") == f.toOrigin:
		return usagef("say where to: give either --to TOPIC, or --to-origin for dead letters")
	case f.given("rate") && f.rate < 1:
		return usagef("--rate is a number of messages a second, 1 or more")
	case f.dryRun && f.follow:
		return usagef("--dry-run counts what is there now: leave out --follow")
	case len(f.namespaces) > 0 && !f.toOrigin:
		return usagef("--allow-namespace is for --to-origin")
	case f.elsewhere():
	case f.given("to-url") || f.given("to-config") || os.Getenv("PULSAR_TO_URL") != "" || os.Getenv("PULSAR_TO_CLIENT_CONF") != "":
		// To fall back on the source's cluster could send a replay into production.
		return usagef("another cluster is named only by a value for --to-url or --to-config: give one, or unset PULSAR_TO_URL and PULSAR_TO_CLIENT_CONF")
	case f.other != connect.Settings{Prefix: f.other.Prefix}:
		return usagef("the --to- flags for connecting are for another cluster: add --to-url or --to-config")
	}
	for i, name := range f.namespaces {
		name = strings.Trim(strings.TrimPrefix(typed.Trim(name), "persistent://"), "/")
		if f.namespaces[i] = name; !strings.Contains(name, "/") {
			return usagef("--allow-namespace: %s is not a namespace: write tenant/namespace", typed.Quote(name))
		}
	}
	if f.toOrigin {
		return nil
	}
	to := typed.Trim(f.targets[0])
	target, _ := seek.Parse(to, time.Now())
	switch _, isTime := target.Time(); {
	case len(f.targets) > 1, clockTime.MatchString(to), isTime && (strings.ContainsAny(to, ": ") || to[0] == '-'):
		return usagef("--to takes the one destination topic: for the end of the range, write --until")
	case strings.HasPrefix(to, "pulsar") && strings.Contains(to, "://"):
		return usagef("--to takes the destination topic: for its cluster, write --to-url")
	}
	name, err := layout.Parse(to)
	if err != nil {
		return usagef("--to: %w", err)
	}
	f.to = name.String()
	return nil
}

func (a *app) copy(ctx context.Context, f *copyFlags, args []string) error {
	if err := f.check(); err != nil {
		return err
	}
	s, err := a.newScan(&f.scanFlags)
	if err != nil {
		return err
	}
	if err := s.plan(ctx, args); err != nil {
		return err
	}
	to, err := a.newDestination(ctx, f)
	if err != nil {
		return err
	}
	defer to.close()
	defer s.close()
	s.opts.TrackDone = f.given("checkpoint") && !f.dryRun
	if err := s.open(ctx, to.definition()); err != nil {
		return err
	}
	c := &copier{scan: s, flags: f, to: to}
	if err := c.checkLoop(ctx); err != nil {
		return err
	}
	if f.toOrigin {
		a.console.warnf("warning: every subscription of an origin topic will see these messages, not only the one that failed them")
		if !f.given("checkpoint") {
			a.console.notef("the dead letters stay where they are, so another run would send them again; --checkpoint prevents that")
		}
	}
	if f.dryRun {
		return c.rehearse(ctx)
	}
	return c.run(ctx)
}
