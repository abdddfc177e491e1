package pulsartest_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"

	"github.com/pulsarseek/pulsarseek/pulsartest"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// start returns a broker with an empty topic "orders", and a stock client of it.
func start() (broker *pulsartest.Broker, client pulsar.Client, stop func()) {
	broker, err := pulsartest.Start(pulsartest.Options{})
	check(err)
	check(broker.CreateTopic("orders", 0))
	client, err = pulsar.NewClient(pulsar.ClientOptions{URL: broker.URL(), Logger: pulsarlog.DefaultNopLogger()})
	check(err)
	return broker, client, func() {
		client.Close()
		broker.Close()
	}
}

// printAll prints what a stock reader finds in "orders".
func printAll(client pulsar.Client, compacted bool) {
	r, err := client.CreateReader(pulsar.ReaderOptions{
		Topic: "orders", StartMessageID: pulsar.EarliestMessageID(), ReadCompacted: compacted,
	})
	check(err)
	defer r.Close()
	for r.HasNext() {
		m, err := r.Next(context.Background())
		check(err)
		fmt.Println(string(m.Payload()))
	}
}

func add(broker *pulsartest.Broker, key, payload string) {
	_, err := broker.Append("orders", pulsartest.Entry{Messages: []pulsartest.Message{{Key: key, Payload: []byte(payload)}}})
	check(err)
}

func ExampleStart() {
	broker, err := pulsartest.Start(pulsartest.Options{})
	check(err)
	defer broker.Close()

	client, err := pulsar.NewClient(pulsar.ClientOptions{URL: broker.URL(), Logger: pulsarlog.DefaultNopLogger()})
	check(err)
	defer client.Close()

	producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: "orders"})
	check(err)
	_, err = producer.Send(context.Background(), &pulsar.ProducerMessage{Payload: []byte("hello")})
	check(err)

	printAll(client, false)
	// Output: hello
}

func ExampleBroker_Append() {
	broker, client, stop := start()
	defer stop()

	ids, err := broker.Append("orders", pulsartest.Entry{
		PublishTime: time.Date(2024, 3, 1, 9, 0, 0, 0, time.UTC),
		Messages:    []pulsartest.Message{{Payload: []byte("first")}, {Payload: []byte("second")}},
	})
	check(err)

	fmt.Println("slots", ids[0].BatchIdx(), ids[1].BatchIdx())
	printAll(client, false)
	// Output:
	// slots 0 1
	// first
	// second
}

func ExampleBroker_Trim() {
	broker, client, stop := start()
	defer stop()

	add(broker, "", "old")
	check(broker.RollLedger("orders"))
	add(broker, "", "new")
	check(broker.Trim("orders"))

	printAll(client, false)
	// Output: new
}

func ExampleBroker_Compact() {
	broker, client, stop := start()
	defer stop()

	add(broker, "order-1", "placed")
	add(broker, "order-1", "shipped")
	check(broker.Compact("orders"))

	printAll(client, true)
	// Output: shipped
}
