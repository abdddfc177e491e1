package feed

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pulsarseek/pulsarseek/direct/internal/link"
	"github.com/pulsarseek/pulsarseek/direct/internal/tail"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// A signal wakes one waiter, and is never missed.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// A subscription is one non-durable cursor, and the entries that have come from
// it. The connection fills the queue, and one goroutine empties it.
type subscription struct {
	name      string
	from      tail.Place // inclusive
	compacted bool
	role      role
	// oneQuestion says that it is there only to be asked for its end, once.
	oneQuestion bool
	account     *account // nil if permits alone bound the queue
	wake        signal
	origin      *origin
	consumer    *link.Consumer
	load        atomic.Pointer[load] // set once it is attached

	mu      sync.Mutex
	queue   []*entry
	permits tail.Permits
	// received is the furthest entry that has come, whether or not it was queued.
	received tail.Place
	// noted is the status, but for the fields that statusLocked works out.
	noted tail.Status
}

// attach may be called again if the broker has refused it.
func (s *subscription) attach(ctx context.Context, conn *link.Conn, config *source.Config) error {
	s.mu.Lock()
	s.consumer = conn.NewConsumer(s)
	s.permits = tail.Permits{}
	s.received = tail.Start
	s.noted = tail.Status{Attached: true}
	s.mu.Unlock()

	initial := wire.Latest
	if s.from == tail.Start {
		initial = wire.Earliest
	}
	return s.consumer.Subscribe(ctx, &wire.Subscribe{
		Topic:         s.origin.name.String(),
		Subscription:  s.name,
		NonDurable:    true,
		NoCreate:      true,
		Start:         link.EntryID(s.from),
		Initial:       initial,
		ReadCompacted: s.compacted,
		ConsumerName:  config.Name,
		Properties:    wire.Properties(config.Properties),
		Schema:        declared(config.Schema),
	})
}

func (s *subscription) conn() *link.Conn { return s.consumer.Conn() }

// close drops the queue, and never blocks.
func (s *subscription) close() {
	s.mu.Lock()
	queue := s.queue
	s.queue = nil
	s.noted.Queued = 0
	s.leaveLocked()
	s.mu.Unlock()
	if s.account != nil {
		var total charge
		for _, e := range queue {
			total = total.plus(e.charge)
		}
		s.account.refund(total)
	}
}

// leaveLocked leaves the broker, and keeps the queue.
func (s *subscription) leaveLocked() {
	s.noted.Closed = true
	s.consumer.Close()
}

// giveWay leaves the broker for the sake of another subscription.
func (s *subscription) giveWay() {
	defer s.wake.raise()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.noted.Closed {
		s.noted.GaveWay = true
		s.leaveLocked()
	}
}

func (s *subscription) Receive(m *wire.Message, payload []byte) {
	e := newEntry(s.origin, m, payload)
	defer s.wake.raise()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.received = tail.Later(s.received, e.at)
	if s.noted.Closed {
		return
	}
	if s.account != nil {
		cost, admitted := s.account.admit(e.weight)
		if !admitted {
			// Permits cannot be taken back, so this is the only way to stop the broker.
			s.noted.Refused = e.weight
			s.noted.RefusedAt = e.at
			s.leaveLocked()
			return
		}
		e.charge = cost
	}
	s.queue = append(s.queue, e)
	s.noted.Queued += int64(e.slots)
	if e.err != nil && !errors.Is(e.err, source.ErrFormat) {
		s.noted.Miscounted = true
	}
	e.starved = s.permits.Spend(e.slots, s.consumer.Age)
}

func (s *subscription) EndOfTopic() {
	defer s.wake.raise()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noted.Terminated = true
}

func (s *subscription) Detached(cause error) {
	defer s.wake.raise()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noted.Err = cause
	s.noted.Unloaded = errors.Is(cause, link.ErrConsumerClosed)
	load := s.load.Load()
	if load != nil {
		load.ended.Store(true)
	}
}

func (s *subscription) status() tail.Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.statusLocked()
}

func (s *subscription) statusLocked() tail.Status {
	status := s.noted
	status.Permits = s.permits.Outstanding()
	status.Over = status.Closed || status.Err != nil || s.conn().Err() != nil
	if len(s.queue) > 0 {
		status.Front = s.queue[0].at
		status.Back = s.queue[len(s.queue)-1].at
	}
	return status
}

func (s *subscription) isOver() bool { return s.status().Over }

func (s *subscription) furthestReceived() tail.Place {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.received
}

// front returns the first entry of the queue, or nil.
func (s *subscription) front() *entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 {
		return nil
	}
	return s.queue[0]
}

// pop removes the first entry of the queue and returns it, or else nil.
func (s *subscription) pop() *entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 {
		return nil
	}
	e := s.queue[0]
	s.queue[0] = nil
	s.queue = s.queue[1:]
	s.noted.Queued -= int64(e.slots)
	return e
}

// grant raises the outstanding permits to want.
func (s *subscription) grant(want int64) {
	s.mu.Lock()
	more := s.permits.Raise(want, time.Now())
	s.mu.Unlock()
	if more > 0 {
		s.consumer.Permit(more)
	}
}

// askEnd asks for the last message, and where the cursor stands.
func (s *subscription) askEnd(ctx context.Context) (tail.Answer, error) {
	answer, _, err := s.consumer.Position(ctx)
	return answer, err
}
