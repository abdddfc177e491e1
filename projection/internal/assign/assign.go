// Package assign says which of a Shared view's partitions this process has.
//
// The broker makes one consumer active on each partition, and that is only advice:
// two processes may both think so for a while, and the store's fencing decides.
// The subscription is not durable, so it retains nothing.
package assign

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/projection/internal/failover"
)

// settleTime is how long a share must stand before it is claimed. The broker
// tells of each partition apart, and the last owner needs a moment to save.
const settleTime = 250 * time.Millisecond

// A Member is this process among those that run a view. It competes for the partitions that it enters.
type Member struct {
	*failover.Subscription

	mu     sync.Mutex
	active map[string]bool
	// valid ends at the next change of active.
	valid  context.Context
	expire context.CancelFunc
	stalls map[string]stall
}

// A stall is another process's partition that is behind, and has stood at one place for some time.
type stall struct {
	at       mark.ID
	since    time.Time
	patience time.Duration
}

// New has entered no partition yet.
func New(client pulsar.Client, view string) *Member {
	m := &Member{active: map[string]bool{}}
	m.valid, m.expire = context.WithCancel(context.Background())
	// The broker gives partitions to consumers sorted by name, so one name for all
	// of ours makes the shares even.
	name := topics.ConsumerName()
	m.Subscription = failover.New(client, func(partition string) pulsar.ConsumerOptions {
		return pulsar.ConsumerOptions{
			SubscriptionName: failover.Name(view, "share"), SubscriptionMode: pulsar.NonDurable, Name: name,
			EventListener: listener{m, partition},
		}
	}, func(partition string) { m.set(partition, false) })
	return m
}

// Share waits until this process's partitions, which may be none, have stopped
// changing. It returns them, and a context that ends when they change again.
func (m *Member) Share(ctx context.Context) (partitions []string, valid context.Context, err error) {
	for {
		m.mu.Lock()
		partitions, valid = slices.SortedFunc(maps.Keys(m.active), mark.ComparePartitions), m.valid
		m.mu.Unlock()
		select {
		case <-valid.Done():
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		case <-time.After(settleTime):
			if m.Orphaned() {
				return nil, nil, fmt.Errorf("%w: %w", source.ErrReaderClosed, source.ErrClientClosed)
			}
			return partitions, valid, nil
		}
	}
}

// Behind is told where the other processes' partitions stand that have work left. Of one that stands
// still for patience it asks the broker again, and then ever more seldom. The broker tells nobody of a
// change that comes while it is telling of the one before (scheduleReadOnActiveConsumer), so the
// partition may be this process's.
func (m *Member) Behind(saved mark.Set, patience time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	stalls, now := map[string]stall{}, time.Now()
	for part := range saved.All() {
		s, known := m.stalls[part.Partition]
		if !known || s.at != part.Through || m.active[part.Partition] {
			s = stall{part.Through, now, patience}
		} else if now.Sub(s.since) > s.patience {
			s.since, s.patience = now, 2*s.patience
			m.Renew(part.Partition)
		}
		stalls[part.Partition] = s
	}
	m.stalls = stalls
}

func (m *Member) set(partition string, active bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.active[partition] == active {
		return
	}
	if m.active[partition] = active; !active {
		delete(m.active, partition)
	}
	m.expire()
	m.valid, m.expire = context.WithCancel(context.Background())
}

type listener struct {
	member    *Member
	partition string
}

func (l listener) BecameActive(pulsar.Consumer, string, int32)   { l.member.set(l.partition, true) }
func (l listener) BecameInactive(pulsar.Consumer, string, int32) { l.member.set(l.partition, false) }
