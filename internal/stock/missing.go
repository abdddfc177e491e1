package stock

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// The client creates a topic that it subscribes to, and says of any name that it is a
// topic. Only the namespace's list shows that one is missing, and only a consumer of
// a pattern asks for that list.

const (
	// listPatience ends the wait for a list that the role may not see, which the client would ask for until its timeout.
	listPatience = 2 * time.Second
	// listLag is how long another broker's list may take to show a new topic.
	listLag = 250 * time.Millisecond
)

var (
	errNotListed = fmt.Errorf("%w: its namespace does not list it: check the name, or create the topic first; "+
		"a broker may also delete one that is inactive", source.ErrNotFound)
	// errCodeless is a refusal through Pulsar's proxy, which sends it in a form whose code the client does not read.
	errCodeless = errors.New("the proxy has refused a request for the topic's partitions, and a stock client does not show why")
)

// checkExists is for a name that the client takes for a topic without partitions. It asks once for each.
func (s *stockSource) checkExists(ctx context.Context, topic layout.Name) error {
	isPartition := topic.IsPartition() // a broker creates none without its topic
	_, checked := s.existing.Load(topic)
	if s.config.CreatesTopics || isPartition || checked || s.unlistable.Load() {
		return nil
	}
	err := s.checkListed(ctx, topic)
	if err == nil {
		s.existing.Store(topic, true)
	}
	return err
}

// explainRefusal turns errCodeless into source.ErrNotFound if that is what it stands for.
func (s *stockSource) explainRefusal(ctx context.Context, name layout.Name, refusal error) error {
	if !errors.Is(refusal, errCodeless) {
		return refusal
	}
	if err := s.checkListed(ctx, name); err != nil {
		return err
	}
	return refusal
}

// checkListed returns errNotListed only if two lists lack the topic that name is, or is a partition of.
func (s *stockSource) checkListed(ctx context.Context, name layout.Name) error {
	namespace, local := name.Namespace(), name.Topic().Local()
	if strings.Contains(local, "/") || strings.Contains(local, "__") {
		return nil // a pattern cannot name it, or it may be one of the broker's own, which lists leave out
	}
	pattern := "persistent://" + namespace + "/" + regexp.QuoteMeta(local) + "$"
	for _, delay := range []time.Duration{0, listLag} {
		retry.Sleep(ctx, delay)
		bounded, cancel := context.WithTimeout(ctx, listPatience)
		listed, err := s.matches(bounded, pattern, name.IsPartition())
		silent := bounded.Err() != nil
		cancel()
		if silent && ctx.Err() == nil {
			s.unlistable.Store(true)
		}
		if listed || err != nil {
			return ctx.Err() // only a list without the topic shows anything
		}
	}
	return errNotListed
}

// matches subscribes to a pattern for a moment, which creates nothing, and reports whether it has a topic.
func (s *stockSource) matches(ctx context.Context, pattern string, partitioned bool) (bool, error) {
	return call(ctx, s, func() (bool, error) {
		schema := &askedSchema{}
		consumer, err := s.client.Subscribe(pulsar.ConsumerOptions{
			TopicsPattern:    pattern,
			Name:             s.config.Name,
			Properties:       s.config.Properties,
			SubscriptionName: s.subscriptionName(),
			SubscriptionMode: pulsar.NonDurable,
			Schema:           schema,
			Decryption:       s.decryption(),
			// It must not reconnect, as the client deadlocks if it does while it is being made.
			MaxReconnectToBroker: new(uint),
			ReceiverQueueSize:    1,
			MessageChannel:       make(chan pulsar.ConsumerMessage),
			// The client refuses this for a partitioned topic, rather than subscribe to each partition.
			EnableZeroQueueConsumer: partitioned,
			// The end of a terminated topic is announced to a consumer with no backlog, and costs the connection.
			SubscriptionInitialPosition: pulsar.SubscriptionPositionEarliest,
		})
		if err != nil {
			return false, err // the list has not come, or a topic in it has refused the consumer
		}
		consumer.Close()
		return schema.asked.Load() > 1, nil
	}, nil)
}

// An askedSchema counts how often the client looks at it: once as it checks the options, and again for each subscription.
type askedSchema struct {
	noSchema
	asked atomic.Int32
}

func (a *askedSchema) GetSchemaInfo() *pulsar.SchemaInfo {
	a.asked.Add(1)
	return nil
}
