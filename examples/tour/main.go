// Tour shows the reader at work: it replays a topic from a time and from an ID,
// seeks, loses its connection, and asks HasNext where that is hard to answer.
//
//	go run ./examples/tour                                # on an in-memory broker
//	go run ./examples/tour -url pulsar://localhost:6650   # on yours
//
// On your cluster it sends 13 small messages to one new topic with a random name,
// and touches nothing else. The connection that it drops is its own. It takes a
// token from PULSAR_TOKEN.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/log"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/pulsartest"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "tour:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	flags := flag.NewFlagSet("tour", flag.ContinueOnError)
	url := flags.String("url", "", "your cluster, such as pulsar://localhost:6650 (default: an in-memory broker)")
	namespace := flags.String("namespace", "public/default", "where the tour may create its topic")
	if err := flags.Parse(args); err != nil {
		return err
	}
	switch {
	case flags.NArg() > 0:
		return fmt.Errorf("%q is not a flag: give a cluster with -url", flags.Arg(0))
	case strings.Count(*namespace, "/") != 1:
		return fmt.Errorf("%q is not a namespace: write tenant/namespace", *namespace)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()

	t := &tour{out: out, topic: "persistent://" + *namespace + "/pulsarseek-tour-" + strings.ToLower(rand.Text()[:8])}
	if *url != "" {
		t.say("Broker: the real cluster at %s", *url)
		return t.connectAndRun(ctx, *url, func() {
			t.say("\nPulsar deletes an idle topic by default. To do it now: pulsar-admin topics delete %s", t.topic)
		})
	}
	broker, err := pulsartest.Start(pulsartest.Options{})
	if err != nil {
		return err
	}
	defer broker.Close()
	t.say("Broker: in memory (pulsartest, for tests and demos only). Give -url to use a real one.")
	return t.connectAndRun(ctx, broker.URL(), func() {})
}

// connectAndRun calls leave at the end, if it has created the topic.
func (t *tour) connectAndRun(ctx context.Context, url string, leave func()) (err error) {
	opts := pulsar.ClientOptions{URL: url, Logger: log.DefaultNopLogger(), OperationTimeout: 15 * time.Second}
	if token := os.Getenv("PULSAR_TOKEN"); token != "" {
		opts.Authentication = pulsar.NewAuthenticationToken(token)
	}
	if canRelay(url) {
		if t.relay, err = startRelay(ctx, url); err != nil {
			return err
		}
		defer t.relay.close()
		opts.URL = t.relay.url
	}
	if t.client, err = direct.NewClient(opts); err != nil {
		return err
	}
	defer t.client.Close()

	if t.producer, err = t.client.CreateProducer(pulsar.ProducerOptions{Topic: t.topic, MessageRouter: toFirstPartition}); err != nil {
		return fmt.Errorf("cannot create %s: %w; the tour needs to produce and consume in a namespace that "+
			"creates topics on first use: see -namespace and PULSAR_TOKEN", t.topic, err)
	}
	defer leave()
	defer t.producer.Close()
	// A namespace may give every new topic partitions, and an ID names a place in only one.
	partitions, err := t.client.TopicPartitions(t.topic)
	if err != nil {
		return err
	}
	t.partition = partitions[0]
	t.say("Topic:  %s", t.topic)
	return t.run(ctx)
}

func toFirstPartition(*pulsar.ProducerMessage, pulsar.TopicMetadata) int { return 0 }
