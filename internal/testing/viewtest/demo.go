package viewtest

import (
	"log"
	"strings"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/pulsartest"
)

// Demo is for runnable examples: it starts an in-memory broker whose topic
// "prices" holds the given "key=value" messages, and returns a client of it.
func Demo(messages ...string) (client pulsar.Client, stop func()) {
	broker, err := pulsartest.Start(pulsartest.Options{})
	Check(err)
	Check(broker.CreateTopic("prices", 0))
	for _, text := range messages {
		key, value, _ := strings.Cut(text, "=")
		_, err := broker.Append("prices", pulsartest.Entry{Messages: []pulsartest.Message{{Key: key, Payload: []byte(value)}}})
		Check(err)
	}
	client, err = direct.NewClient(testbroker.QuietOptions(broker.URL()))
	Check(err)
	return client, func() {
		client.Close()
		broker.Close()
	}
}

// Check ends an example that has an error.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
