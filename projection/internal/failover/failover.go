// Package failover keeps a Failover consumer on each of some partitions. They have
// no queue and nobody calls Receive, so the broker sends them no message.
package failover

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/topics"
)

// Name begins with the view's name, as some namespaces want a subscription's to
// begin with the role. The broker reads it as part of a URL in places, so other
// bytes than the plainest are written as "=" and two hex digits.
func Name(view, purpose string) string {
	var name strings.Builder
	for _, c := range []byte(view) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte("-_.@:", c) >= 0 {
			name.WriteByte(c)
		} else {
			fmt.Fprintf(&name, "=%02X", c)
		}
	}
	return name.String() + "-pulsarseek-" + purpose
}

// A Subscription is safe for concurrent use. The client's calls take no context, and
// block while it is disconnected, so they may go on after a method has returned.
type Subscription struct {
	client  pulsar.Client
	options func(partition string) pulsar.ConsumerOptions
	// dropped is called when a consumer has given up reconnecting. Enter replaces it.
	dropped  func(partition string)
	orphaned atomic.Bool

	mu sync.Mutex
	// consumers has nil for a partition that is being subscribed to, and is nil once closed.
	consumers map[string]pulsar.Consumer
}

// New subscribes to nothing yet.
func New(client pulsar.Client, options func(partition string) pulsar.ConsumerOptions, dropped func(partition string)) *Subscription {
	return &Subscription{client: client, options: options, dropped: dropped, consumers: map[string]pulsar.Consumer{}}
}

// Orphaned reports whether the client has been closed under it.
func (s *Subscription) Orphaned() bool { return s.orphaned.Load() }

// Enter subscribes to those of the partitions that have no consumer.
func (s *Subscription) Enter(ctx context.Context, partitions []string) error {
	var lacking []string
	s.mu.Lock()
	for _, partition := range partitions {
		if _, taken := s.consumers[partition]; !taken && s.consumers != nil {
			s.consumers[partition], lacking = nil, append(lacking, partition)
		}
	}
	s.mu.Unlock()
	return each(ctx, lacking, s.subscribe)
}

func (s *Subscription) subscribe(partition string) error {
	opts := s.options(partition)
	opts.Topic, opts.Type, opts.EnableZeroQueueConsumer = partition, pulsar.Failover, true
	opts.Interceptors = pulsar.ConsumerInterceptors{closeWatch{subscription: s, partition: partition}}
	consumer, err := s.client.Subscribe(opts)

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err != nil:
		delete(s.consumers, partition)
		return fmt.Errorf("subscribing as %q: %w", opts.SubscriptionName, err)
	case s.consumers == nil:
		go consumer.Close()
	default:
		s.consumers[partition] = consumer
	}
	return nil
}

// A closeWatch hears when a consumer is closed, which may not be our doing.
type closeWatch struct {
	pulsar.ConsumerInterceptors // none, for the other methods
	subscription                *Subscription
	partition                   string
}

func (w closeWatch) OnConsumerClose(_ pulsar.Consumer, cause error) {
	s := w.subscription
	if cause != nil {
		defer s.dropped(w.partition)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if cause == nil {
		s.orphaned.Store(s.consumers != nil)
	} else {
		delete(s.consumers, w.partition)
	}
}

// Each calls f for the consumers of the partitions.
func (s *Subscription) Each(ctx context.Context, partitions []string, f func(partition string, c pulsar.Consumer) error) error {
	return each(ctx, partitions, func(partition string) error {
		s.mu.Lock()
		consumer := s.consumers[partition]
		s.mu.Unlock()
		if consumer == nil {
			return fmt.Errorf("not subscribed as %q", s.options(partition).SubscriptionName)
		}
		return f(partition, consumer)
	})
}

// Close leaves to the background what is not done when ctx ends.
func (s *Subscription) Close(ctx context.Context) {
	s.mu.Lock()
	consumers := s.consumers
	s.consumers = nil
	s.mu.Unlock()
	_ = each(ctx, slices.Collect(maps.Keys(consumers)), func(partition string) error {
		if consumer := consumers[partition]; consumer != nil {
			consumer.Close()
		}
		return nil
	})
}

func each(ctx context.Context, partitions []string, f func(partition string) error) error {
	if len(partitions) == 0 {
		return nil
	}
	return retry.Detach(ctx, func() error {
		return topics.Each(ctx, partitions, func(_ context.Context, _ int, partition string) error { return topics.Named(partition, f(partition)) })
	})
}
