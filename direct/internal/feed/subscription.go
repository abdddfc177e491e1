package feed

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pulsarseek/pulsarseek/direct/internal/link"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// latest, as a place to read from, is after all that has been written.
var latest = place{math.MaxInt64, math.MaxInt64}

var errClosed = errors.New("the stream is closed")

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
	from      place // inclusive
	compacted bool
	role      role
	// oneQuestion says that it is there only to be asked for its end, once.
	oneQuestion bool
	account     *account // nil if permits alone bound the queue
	wake        signal
	origin      *origin
	conn        *link.Conn
	id          uint64
	load        atomic.Pointer[load] // set once it is attached

	mu     sync.Mutex
	queue  []*entry
	state  subscriptionState
	grants grants
	closed bool
	// abort ends the wait for the answer to Subscribe, which a migrated topic never sends.
	abort context.CancelCauseFunc
}

type subscriptionState struct {
	permits int64 // granted and not yet used; negative after a large batch
	queued  int64 // messages
	// received is the furthest entry that has come, whether or not it was queued.
	received place
	// refused is the weight of an entry for which there was no room. The
	// subscription has closed itself then, and the queue ends before that entry.
	refused   int64
	refusedAt place
	// miscounted says that an entry was too damaged to show how many permits it
	// used. The broker may be owed any number, so only a new cursor is sure to go on.
	miscounted bool
	gaveWay    bool // it has closed itself for the sake of another
	terminated bool
	err        error // why nothing more will be queued
}

func (s *subscription) attach(ctx context.Context, conn *link.Conn, config *source.Config) error {
	id := conn.NewID()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	s.mu.Lock()
	s.conn, s.id, s.state, s.abort = conn, id, subscriptionState{received: start}, abort
	s.grants = grants{}
	s.mu.Unlock()
	from, initial := wire.EntryID(s.from.ledger, s.from.entry), wire.Latest
	if s.from == start {
		initial = wire.Earliest
	}
	conn.Attach(id, s)
	_, err := link.Call[*wire.Success](ctx, conn, func(request uint64) wire.Command {
		return &wire.Subscribe{
			RequestID: request, ConsumerID: id, Topic: s.origin.name.String(), Subscription: s.name,
			NonDurable: true, NoCreate: true, Start: &from, Initial: initial, ReadCompacted: s.compacted,
			ConsumerName: config.Name, Properties: wire.Properties(config.Properties), Schema: declared(config.Schema),
		}
	})
	if refusal := (*source.Refusal)(nil); errors.As(err, &refusal) {
		conn.Detach(id)
	} else if err != nil {
		s.detach() // the broker may yet accept it
	}
	return err
}

func (s *subscription) detach() {
	if s.conn.Detach(s.id) != nil {
		s.conn.Send(&wire.CloseConsumer{ConsumerID: s.id, RequestID: s.conn.NewID()})
	}
}

// close drops the queue, and never blocks.
func (s *subscription) close() {
	s.mu.Lock()
	queue := s.queue
	s.queue, s.state.queued, s.closed = nil, 0, true
	s.mu.Unlock()
	s.detach()
	if s.account != nil {
		var total charge
		for _, e := range queue {
			total = total.plus(e.charge)
		}
		s.account.refund(total)
	}
}

func (s *subscription) isClosed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}

func (s *subscription) isOver() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed || s.state.err != nil || s.conn.Err() != nil
}

// isUnloaded reports whether the broker has closed the subscription and kept the connection.
func (s *subscription) isUnloaded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Is(s.state.err, link.ErrConsumerClosed)
}

func (s *subscription) Receive(m *wire.Message, payload []byte) {
	e := newEntry(s.origin, m, payload)
	defer s.wake.raise()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.received = later(s.state.received, e.at)
	if s.closed {
		return
	}
	if s.account != nil {
		var admitted bool
		if e.charge, admitted = s.account.admit(e.weight); !admitted {
			// Permits cannot be taken back, so this is the only way to stop the broker.
			s.state.refused, s.state.refusedAt, s.closed = e.weight, e.at, true
			s.detach()
			return
		}
	}
	s.queue = append(s.queue, e)
	s.state.queued += int64(e.slots)
	s.state.permits -= int64(e.slots)
	s.state.miscounted = s.state.miscounted || e.err != nil && !errors.Is(e.err, source.ErrFormat)
	e.starved = s.grants.spend(e.slots, s.conn.RoundTrip)
}

func (s *subscription) EndOfTopic() {
	defer s.wake.raise()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.terminated = true
}

func (s *subscription) Detached(cause error) {
	defer s.wake.raise()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.err = cause
	if l := s.load.Load(); l != nil {
		l.ended.Store(true)
	}
	s.abort(cause)
}

// front returns the first entry of the queue, or nil, and the state at that moment.
func (s *subscription) front() (*entry, subscriptionState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 {
		return nil, s.state
	}
	return s.queue[0], s.state
}

// back is the last entry of the queue, or start.
func (s *subscription) back() place {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 {
		return start
	}
	return s.queue[len(s.queue)-1].at
}

// pop removes the front, and reports whether close has not done so already.
func (s *subscription) pop() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 {
		return false
	}
	s.state.queued -= int64(s.queue[0].slots)
	s.queue[0], s.queue = nil, s.queue[1:]
	return true
}

// grant raises the outstanding permits to want.
func (s *subscription) grant(want int64) {
	s.mu.Lock()
	more := min(want-s.state.permits, math.MaxInt32)
	if more > 0 {
		s.state.permits += more
		s.grants.add(more, time.Now())
	}
	s.mu.Unlock()
	if more > 0 {
		s.conn.Send(&wire.Flow{ConsumerID: s.id, Permits: uint32(more)})
	}
}

func (s *subscription) acknowledge(through place) {
	s.conn.Send(&wire.Ack{ConsumerID: s.id, Kind: wire.Cumulative, IDs: []wire.MessageID{wire.EntryID(through.ledger, through.entry)}})
}

// An end is what the broker says of the end of the log, and of a cursor.
type end struct {
	last place // start if there is no message
	slot int32
	// passed is the mark-delete position: the cursor will read nothing up to it.
	// It is start if the broker is too old to say.
	passed place
}

func (s *subscription) askEnd(ctx context.Context) (end, error) {
	reply, err := link.Call[*wire.GetLastIDResponse](ctx, s.conn, func(request uint64) wire.Command {
		return &wire.GetLastID{ConsumerID: s.id, RequestID: request}
	})
	if err != nil {
		return end{}, err
	}
	found := end{last: start, passed: start}
	if id := reply.Last; id.Ledger >= 0 && id.Entry >= 0 {
		found.last, found.slot = place{id.Ledger, id.Entry}, max(id.BatchIndex, 0)
	}
	if id := reply.MarkDelete; id != nil {
		found.passed = place{id.Ledger, id.Entry}
	}
	return found, nil
}
