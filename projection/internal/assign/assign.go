// Package assign says which of a Shared view's partitions this process has.
//
// The broker makes one consumer active on each partition, and that is only advice:
// two processes may both think so for a while, and the store's fencing decides.
// The subscription is not durable, so it retains nothing.
package assign

import (
	"context"
	"errors"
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
	seats map[layout.Name]*seat
	// terms has the partitions on which this process is the active consumer.
	terms map[layout.Name]*Term
	// changed is closed and replaced at each change of terms.
	changed chan struct{}
	stalls  map[layout.Name]stall
}

// A Term is an unbroken time for which the broker gives a partition to this process.
type Term struct {
	Partition layout.Name
	// Life ends with the Term.
	Life context.Context
	end  context.CancelCauseFunc
}

var (
	errReplaced = errors.New("the broker has made another consumer the active one")
	errDropped  = errors.New("the consumer has been closed")
)

// WasDropped reports whether the Term has ended with its consumer, as it does when the topic is deleted.
func (t *Term) WasDropped() bool { return errors.Is(context.Cause(t.Life), errDropped) }

// A stall is another process's partition that is behind, and has stood at one place for some time.
type stall struct {
	at       mark.ID
	since    time.Time
	patience time.Duration
}

// New has entered no partition yet.
func New(broker source.CursorProvider, subscription string) *Member {
	return &Member{
		broker: broker, subscription: subscription,
		// The broker gives partitions to consumers sorted by name, so one name for all of ours makes the shares even.
		consumer: topics.ConsumerName(),
		vacated:  make(chan struct{}, 1), seats: map[layout.Name]*seat{}, terms: map[layout.Name]*Term{},
		changed: make(chan struct{}),
	}
}

// Share waits until this process's terms, which may be none, have stopped changing.
// It returns them in order, and a channel that is closed when they change again.
func (m *Member) Share(ctx context.Context) (terms []*Term, changed <-chan struct{}, err error) {
	for {
		m.mu.Lock()
		terms = slices.Collect(maps.Values(m.terms))
		changed = m.changed
		m.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		case <-time.After(settleTime):
			if m.orphaned.Load() {
				return nil, nil, fmt.Errorf("%w: %w", source.ErrReaderClosed, source.ErrClientClosed)
			}
			slices.SortFunc(terms, func(a, b *Term) int { return a.Partition.Compare(b.Partition) })
			return terms, changed, nil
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
		if !known || s.at != part.Through || m.terms[part.Partition] != nil {
			s = stall{part.Through, now, patience}
		} else if now.Sub(s.since) > s.patience {
			s.since, s.patience = now, 2*s.patience
			seat := m.seats[part.Partition]
			if seat != nil {
				m.vacate(seat)
				m.wake()
			}
		}
		stalls[part.Partition] = s
	}
	m.stalls = stalls
}

// beginTerm is called under mu.
func (m *Member) beginTerm(partition layout.Name) {
	if m.terms[partition] != nil {
		return
	}
	term := &Term{Partition: partition}
	term.Life, term.end = context.WithCancelCause(context.Background())
	m.terms[partition] = term
	m.announce()
}

// endTerm is called under mu.
func (m *Member) endTerm(partition layout.Name, cause error) {
	term := m.terms[partition]
	if term == nil {
		return
	}
	term.end(cause)
	delete(m.terms, partition)
	m.announce()
}

// announce is called under mu.
func (m *Member) announce() {
	close(m.changed)
	m.changed = make(chan struct{})
}
