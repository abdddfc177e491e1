package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/render"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

const (
	// prefetchBytes is enough to keep the output busy, and a quarter of the library's default.
	prefetchBytes = 16 << 20
	// reconnectNoteEvery keeps an outage from flooding standard error.
	reconnectNoteEvery = 10 * time.Second
)

type readFlags struct {
	selection
	filter
	store storeFlags

	from, until, after, last string
	count                    int64
	follow, timeOrder        bool
	clockSkew                time.Duration

	format, null string
	decode       bool

	skipLost, skipUnreadable, strictGaps bool

	given func(flag string) bool
}

func (a *app) readCommand() *cobra.Command {
	var f readFlags
	command := &cobra.Command{
		Use:        "read TOPIC...",
		Short:      "Print a topic's messages",
		SuggestFor: []string{"consume", "cat", "tail"},
		Long: `Print messages, by default from the earliest to the end as of now. The range
includes --from and leaves out --until.

` + targetHelp,
		Example: `  pulsarseek read orders --from 14:00 --until 14:10
  pulsarseek read orders --from -90m --key customer-7 --format json
  pulsarseek read orders --last 10 --follow
  pulsarseek read orders -p 2 --after 12:345:2:7 -n 1
  pulsarseek read orders refunds --time-order --format '{{.PublishTime}} {{.Payload}}'
  pulsarseek read orders --checkpoint orders.json >> orders.txt`,
		RunE: a.action(func(ctx context.Context, args []string) error { return a.read(ctx, &f, args) }),
	}
	flags := command.Flags()
	f.given = flags.Changed
	flags.StringVar(&f.from, "from", "", "start at `TARGET` (default earliest)")
	flags.StringVar(&f.after, "after", "", "start after the message with this `ID`")
	flags.StringVar(&f.last, "last", "", "start with the last `N` messages of each partition")
	flags.StringVar(&f.until, "until", "", "stop before `TARGET` (default latest)")
	flags.BoolVarP(&f.follow, "follow", "f", false, "wait for new messages")
	flags.Int64VarP(&f.count, "count", "n", 0, "stop after printing `N` messages")
	f.selection.addFlags(command)
	flags.BoolVar(&f.timeOrder, "time-order", false, "merge partitions by publish time")
	flags.DurationVar(&f.clockSkew, "clock-skew", 0, "keep time targets exact if producers' clocks differ by up to `DURATION`")
	f.filter.addFlags(flags)
	flags.StringVar(&f.format, "format", "raw", "the `FORMAT`: raw, json, or a Go template")
	flags.StringVar(&f.null, "null", "", "in the raw format, print `TEXT` for a null payload")
	flags.BoolVar(&f.decode, "decode", false, "decode payloads by their Avro or JSON schema")
	f.store.addFlags(flags, "resume from, and save to, a file or a PostgreSQL URL (`PATH`)")
	flags.BoolVar(&f.skipLost, "skip-lost", false, "warn of lost messages and go on")
	flags.BoolVar(&f.skipUnreadable, "skip-unreadable", false, "warn of messages that cannot be read and go on")
	flags.BoolVar(&f.strictGaps, "strict-gaps", false, "treat messages that may be missing as lost")
	suggest(command, "from", targetWords...)
	suggest(command, "until", targetWords...)
	suggest(command, "format", "raw", "json")
	return command
}

func (a *app) read(ctx context.Context, f *readFlags, args []string) error {
	opts, err := a.readOptions(f, args)
	if err != nil {
		return err
	}
	format, err := render.New(f.format, f.null, a.terminal)
	if err != nil {
		return usagef("--format: %w", err)
	}
	c, err := a.connect(ctx, f.compacted)
	if err != nil {
		return err
	}
	defer c.close()
	of, err := f.narrow(ctx, c)
	if err != nil {
		return err
	}
	if err := c.checkIndexes(ctx, of, opts.From, opts.Until); err != nil {
		return err
	}
	opts.Topics, opts.Pattern = of.names, of.pattern

	p := &printer{app: a, flags: f, format: format}
	if f.given("checkpoint") {
		if p.saver, err = a.newSaver(ctx, f, of); err != nil {
			return err
		}
		defer p.saver.close()
		if p.saver.resumes {
			if !opts.From.IsZero() {
				a.console.notef("resuming from the checkpoint, not from %s", opts.From)
			}
			opts.From = seek.Resume(p.saver.saved)
		}
	}
	if p.reader, err = c.open(ctx, opts); err != nil {
		return c.explainID(ctx, err, of, opts.From, opts.Until)
	}
	defer p.reader.Close()
	if of.pattern != "" && p.reader.Position().Len() == 0 {
		if !f.follow {
			return errNoMatch(of.pattern)
		}
		a.console.notef("no topic matches %q yet", of.pattern)
	}
	if a.console.terminal && !a.console.quiet && !opts.Until.IsZero() {
		defer showProgress(ctx, c, p, opts.Until)()
	}
	err = p.run(ctx)
	if f.follow && opts.Until.IsZero() && errors.Is(err, context.Canceled) {
		return nil // a signal is how following ends
	}
	return err
}

// readOptions checks all that can be checked without the network.
func (a *app) readOptions(f *readFlags, args []string) (opts reader.Options, err error) {
	if err := errors.Join(f.selection.check(args, a.console), f.filter.check()); err != nil {
		return opts, err
	}
	switch {
	case f.count < 0 || f.clockSkew < 0:
		return opts, usagef("--count and --clock-skew cannot be negative")
	case !f.decode && render.UsesValue(f.format):
		return opts, usagef("--format uses .Value, which is the decoded payload: add --decode, or use .Payload")
	case !f.given("checkpoint") && (f.given("name") || f.given("table") || f.given("db-schema")):
		return opts, usagef("--name, --table and --db-schema need --checkpoint")
	}
	opts = reader.Options{TimeOrder: f.timeOrder, ClockSkew: f.clockSkew, StrictGaps: f.strictGaps, PrefetchBytes: prefetchBytes}
	if opts.From, opts.Until, err = a.readRange(f, time.Now()); err != nil {
		return opts, err
	}
	opts.OnGap = func(gap reader.Gap) {
		if !gap.Lost && !f.strictGaps { // the others come as errors
			a.console.warnf("warning: %s", gap)
		}
	}
	var noted atomic.Int64
	opts.Hooks.Reconnecting = func(partition string, cause error) {
		if last, now := noted.Load(), time.Now().UnixNano(); now-last > int64(reconnectNoteEvery) && noted.CompareAndSwap(last, now) {
			a.console.notef("reconnecting to %s: %v", partition, cause)
		}
	}
	return opts, nil
}

func (a *app) readRange(f *readFlags, now time.Time) (from, until seek.Target, err error) {
	// One 14:00 could be an ID, but nobody gives two IDs that both look like times.
	today := clockTime.MatchString(f.from) && clockTime.MatchString(f.until)
	if today {
		f.from, f.until = "today "+f.from, "today "+f.until
	}
	switch {
	case f.given("from") && (f.given("after") || f.given("last")) || f.given("after") && f.given("last"):
		err = usagef("give only one of --from, --after and --last")
	case f.given("from"):
		from, err = parseTarget("--from", f.from, now)
	case f.given("last"):
		from, err = parseLast(f.last, now)
	case f.given("after"):
		var id position.Position
		id, err = parseID("--after", f.after, `for a time, use --from, as in --from "today 14:00"`)
		from = seek.After(id)
	}
	switch {
	case err != nil:
	case f.given("until"):
		until, err = parseTarget("--until", f.until, now)
	case !f.follow:
		until = seek.Latest()
	}
	start, startsAtTime := timeOf(from)
	end, endsAtTime := timeOf(until)
	const layout = "2006-01-02 15:04:05 MST"
	switch {
	case err != nil:
	case startsAtTime && endsAtTime && end.Before(start):
		err = usagef("--until, %s, is before --from, %s", end.Local().Format(layout), start.Local().Format(layout))
	case today:
		a.console.notef("reading from %s until %s", start.Local().Format(layout), end.Local().Format(layout))
	}
	startsLater, endsLater := startsAtTime && start.After(now), endsAtTime && end.After(now)
	switch {
	case err != nil:
	case startsLater && f.follow:
		a.console.notef("--from, %s, is in the future, so its messages are yet to come", start.Local().Format(layout))
	case startsLater:
		a.console.notef("--from, %s, is in the future, so its messages are yet to come: "+
			`add --follow to wait for them, or give a past time such as -10m or "yesterday 14:00"`, start.Local().Format(layout))
	case endsLater && !f.follow:
		a.console.notef("--until is in the future, so this read ends at the head; add --follow to wait for it")
	}
	if endsLater && !f.follow {
		until = seek.Latest()
	}
	return from, until, err
}
