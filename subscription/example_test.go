package subscription_test

import (
	"context"
	"fmt"
	"log"

	"github.com/apache/pulsar-client-go/pulsaradmin"

	"github.com/pulsarseek/pulsarseek/internal/testing/subtest"
	"github.com/pulsarseek/pulsarseek/seek"
	"github.com/pulsarseek/pulsarseek/subscription"
)

func Example() {
	// A consumer has acknowledged all of 2,000 messages but two.
	client, adminURL, stop := subtest.Demo(2000, 3, 1500)
	defer stop()
	ctx := context.Background()

	admin, err := subscription.NewAdmin(&pulsaradmin.Config{WebServiceURL: adminURL})
	if err != nil {
		log.Fatal(err)
	}
	sub, err := subscription.Open(ctx, client, subscription.Options{Name: "billing", Topics: []string{"orders"}, Admin: admin})
	if err != nil {
		log.Fatal(err)
	}
	defer sub.Close()

	status, err := sub.Status(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for _, p := range status.Partitions {
		fmt.Println("backlog:", p.Backlog, "consumers:", p.Consumers)
	}
	for m, err := range sub.Backlog(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(string(m.Payload()))
	}
	// Output:
	// backlog: 2 consumers: 0
	// 3
	// 1500
}

func ExampleSubscription_Preview() {
	client, adminURL, stop := subtest.Demo(2000, 3, 1500)
	defer stop()
	ctx := context.Background()

	admin, err := subscription.NewAdmin(&pulsaradmin.Config{WebServiceURL: adminURL})
	if err != nil {
		log.Fatal(err)
	}
	sub, err := subscription.Open(ctx, client, subscription.Options{Name: "billing", Topics: []string{"orders"}, Admin: admin})
	if err != nil {
		log.Fatal(err)
	}
	defer sub.Close()

	// sub.Seek(ctx, seek.Resume(preview.To)) would carry this out, and a Seek to preview.From undo it.
	preview, err := sub.Preview(ctx, seek.Last(1000))
	if err != nil {
		log.Fatal(err)
	}
	for _, m := range preview.Moves {
		fmt.Println("replayed:", m.Replayed, "skipped:", m.Skipped)
	}
	// Output:
	// replayed: 999 skipped: 1
}
