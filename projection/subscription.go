package projection

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/backoff"
	"golang.org/x/sync/errgroup"
)

// parallelCalls bounds the requests that one subscription has at the broker.
const parallelCalls = 8

// subscriptionName begins with the view's name, as some namespaces want it to
// begin with the role. The broker reads it as part of a URL in places, so other
// bytes than the plainest are written as "=" and two hex digits.
func subscriptionName(view, purpose string) string {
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

// A subscription is a Failover consumer on each of some partitions. They have no
// queue and nobody calls Receive, so the broker sends them no message.
type subscription struct {
	client pulsar.Client
	// options gives what differs between a hold and a group.
	options func(partition string) pulsar.ConsumerOptions
	// orphaned is set once the client has been closed under it.
	orphaned atomic.Bool

	mu sync.Mutex
	// consumers has nil for a partition that is being subscribed to, and is nil once closed.
	consumers map[string]pulsar.Consumer
}

func newSubscription(client pulsar.Client, options func(partition string) pulsar.ConsumerOptions) *subscription {
	return &subscription{client: client, options: options, consumers: map[string]pulsar.Consumer{}}
}

// enter subscribes to those of the partitions that have no consumer.
func (s *subscription) enter(ctx context.Context, partitions []string) error {
	return detach(ctx, func() error {
		var calls errgroup.Group
		calls.SetLimit(parallelCalls)
		for _, partition := range partitions {
			if s.reserve(partition) {
				calls.Go(func() error { return s.subscribe(partition) })
			}
		}
		return calls.Wait()
	})
}

func (s *subscription) reserve(partition string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, taken := s.consumers[partition]; taken || s.consumers == nil {
		return false
	}
	s.consumers[partition] = nil
	return true
}

func (s *subscription) subscribe(partition string) error {
	opts := s.options(partition)
	opts.Topic, opts.Type, opts.EnableZeroQueueConsumer = partition, pulsar.Failover, true
	opts.Interceptors = pulsar.ConsumerInterceptors{closeWatch{subscription: s, partition: partition}}
	consumer, err := s.client.Subscribe(opts)

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err != nil:
		delete(s.consumers, partition)
		return fmt.Errorf("subscribing to %s as %q: %w", partition, opts.SubscriptionName, err)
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
	subscription                *subscription
	partition                   string
}

func (w closeWatch) OnConsumerClose(_ pulsar.Consumer, cause error) {
	s := w.subscription
	s.mu.Lock()
	defer s.mu.Unlock()
	if cause == nil {
		s.orphaned.Store(s.consumers != nil)
	} else {
		delete(s.consumers, w.partition) // it gave up reconnecting, and the next enter replaces it
	}
}

// each calls f for every consumer. The client's calls take no context, and block
// while it is disconnected, so they may go on after ctx has ended.
func (s *subscription) each(ctx context.Context, f func(partition string, c pulsar.Consumer) error) error {
	s.mu.Lock()
	consumers := maps.Clone(s.consumers)
	s.mu.Unlock()
	return callEach(ctx, consumers, f)
}

func (s *subscription) close(ctx context.Context) {
	s.mu.Lock()
	consumers := s.consumers
	s.consumers = nil
	s.mu.Unlock()
	_ = callEach(ctx, consumers, func(_ string, c pulsar.Consumer) error { // the rest close in the background
		c.Close()
		return nil
	})
}

func callEach(ctx context.Context, consumers map[string]pulsar.Consumer, f func(string, pulsar.Consumer) error) error {
	return detach(ctx, func() error {
		var calls errgroup.Group
		calls.SetLimit(parallelCalls)
		for partition, consumer := range consumers {
			if consumer != nil {
				calls.Go(func() error {
					if err := f(partition, consumer); err != nil {
						return fmt.Errorf("%s: %w", partition, err)
					}
					return nil
				})
			}
		}
		return calls.Wait()
	})
}

// redial paces a consumer's reconnects. The client's own waits grow to a minute.
type redial struct{ failures int }

func newRedial() backoff.Policy { return &redial{} }

func (r *redial) Next() time.Duration {
	r.failures++
	return pauseAfter(r.failures)
}

func (r *redial) IsMaxBackoffReached() bool { return false }

func (r *redial) Reset() { r.failures = 0 }
