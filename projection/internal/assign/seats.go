package assign

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
)

// returnPause gives the other processes time to be dropped too, before a Member subscribes again.
const returnPause = time.Second

// A seat is this process's consumer of the share subscription on one partition. It is granted no permits, so it is sent no message.
type seat struct {
	partition layout.Name
	// cursor is under the Member's mu, and nil while it subscribes.
	cursor source.Cursor
}

// Enter subscribes to those of the partitions that have no consumer. It passes over one that has not been written to yet.
func (m *Member) Enter(ctx context.Context, partitions []layout.Name) error {
	m.mu.Lock()
	lacking := slices.DeleteFunc(slices.Clone(partitions), func(partition layout.Name) bool { return m.seats[partition] != nil })
	m.mu.Unlock()
	return topics.Each(ctx, lacking, func(ctx context.Context, _ int, partition layout.Name) error {
		err := m.sit(ctx, partition)
		if errors.Is(err, source.ErrNotFound) {
			return nil
		}
		return topics.Named(partition, err)
	})
}

func (m *Member) sit(ctx context.Context, partition layout.Name) error {
	s := &seat{partition: partition}
	m.mu.Lock()
	vacant := m.seats != nil && m.seats[partition] == nil
	if vacant {
		m.seats[partition] = s
	}
	m.mu.Unlock()
	if !vacant {
		return nil
	}
	cursor, err := m.broker.OpenCursor(ctx, source.CursorOptions{
		Partition: partition, Subscription: m.subscription, Consumer: m.consumer, Failover: true, Latest: true,
		OnActive: func(active bool) { m.elected(s, active) },
		OnLost:   func(error) { m.lose(s) },
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case err != nil:
		m.vacate(s)
	case m.seats[partition] == s:
		s.cursor = cursor
	default:
		cursor.Close()
	}
	return err
}

func (m *Member) elected(s *seat, active bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.seats[s.partition] != s:
	case active:
		m.beginTerm(s.partition)
	default:
		m.endTerm(s.partition, errReplaced)
	}
}

func (m *Member) lose(s *seat) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.vacate(s)
	m.wake()
}

// vacate is called under mu.
func (m *Member) vacate(s *seat) {
	if m.seats[s.partition] != s {
		return
	}
	delete(m.seats, s.partition)
	m.endTerm(s.partition, errDropped)
	if s.cursor != nil {
		s.cursor.Close()
	}
}

func (m *Member) wake() {
	select {
	case m.vacated <- struct{}{}:
	default:
	}
}

// Keep enters the partitions that list gives whenever a consumer has been lost, until ctx
// ends or the client is closed. It reports on each attempt.
func (m *Member) Keep(ctx context.Context, list func(context.Context) ([]layout.Name, error), report func(error)) {
	for {
		select {
		case <-m.vacated:
		case <-ctx.Done():
			return
		}
		if !retry.Sleep(ctx, returnPause) {
			return
		}
		listed, err := list(ctx)
		if err == nil {
			err = m.Enter(ctx, listed)
		}
		if ctx.Err() != nil {
			return
		}
		report(err)
		if errors.Is(err, source.ErrClientClosed) {
			m.orphan()
			return
		}
		if err != nil {
			m.wake()
		}
	}
}

// orphan makes Share fail, as the client has been closed.
func (m *Member) orphan() {
	m.orphaned.Store(true)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.announce()
}

// Close does not block.
func (m *Member) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.seats {
		m.vacate(s)
	}
	m.seats = nil
}
