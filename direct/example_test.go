package direct_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/apache/pulsar-client-go/pulsar"
	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
)

func ExampleNewClient() {
	ctx := context.Background()
	broker, err := pulsartest.Start(pulsartest.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer broker.Close()

	client, err := direct.NewClient(pulsar.ClientOptions{URL: broker.URL(), Logger: pulsarlog.DefaultNopLogger()})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	// The producer is the stock one.
	producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: "orders"})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := producer.Send(ctx, &pulsar.ProducerMessage{Payload: []byte("tea")}); err != nil {
		log.Fatal(err)
	}

	r, err := reader.Open(ctx, client, reader.Options{Topics: []string{"orders"}})
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()
	m, err := r.Next(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Status().Path, string(m.Payload()))

	_, err = reader.Open(ctx, client, reader.Options{Topics: []string{"odrers"}})
	fmt.Println(errors.Is(err, reader.ErrNotFound))
	// Output:
	// direct tea
	// true
}
