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
	"sync/atomic"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
)

// settleTime is how long a share must stand before it is claimed. The broker
// tells of each partition apart, and the last owner needs a moment to save.
const settleTime = 250 * time.Millisecond

// A Member is this process among those that run a view. It competes for the partitions that it enters.
type Member struct {
	broker                 source.CursorProvider
	subscription, consumer string
	// vacated gets a token when a consumer has been lost.
	vacated chan struct{}
	// orphaned says that the client has been closed.
	orphaned atomic.Bool

	mu sync.Mutex
	// seats is nil once closed.
	seats  map[layout.Name]*seat
	active map[layout.Name]bool
	// valid ends at the next change of active.
	valid  context.Context
	expire context.CancelFunc
	stalls map[layout.Name]stall
}

// A stall is another process's partition that is behind, and has stood at one place for some time.
type stall struct {
	at       mark.ID
	since    time.Time
	patience time.Duration
}

// New has entered no partition yet.
func New(broker source.CursorProvider, subscription string) *Member {
	m := &Member{
		broker: broker, subscription: subscription,
		// The broker gives partitions to consumers sorted by name, so one name for all of ours makes the shares even.
		consumer: topics.ConsumerName(),
		vacated:  make(chan struct{}, 1), seats: map[layout.Name]*seat{}, active: map[layout.Name]bool{},
	}
	m.valid, m.expire = context.WithCancel(context.Background())
	return m
}

// Share waits until this process's partitions, which may be none, have stopped
// changing. It returns them, and a context that ends when they change again.
func (m *Member) Share(ctx context.Context) (partitions []layout.Name, valid context.Context, err error) {
	for {
		m.mu.Lock()
		partitions, valid = slices.SortedFunc(maps.Keys(m.active), layout.Name.Compare), m.valid
		m.mu.Unlock()
		select {
		case <-valid.Done():
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		case <-time.After(settleTime):
			if m.orphaned.Load() {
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
	stalls, now := map[layout.Name]stall{}, time.Now()
	for part := range saved.All() {
		s, known := m.stalls[part.Partition]
		if !known || s.at != part.Through || m.active[part.Partition] {
			s = stall{part.Through, now, patience}
		} else if now.Sub(s.since) > s.patience {
			s.since, s.patience = now, 2*s.patience
			if seat := m.seats[part.Partition]; seat != nil {
				m.vacate(seat)
				m.wake()
			}
		}
		stalls[part.Partition] = s
	}
	m.stalls = stalls
}

// set is called under mu.
func (m *Member) set(partition layout.Name, active bool) {
	if m.active[partition] == active {
		return
	}
	if active {
		m.active[partition] = true
	} else {
		delete(m.active, partition)
	}
	m.expire()
	m.valid, m.expire = context.WithCancel(context.Background())
}
