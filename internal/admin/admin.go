// Package admin is the one way to Pulsar's admin API. It makes the requests, turns the
// answers into this module's values, and says what each failure means.
package admin

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/apache/pulsar-client-go/pulsaradmin"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/pulsarseek/pulsarseek/internal/layout"
)

const (
	// listPatience bounds a request that any broker can answer.
	listPatience = 10 * time.Second
	// ownerPatience bounds one for the topic's owner, which may have to load it, or be frozen.
	ownerPatience = 30 * time.Second
	// compactor is the broker's own subscription. It is acknowledged once a new compacted copy is in place.
	compactor = "__compaction"
)

// An API makes one attempt for each call. It is safe for concurrent use.
type API struct {
	client pulsaradmin.Client
}

// New touches no network.
func New(client pulsaradmin.Client) API { return API{client} }

// Complete reports whether the client is from NewClient, or wraps one.
func (a API) Complete() bool {
	_, complete := a.client.Topics().(completeTopics)
	return complete
}

// CheckName refuses a topic that the broker may take for another, as this client sends its name.
func (a API) CheckName(topic layout.Name) error {
	if strings.Contains(topic.String(), "+") && !a.Complete() {
		return errPlus
	}
	return nil
}

// Partitions lists a topic's partitions. Unlike a stock client's listing, it creates nothing.
func (a API) Partitions(ctx context.Context, topic layout.Name) ([]layout.Name, error) {
	metadata, err := get(ctx, a, request{topic: topic, patience: listPatience}, a.client.Topics().GetMetadataWithContext)
	if err != nil {
		return nil, err
	}
	if metadata.Partitions == 0 {
		return []layout.Name{topic}, nil
	}
	var names []layout.Name
	for index := range metadata.Partitions {
		names = append(names, topic.Partition(int32(index)))
	}
	return names, nil
}

// A request says what a call of the client is about.
type request struct {
	topic layout.Name
	// subscription, if set, becomes part of the name that the client is given.
	subscription string
	patience     time.Duration
}

// about is a request to the broker that owns a topic.
func about(topic layout.Name) request { return request{topic: topic, patience: ownerPatience} }

// aboutSubscription is a request whose path is that of a subscription, where the client expects a topic's.
func aboutSubscription(partition layout.Name, subscription string) request {
	return request{topic: partition, subscription: subscription, patience: ownerPatience}
}

// pathEscapes keep a name from being cleaned as a path, and its spaces from being taken for a "+" of the topic's.
var pathEscapes = strings.NewReplacer(".", "%2E", "+", "%20")

// name is the request's subject in the client's form.
func (r request) name() (*utils.TopicName, error) {
	text := r.topic.String()
	if r.subscription != "" {
		// The broker decodes a subscription's name twice, and the client escapes a topic's once.
		text += "/subscription/" + pathEscapes.Replace(url.QueryEscape(r.subscription))
	}
	return utils.GetTopicName(text)
}

// send makes one call of the client, and explains its failure.
func (a API) send(ctx context.Context, r request, call func(context.Context, utils.TopicName) error) error {
	name, err := r.name()
	if err != nil {
		return fmt.Errorf("%w: %w", errRefused, err)
	}
	bounded, cancel := context.WithTimeout(ctx, r.patience)
	defer cancel()
	err = call(bounded, *name)
	refused, answered := refusalIn(err)
	switch {
	case err == nil:
		return nil
	case answered:
		return a.explain(r.topic, refused)
	case ctx.Err() != nil:
		return ctx.Err()
	case bounded.Err() != nil:
		return Silent(r.patience)
	}
	return fmt.Errorf("admin API: %w; check Options.Admin", err)
}

// get is send for a call that has an answer.
func get[T any](ctx context.Context, a API, r request, call func(context.Context, utils.TopicName) (T, error)) (T, error) {
	var answer T
	err := a.send(ctx, r, func(ctx context.Context, name utils.TopicName) (err error) {
		answer, err = call(ctx, name)
		return err
	})
	return answer, err
}
