package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/render"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/subscription"
)

func (a *app) subscriptionPeekCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "peek TOPIC... --name NAME",
		Short: "Print a subscription's unacknowledged messages",
		Long: `Print the messages that are unacknowledged as of now, one partition after another,
and leave them so. A batch that is partly acknowledged is printed whole, as the
broker does not show which part.`,
		Example: `  pulsarseek subscription peek orders --name billing -n 10
  pulsarseek subscription peek orders --name billing --key customer-7 --format json`,
	}
	run, flags := a.newSubscriptionRun(command, subscriptionNameUsage), command.Flags()
	f := &readFlags{given: flags.Changed}
	flags.Int64VarP(&f.count, "count", "n", 0, "stop after printing `N` messages")
	f.filter.addFlags(flags)
	flags.StringVar(&f.format, "format", "raw", "the `FORMAT`: raw, json, or a Go template")
	flags.StringVar(&f.null, "null", "", "in the raw format, print `TEXT` for a null payload")
	flags.BoolVar(&f.decode, "decode", false, "decode payloads by their schema")
	flags.BoolVar(&f.skipLost, "skip-lost", false, "warn of messages that are deleted meanwhile, and go on")
	flags.BoolVar(&f.skipUnreadable, "skip-unreadable", false, "warn of messages that cannot be read and go on")
	suggest(command, "format", "raw", "json")
	command.RunE = a.action(func(ctx context.Context, args []string) error {
		format, err := render.New(f.format, f.null, a.terminal)
		switch {
		case err != nil:
			return usagef("--format: %w", err)
		case f.count < 0:
			return usagef("--count cannot be negative")
		case !f.decode && render.UsesValue(f.format):
			return usagef("--format uses .Value, which is the decoded payload: add --decode, or use .Payload")
		}
		if err := f.filter.check(); err != nil {
			return err
		}
		return run.on(ctx, args, func(s *subscription.Subscription) error {
			p := &printer{app: a, flags: f, format: format}
			return errors.Join(p.printBacklog(ctx, s), p.flush())
		})
	})
	return command
}

func (p *printer) printBacklog(ctx context.Context, s *subscription.Subscription) error {
	enough := func() bool { return p.flags.given("count") && p.printed.Load() == p.flags.count }
	if enough() {
		return nil
	}
	for m, err := range s.Backlog(ctx) {
		lost, unreadable := errors.As(err, new(*reader.LostError)), errors.As(err, new(*reader.UnreadableError))
		switch {
		case lost && p.flags.skipLost, unreadable && p.flags.skipUnreadable:
			p.console.warnf("warning: skipping: %v", err)
			continue
		case lost:
			return fmt.Errorf("%w (--skip-lost)", err)
		case unreadable:
			return fmt.Errorf("%w (--skip-unreadable)", err)
		case err != nil:
			return err
		}
		if err := p.print(m); err != nil {
			return fmt.Errorf("%s: message %s: %w", m.Topic(), m.Position(), err)
		}
		if len(p.buffer) >= bufferBytes || p.terminal {
			err = p.flush()
		}
		if err != nil || enough() {
			return err
		}
	}
	return nil
}
