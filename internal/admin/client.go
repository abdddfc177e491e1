package admin

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/apache/pulsar-client-go/pulsaradmin"
	stock "github.com/apache/pulsar-client-go/pulsaradmin/pkg/admin"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/admin/auth"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/rest"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/pulsarseek/pulsarseek/internal/durable/entries"
)

// NewClient returns a stock admin client that is complete. It can do three things more: send a "+"
// in a topic's name, send the batch index of a reset, and read the backlog quota in a topic's stats.
// Of config it uses only the URL and the API's version. All requests go through transport.
func NewClient(config *pulsaradmin.Config, transport http.RoundTripper) (pulsaradmin.Client, error) {
	transport = plusEscaper{transport}
	client, err := stock.NewPulsarClientWithAuthProvider(config, auth.NewDefaultProvider(transport))
	if err != nil {
		return nil, err
	}
	return &completeClient{
		Client: client,
		root:   utils.MakeHTTPPath(config.PulsarAPIVersion.String(), "/"),
		rest: &rest.Client{
			ServiceURL:  config.WebServiceURL,
			VersionInfo: stock.ReleaseVersion,
			HTTPClient:  &http.Client{Transport: transport},
		},
	}, nil
}

type completeClient struct {
	pulsaradmin.Client
	// rest makes the requests that the stock client has no call for. Their paths begin with root.
	rest *rest.Client
	root string
}

// Topics has the added calls. As it is a method of pulsaradmin.Client, a user's wrapper of the client passes them on.
func (c *completeClient) Topics() stock.Topics { return completeTopics{c.Client.Topics(), c} }

// TopicPolicies is a method of the stock client that pulsaradmin.Client leaves out.
func (c *completeClient) TopicPolicies(global bool) stock.TopicPolicies {
	return c.Client.(stock.TopicPoliciesProvider).TopicPolicies(global)
}

// path is that of an operation on name.
func (c *completeClient) path(name utils.TopicName, operation string) string {
	return c.root + url.PathEscape(name.GetRestPath()) + "/" + operation
}

type completeTopics struct {
	stock.Topics
	client *completeClient
}

// topicStats are the stock client's, and the fields that it drops.
type topicStats struct {
	utils.TopicStats
	QuotaBytes   *int64 `json:"backlogQuotaLimitSize"`
	QuotaSeconds *int64 `json:"backlogQuotaLimitTime"`
}

// stats leaves out the publishers, and the sizes of backlogs, which the broker takes a lock to add up.
func (t completeTopics) stats(ctx context.Context, partition utils.TopicName) (topicStats, error) {
	var stats topicStats
	query := map[string]string{"excludePublishers": "true", "subscriptionBacklogSize": "false"}
	_, err := t.client.rest.GetWithQueryParamsWithContext(ctx, t.client.path(partition, "stats"), &stats, query, true)
	return stats, err
}

// resetInBatch moves a subscription to a message inside a batch.
func (t completeTopics) resetInBatch(ctx context.Context, subscription utils.TopicName, to entries.Landing) error {
	id := map[string]int64{"ledgerId": to.Entry.Ledger, "entryId": to.Entry.Entry, "partitionIndex": -1, "batchIndex": int64(to.Slots)}
	return t.client.rest.PostWithContext(ctx, t.client.path(subscription, "resetcursor"), id)
}

// A plusEscaper keeps the broker from reading a "+" in a path as a space.
type plusEscaper struct{ next http.RoundTripper }

func (p plusEscaper) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL.RawPath = strings.ReplaceAll(request.URL.EscapedPath(), "+", "%2B")
	return p.next.RoundTrip(request)
}
