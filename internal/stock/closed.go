package stock

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/auth"
	"github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/prometheus/client_golang/prometheus"
)

// ConsumerClosed returns what a closed stock reader does: a *pulsar.Error with
// the result pulsar.ConsumerClosed. Only a closed consumer can make one, so this
// closes a consumer of no topics, on a client that reaches no network.
var ConsumerClosed = sync.OnceValue(func() error {
	client, err := pulsar.NewClient(pulsar.ClientOptions{
		URL: "http://none.invalid", Authentication: emptyNamespace{auth.NewAuthDisabled()},
		Logger: log.DefaultNopLogger(), MetricsRegisterer: prometheus.NewRegistry(),
	})
	if err != nil {
		return err
	}
	defer client.Close()
	consumer, err := client.Subscribe(pulsar.ConsumerOptions{TopicsPattern: "none", SubscriptionName: "none"})
	if err != nil {
		return err
	}
	consumer.Close()
	_, err = consumer.Receive(context.Background())
	return err
})

// emptyNamespace answers the client's one HTTP request, for a list of topics.
// An authentication provider with a name is the client's HTTP transport.
type emptyNamespace struct{ auth.Provider }

func (emptyNamespace) Name() string { return "none" }

func (emptyNamespace) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("[]")), ContentLength: 2}, nil
}
