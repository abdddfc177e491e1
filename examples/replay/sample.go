package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/apache/pulsar-client-go/pulsaradmin"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/seek"
)

// replaySample sends ten orders to a new topic, and replays them from the given
// target, or else from a time and from an ID.
func replaySample(ctx context.Context, from seek.Target, out io.Writer) (err error) {
	url, adminURL := os.Getenv("PULSAR_URL"), os.Getenv("PULSAR_ADMIN_URL")
	topic := "pulsarseek-replay-" + rand.Text()[:8]
	if url == "" || adminURL == "" {
		broker, err := pulsartest.Start(pulsartest.Options{})
		if err != nil {
			return err
		}
		defer broker.Close()
		url = broker.URL()
		fmt.Fprintln(os.Stderr, "The broker is in memory. For a real one, set PULSAR_URL and PULSAR_ADMIN_URL, or give -url and -topic.")
	} else {
		defer func() { err = errors.Join(err, deleteTopic(adminURL, topic)) }()
	}
	client, err := direct.NewClient(pulsar.ClientOptions{URL: url, Logger: log.DefaultNopLogger()})
	if err != nil {
		return err
	}
	defer client.Close()

	times, ids, err := sendOrders(ctx, client, topic)
	if err != nil {
		return err
	}
	targets := []seek.Target{seek.Time(times[4]), seek.At(position.Of(ids[7]))}
	if !from.IsZero() {
		targets = []seek.Target{from}
	}
	for _, target := range targets {
		if _, err := fmt.Fprintf(out, "\nOrders 0 to 9 on %s, from %q:\n", url, target); err != nil {
			return err
		}
		if err := replay(ctx, client, topic, target, out); err != nil {
			return err
		}
	}
	return nil
}

func deleteTopic(adminURL, topic string) error {
	admin, err := pulsaradmin.NewClient(&pulsaradmin.Config{WebServiceURL: adminURL})
	if err != nil {
		return err
	}
	name, err := utils.GetTopicName(topic)
	if err != nil {
		return err
	}
	const force, nonPartitioned = true, true
	if err := admin.Topics().Delete(*name, force, nonPartitioned); err != nil {
		return fmt.Errorf("deleting %s: %w", topic, err)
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
		times = append(times, time.Now().Truncate(time.Millisecond).Add(time.Millisecond))
		time.Sleep(time.Until(times[n])) // publish times are whole milliseconds
		id, err := producer.Send(ctx, &pulsar.ProducerMessage{Payload: fmt.Appendf(nil, "order %d", n)})
		if err != nil {
			return nil, nil, err
		}
		ids = append(ids, id)
	}
	return times, ids, nil
}
