// Package failover keeps a Failover consumer on each of some partitions. They have
// no queue and nobody calls Receive, so the broker sends them no message.
package failover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/backoff"

	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/stock"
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
	// lost hears of each consumer that loses its connection, and dropped gets a token then.
	lost     func(partition string)
	dropped  chan struct{}
	orphaned atomic.Bool

	mu sync.Mutex
	// members is nil once closed.
	members map[string]*member
}

// A member is one partition's consumer. It hears when that is disconnected or closed, which may not be our doing.
type member struct {
	pulsar.ConsumerInterceptors // none, for the other methods
	subscription                *Subscription
	partition                   string

	// These are under the subscription's mu. A lost consumer is kept until it is
	// replaced, because only an open one hears that the client is closed.
	consumer pulsar.Consumer // nil while it subscribes
	lost     bool
}

// New subscribes to nothing yet. With lost, a consumer does not reconnect, as that would
// create a deleted topic again: Keep replaces it. Without, it does, as a seek needs.
func New(client pulsar.Client, options func(partition string) pulsar.ConsumerOptions, lost func(partition string)) *Subscription {
	return &Subscription{client: client, options: options, lost: lost, dropped: make(chan struct{}, 1), members: map[string]*member{}}
}

// deleteGrace lets a broker finish deleting a topic whose consumers it has closed.
const deleteGrace = time.Second

// Keep replaces lost consumers of the partitions that list still gives, until ctx
// ends or the client is closed. It reports on each attempt.
func (s *Subscription) Keep(ctx context.Context, list func(context.Context) ([]string, error), report func(error)) {
	for !s.Orphaned() {
		select {
		case <-s.dropped:
		case <-ctx.Done():
			return
		}
		s.mu.Lock()
		lost := slices.DeleteFunc(slices.Collect(maps.Values(s.members)), func(m *member) bool { return !m.lost })
		s.mu.Unlock()
		if !retry.Sleep(ctx, deleteGrace) || s.Orphaned() {
			return
		}
		listed, err := list(ctx)
		if err == nil {
			s.release(lost)
			err = s.Enter(ctx, listed)
		}
		if errors.Is(err, source.ErrClientClosed) {
			s.orphaned.Store(true)
		} else if err != nil {
			s.noteDrop()
		}
		if ctx.Err() == nil {
			report(err)
		}
	}
}

// Renew has Keep replace a partition's consumer.
func (s *Subscription) Renew(partition string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m := s.members[partition]; m != nil && m.consumer != nil {
		m.lost = true
		s.noteDrop()
	}
}

func (s *Subscription) noteDrop() {
	select {
	case s.dropped <- struct{}{}:
	default:
	}
}

func (s *Subscription) release(lost []*member) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range lost {
		if s.members[m.partition] == m {
			if delete(s.members, m.partition); m.consumer != nil {
				go m.consumer.Close()
			}
		}
	}
}

// Orphaned reports whether the client has been closed under it.
func (s *Subscription) Orphaned() bool { return s.orphaned.Load() }

// Enter subscribes to those of the partitions that have no consumer.
func (s *Subscription) Enter(ctx context.Context, partitions []string) error {
	var lacking []*member
	s.mu.Lock()
	for _, partition := range partitions {
		if s.members != nil && s.members[partition] == nil {
			s.members[partition] = &member{subscription: s, partition: partition}
			lacking = append(lacking, s.members[partition])
		}
	}
	s.mu.Unlock()
	return each(ctx, lacking, func(m *member) error { return topics.Named(m.partition, m.subscribe()) })
}

func (m *member) subscribe() error {
	s := m.subscription
	opts := s.options(m.partition)
	opts.Topic, opts.Type, opts.EnableZeroQueueConsumer = m.partition, pulsar.Failover, true
	opts.Interceptors, opts.BackOffPolicyFunc = pulsar.ConsumerInterceptors{m}, m.disconnected
	if s.lost != nil {
		opts.MaxReconnectToBroker = new(uint)
	}
	consumer, err := s.client.Subscribe(opts)

	s.mu.Lock()
	defer s.mu.Unlock()
	switch current := s.members[m.partition] == m; {
	case err != nil:
		if current {
			delete(s.members, m.partition)
		}
		return fmt.Errorf("subscribing as %q: %w", opts.SubscriptionName, stock.Classify(err))
	case current:
		m.consumer = consumer
	default:
		go consumer.Close()
	}
	return nil
}

// disconnected is called as a reconnect would begin. Nothing else tells of that.
func (m *member) disconnected() backoff.Policy {
	if s := m.subscription; s.lost != nil {
		s.mu.Lock()
		current := s.members[m.partition] == m
		m.lost = true
		s.mu.Unlock()
		if current {
			s.lost(m.partition)
			s.noteDrop()
		}
	}
	return retry.Work()
}

func (m *member) OnConsumerClose(_ pulsar.Consumer, cause error) {
	s := m.subscription
	s.mu.Lock()
	defer s.mu.Unlock()
	if cause == nil && s.members[m.partition] == m && m.consumer != nil {
		s.orphaned.Store(true)
	}
}

// Each calls f for the consumers of the partitions.
func (s *Subscription) Each(ctx context.Context, partitions []string, f func(partition string, c pulsar.Consumer) error) error {
	return each(ctx, partitions, func(partition string) error {
		var consumer pulsar.Consumer
		s.mu.Lock()
		if m := s.members[partition]; m != nil && !m.lost {
			consumer = m.consumer
		}
		s.mu.Unlock()
		if consumer == nil {
			return fmt.Errorf("%s: not connected as %q", partition, s.options(partition).SubscriptionName)
		}
		return topics.Named(partition, f(partition, consumer))
	})
}

// Close leaves to the background what is not done when ctx ends.
func (s *Subscription) Close(ctx context.Context) {
	var consumers []pulsar.Consumer
	s.mu.Lock()
	for _, m := range s.members {
		if m.consumer != nil {
			consumers = append(consumers, m.consumer)
		}
	}
	s.members = nil
	s.mu.Unlock()
	_ = each(ctx, consumers, func(c pulsar.Consumer) error {
		c.Close()
		return nil
	})
}

func each[T any](ctx context.Context, items []T, f func(T) error) error {
	if len(items) == 0 {
		return nil
	}
	return retry.Detach(ctx, func() error {
		return topics.Each(ctx, items, func(_ context.Context, _ int, item T) error { return f(item) })
	})
}
