package table_test

import (
	"context"
	"fmt"
	"log"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/table"
)

func Example() {
	client, stop := viewtest.Demo(`tea={"cents":300}`, `jam={"cents":450}`, `tea={"cents":320}`)
	defer stop()
	ctx := context.Background()

	type Price struct{ Cents int }
	prices, err := table.Open(ctx, client, table.Options[Price]{Topics: []string{"prices"}})
	if err != nil {
		log.Fatal(err)
	}
	defer prices.Close()
	fmt.Println(prices.Get("tea"))

	producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: "prices"})
	viewtest.Check(err)
	id, err := producer.Send(ctx, &pulsar.ProducerMessage{Key: "jam"}) // no value: a deletion
	if err == nil {
		err = prices.WaitForID(ctx, "prices", id)
	}
	fmt.Println(prices.Len(), err)
	// Output:
	// {320} true
	// 1 <nil>
}
