package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/seek"
)

// replaySample sends ten orders to a new topic, and replays them from the given
// target, or else from a time and from an ID.
func replaySample(ctx context.Context, from seek.Target, out io.Writer) (err error) {
	fmt.Fprintln(os.Stderr, "Getting a real Apache Pulsar. Starting one takes about 15 s, and the first time a minute more.")
	broker, err := testbroker.Connect(ctx)
	if err != nil {
		return fmt.Errorf("%w; or give -url and -topic", err)
	}
	defer func() { err = errors.Join(err, broker.Close()) }()
	client, err := direct.NewClient(broker.ClientOptions())
	if err != nil {
		return err
	}
	defer client.Close()

	topic := testbroker.TopicName()
	times, ids, err := sendOrders(ctx, client, topic)
	defer func() { _ = broker.Controls.Delete(context.WithoutCancel(ctx), topic) }() // PULSAR_URL may name a broker that stays
	if err != nil {
		return err
	}
	targets := []seek.Target{seek.Time(times[4]), seek.At(position.Of(ids[7]))}
	if !from.IsZero() {
		targets = []seek.Target{from}
	}
	for _, target := range targets {
		if _, err := fmt.Fprintf(out, "\nOrders 0 to 9 on %s, from %q:\n", broker.URL, target); err != nil {
			return err
		}
		if err := replay(ctx, client, topic, target, out); err != nil {
			return err
		}
	}
	return nil
}

// sendOrders returns a time just before each order, and its ID.
func sendOrders(ctx context.Context, client pulsar.Client, topic string) (times []time.Time, ids []pulsar.MessageID, err error) {
	producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: topic})
	if err != nil {
		return nil, nil, err
	}
	defer producer.Close()
	for n := range 10 {
		times = append(times, testbroker.Instant())
		id, err := producer.Send(ctx, &pulsar.ProducerMessage{Payload: fmt.Appendf(nil, "order %d", n)})
		if err != nil {
			return nil, nil, err
		}
		ids = append(ids, id)
	}
	return times, ids, nil
}
