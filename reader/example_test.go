package reader_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

var noon = time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC)

// shop starts an in-memory broker whose topic "orders" has a message for each of four minutes from noon.
func shop() (broker *pulsartest.Broker, client pulsar.Client, stop func()) {
	broker, err := pulsartest.Start(pulsartest.Options{EntryIndex: true})
	check(err)
	check(broker.CreateTopic("orders", 0))
	for i := range 4 {
		order(broker, i)
	}
	client, err = direct.NewClient(pulsar.ClientOptions{URL: broker.URL()})
	check(err)
	return broker, client, func() {
		client.Close()
		broker.Close()
	}
}

func order(broker *pulsartest.Broker, n int) {
	_, err := broker.Append("orders", pulsartest.Entry{
		PublishTime: noon.Add(time.Duration(n) * time.Minute),
		Messages:    []pulsartest.Message{{Payload: fmt.Appendf(nil, "order %d", n)}},
	})
	check(err)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func replay(ctx context.Context, client pulsar.Client) error {
	r, err := reader.Open(ctx, client, reader.Options{
		Topics: []string{"orders"},
		From:   seek.Time(noon.Add(2 * time.Minute)),
		Until:  seek.Latest(),
	})
	if err != nil {
		return err
	}
	defer r.Close()
	for m, err := range r.All(ctx) {
		if err != nil {
			return err
		}
		fmt.Println(string(m.Payload()))
	}
	return nil
}

// Replay a topic from a time to its end as of now.
func Example() {
	_, client, stop := shop()
	defer stop()
	check(replay(context.Background(), client))
	// Output:
	// order 2
	// order 3
}

func printLastHour(ctx context.Context, url string) error {
	client, err := direct.NewClient(pulsar.ClientOptions{URL: url})
	if err != nil {
		return err
	}
	defer client.Close()
	r, err := reader.Open(ctx, client, reader.Options{
		Topics: []string{"orders"},
		From:   seek.Time(time.Now().Add(-time.Hour)),
		Until:  seek.Latest(), // leave it out to follow the topic
	})
	if err != nil {
		return err
	}
	defer r.Close()
	for m, err := range r.All(ctx) {
		if err != nil {
			return err
		}
		fmt.Println(string(m.Payload()))
	}
	return nil
}

func ExampleOpen() {
	broker, _, stop := shop()
	defer stop()
	_, err := broker.Append("orders", pulsartest.Entry{Messages: []pulsartest.Message{{Payload: []byte("a fresh order")}}})
	check(err)
	check(printLastHour(context.Background(), broker.URL()))
	// Output: a fresh order
}

func ExampleResolve() {
	_, client, stop := shop()
	defer stop()
	ctx := context.Background()
	lastTwo, err := reader.Resolve(ctx, client, []string{"orders"}, seek.Last(2))
	check(err)
	end, err := reader.Resolve(ctx, client, []string{"orders"}, seek.Latest())
	check(err)
	fmt.Println(end.Covers(lastTwo), lastTwo.Covers(end))
	// Output: true false
}

func ExampleReader_Seek() {
	_, client, stop := shop()
	defer stop()
	ctx := context.Background()
	r, err := reader.Open(ctx, client, reader.Options{Topics: []string{"orders"}, From: seek.Latest()})
	check(err)
	defer r.Close()

	check(r.Seek(ctx, seek.Last(2)))
	for {
		more, err := r.HasNext(ctx)
		check(err)
		if !more {
			break
		}
		m, err := r.Next(ctx)
		check(err)
		fmt.Println(string(m.Payload()))
	}
	// Output:
	// order 2
	// order 3
}

// Save the position, and go on from it in another reader.
func ExampleReader_Position() {
	_, client, stop := shop()
	defer stop()
	ctx := context.Background()
	r, err := reader.Open(ctx, client, reader.Options{Topics: []string{"orders"}})
	check(err)
	_, err = r.Next(ctx)
	check(err)
	saved, err := json.Marshal(r.Position())
	check(err)
	check(r.Close())

	var at position.Set
	check(json.Unmarshal(saved, &at))
	r, err = reader.Open(ctx, client, reader.Options{Topics: []string{"orders"}, From: seek.Resume(at)})
	check(err)
	defer r.Close()
	m, err := r.Next(ctx)
	check(err)
	fmt.Println(string(m.Payload()))
	// Output: order 1
}

// Process messages concurrently, and learn when all up to the head is done.
func ExampleReader_WaitFor() {
	_, client, stop := shop()
	defer stop()
	ctx := context.Background()
	process := func(reader.Message) {}

	r, err := reader.Open(ctx, client, reader.Options{Topics: []string{"orders"}, TrackDone: true})
	check(err)
	defer r.Close()
	go func() {
		for m, err := range r.All(ctx) {
			if err != nil {
				return
			}
			go func() {
				process(m)
				r.Done(m)
			}()
		}
	}()
	head, err := r.Head(ctx)
	check(err)
	check(r.WaitFor(ctx, head))
	fmt.Println("caught up:", r.Watermark().Covers(head))
	// Output: caught up: true
}

// Go on past messages that retention removed before they were read.
func ExampleReader_Skip() {
	broker, client, stop := shop()
	defer stop()
	ctx := context.Background()
	saved, err := reader.Resolve(ctx, client, []string{"orders"}, seek.Last(2))
	check(err)
	check(broker.RollLedger("orders"))
	check(broker.Trim("orders"))
	order(broker, 4)
	r, err := reader.Open(ctx, client, reader.Options{Topics: []string{"orders"}, From: seek.Resume(saved)})
	check(err)
	defer r.Close()

	m, err := r.Next(ctx)
	var lost *reader.LostError
	if errors.As(err, &lost) {
		fmt.Println("lost messages of", lost.Partition)
		check(r.Skip(err))
		m, err = r.Next(ctx)
	}
	check(err)
	fmt.Println(string(m.Payload()))
	// Output:
	// lost messages of persistent://public/default/orders
	// order 4
}

// Gather batches without waiting for one to fill.
func ExampleReader_TryNext() {
	_, client, stop := shop()
	defer stop()
	ctx := context.Background()
	r, err := reader.Open(ctx, client, reader.Options{Topics: []string{"orders"}, Until: seek.Latest()})
	check(err)
	defer r.Close()

	total := 0
	for first, err := range r.All(ctx) {
		check(err)
		batch := []reader.Message{first}
		for len(batch) < 100 {
			m, ok := r.TryNext()
			if !ok {
				break
			}
			batch = append(batch, m)
		}
		total += len(batch)
	}
	fmt.Println(total, "orders")
	// Output: 4 orders
}

func ExampleReader_Status() {
	_, client, stop := shop()
	defer stop()
	r, err := reader.Open(context.Background(), client, reader.Options{Topics: []string{"orders"}, From: seek.Latest()})
	check(err)
	defer r.Close()

	for _, p := range r.Status().Partitions {
		fmt.Println(p.Partition, "is behind by", p.Lag)
	}
	// Output: persistent://public/default/orders is behind by 0s, 0 messages
}

func ExampleCompat() {
	_, client, stop := shop()
	defer stop()
	opts := pulsar.ReaderOptions{Topic: "orders", StartMessageID: pulsar.EarliestMessageID()}

	r, err := reader.Compat(client, opts) // was: client.CreateReader(opts)
	check(err)
	defer r.Close()
	check(r.SeekByTime(noon.Add(3 * time.Minute)))
	for r.HasNext() {
		m, err := r.Next(context.Background())
		check(err)
		fmt.Println(string(m.Payload()))
	}
	// Output: order 3
}
