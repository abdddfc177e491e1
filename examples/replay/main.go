// Replay prints a topic from a time or a message ID to its end as of now.
//
//	go run ./examples/replay -url pulsar://localhost:6650 -topic orders -from "2h ago"
//
// Without -url it sends sample data to a new topic and replays that: on the cluster
// that PULSAR_URL and PULSAR_ADMIN_URL name, or else on an in-memory broker.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/log"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "replay:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	flags := flag.NewFlagSet("replay", flag.ContinueOnError)
	url := flags.String("url", "", "your cluster, such as pulsar://localhost:6650 (default: sample data)")
	topic := flags.String("topic", "", "the topic to replay; required with -url")
	var from seek.Target
	flags.TextVar(&from, "from", seek.Target{}, "where to start: a `target` such as 2026-03-04T14:00:00Z, \"2h ago\" or 12:345:0:7 (default: earliest)")
	if err := flags.Parse(args); err != nil {
		return err
	}
	switch {
	case flags.NArg() > 0:
		return fmt.Errorf("%q is not a flag: name a topic with -topic, and quote a target that has spaces", flags.Arg(0))
	case (*url == "") != (*topic == ""):
		return errors.New("give both -url and -topic for a topic of yours, or neither for sample data")
	case *url == "":
		return replaySample(ctx, from, out)
	}
	client, err := direct.NewClient(pulsar.ClientOptions{URL: *url, Logger: log.DefaultNopLogger()})
	if err != nil {
		return err
	}
	defer client.Close()
	return replay(ctx, client, *topic, from, out)
}

func replay(ctx context.Context, client pulsar.Client, topic string, from seek.Target, out io.Writer) error {
	r, err := reader.Open(ctx, client, reader.Options{
		Topics: []string{topic},
		From:   from,
		Until:  seek.Latest(), // the end as of now, so this ends on a busy topic too
		OnGap:  func(gap reader.Gap) { fmt.Fprintln(os.Stderr, "replay:", gap) },
	})
	if err != nil {
		return err
	}
	defer r.Close()

	for m, err := range r.All(ctx) {
		if err != nil {
			return err
		}
		published := m.PublishTime().UTC().Format("2006-01-02T15:04:05.000Z")
		if _, err := fmt.Fprintf(out, "%s  %s  %q\n", published, m.Position(), m.Payload()); err != nil {
			return err
		}
	}
	return nil
}
