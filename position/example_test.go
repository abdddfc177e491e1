package position_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/position"
)

func ExampleOf() {
	id := pulsar.NewMessageID(12, 34, 5, 0) // from Send, or from Message.ID
	fmt.Println(position.Of(id))
	fmt.Println(position.Of(pulsar.EarliestMessageID()).IsZero())
	// Output:
	// 12:34:0:5
	// true
}

func ExampleParse() {
	for _, text := range []string{"12:34:2:5", "(12,34,2,5)", "CAwQIhgCIAU=", "12:34"} {
		p, err := position.Parse(text)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(p)
	}
	// Output:
	// 12:34:2:5
	// 12:34:2:5
	// 12:34:2:5
	// 12:34:-1:-1
}

func ExampleSetOf() {
	id := pulsar.NewMessageID(12, 34, 5, 2) // from Send
	written, err := position.SetOf("orders", id)
	if err != nil {
		log.Fatal(err)
	}
	data, err := json.Marshal(written)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(data))
	// Output:
	// {"version":1,"partitions":[{"partition":"persistent://public/default/orders-partition-2","through":"12:34:2:5"}]}
}

func ExampleSet_Merge() {
	a, _ := position.SetOf("orders-partition-0", pulsar.NewMessageID(12, 34, 0, 0))
	b, _ := position.SetOf("orders-partition-1", pulsar.NewMessageID(13, 7, 0, 1))
	both := a.Merge(b)
	for partition, p := range both.All() {
		fmt.Println(partition, p)
	}
	fmt.Println(both.Covers(a), a.Covers(both))
	// Output:
	// persistent://public/default/orders-partition-0 12:34:0:0
	// persistent://public/default/orders-partition-1 13:7:1:0
	// true false
}
