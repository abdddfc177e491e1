// Package produce sends copies of messages with the stock client: whole, in order, and
// only once where the destination has deduplication.
//
// A lane carries one source partition's messages to one destination partition. Its
// producers have the same names in every run of a job, and a message's sequence ID comes
// from its position, so the broker's last sequence ID says exactly what it has already.
// A producer that fails is replaced and never reconnected.
package produce

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"golang.org/x/sync/semaphore"

	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/reader"
)

const (
	// budget bounds the messages that have no receipt yet.
	budget = 16 << 20
	// overhead is about what a message on its way weighs besides its bytes.
	overhead = 1024
	// Patience is how long the messages on their way get once a copy is stopping.
	Patience = 10 * time.Second
)

// Options are all required unless they say otherwise. The functions are called from any goroutine.
type Options struct {
	// Client must have been made with Refusals as its Logger.
	Client   pulsar.Client
	Refusals *Refusals
	// Job begins each producer's name. Runs with the same Job do not repeat each
	// other's messages, so they must be given the same ones.
	Job string
	// Resumable says that there may be other runs of Job.
	Resumable bool
	// InOrder keeps the order of all messages to a partition, and not only of those from one.
	InOrder bool
	// Unbatched gives each message an entry of its own.
	Unbatched bool
	// Rate, if above 0, is the most messages a second.
	Rate int
	// Drop names properties to leave out.
	Drop []string

	// Exists is asked before each producer is made, because that would create a missing topic.
	Exists func(ctx context.Context, partition string) error
	// Holds reports whether a partition is known to hold a whole message of a producer's, sent at about that time.
	Holds func(ctx context.Context, partition, producer string, sent time.Time) bool
	// Stored hears of messages that the broker has. If already, an earlier attempt had stored them.
	Stored func(messages []Message, already bool)
	// Deduplicates may be nil. It hears once of each destination topic, after its first receipt.
	Deduplicates func(topic string, on bool)
	// Retrying hears of each failure that is tried again, and Altered of what a copy has lost.
	Retrying func(partition string, cause error)
	Altered  func(m reader.Message, how string)
}

// A Route is a way from one partition to another.
type Route struct {
	From, To string
	// Rule stands for all that decides which of From's messages take this route.
	Rule string
}

// A Sender is for one goroutine.
type Sender struct {
	Options
	room    *semaphore.Weighted
	lanes   map[Route]*lane
	running sync.WaitGroup
	count   int64     // of messages so far
	from    string    // the last one's partition
	due     time.Time // of the next message, under Rate
	asked   sync.Map  // the topics that Deduplicates is told of

	// life ends the lanes' work, and failure has the first lane's error as its cause.
	life, failure context.Context
	abort         context.CancelFunc
	fail          context.CancelCauseFunc
	closing       chan struct{}
	unsure        atomic.Bool // a lane was aborted
}

// NewSender touches no network.
func NewSender(opts Options) *Sender {
	s := &Sender{Options: opts, room: semaphore.NewWeighted(budget), lanes: map[Route]*lane{}, closing: make(chan struct{})}
	s.life, s.abort = context.WithCancel(context.Background())
	s.failure, s.fail = context.WithCancelCause(context.Background())
	return s
}

// Failure ends when a message cannot be sent. Close then gives the cause.
func (s *Sender) Failure() context.Context { return s.failure }

// Send waits for room and for the rate, and queues m. The messages of one partition must come in its order.
func (s *Sender) Send(ctx context.Context, route Route, m Message) error {
	m.measure()
	m.weight = int64(m.size + overhead)
	switch s.count++; {
	case s.InOrder && !s.Resumable: // one lane will do
		route.From, m.rank = "", rank{entry: s.count}
	case s.InOrder && route.From != s.from: // the other lanes go first
		if err := s.room.Acquire(ctx, budget); err != nil {
			return err
		}
		s.room.Release(budget)
	}
	s.from = route.From
	if s.Rate > 0 {
		m.weight = max(m.weight, budget/int64(s.Rate)) // so that an outage gathers a second's worth at most
	}
	m.weight = min(m.weight, budget)
	if err := s.room.Acquire(ctx, m.weight); err != nil {
		return err
	}
	if s.Rate > 0 && !s.pace(ctx) {
		return ctx.Err()
	}
	l := s.lanes[route]
	if l == nil {
		l = newLane(s, route)
		s.lanes[route] = l
		s.running.Go(l.run)
	}
	l.push(m)
	return nil
}

// pace makes up for a timer that fires late, but not for time in which there was nothing to send.
func (s *Sender) pace(ctx context.Context) bool {
	const slack = 20 * time.Millisecond
	now := time.Now()
	if now.Sub(s.due) > slack {
		s.due = now
	}
	wait := s.due.Sub(now)
	s.due = s.due.Add(time.Second / time.Duration(s.Rate))
	return wait <= 0 || retry.Sleep(ctx, wait)
}

// Close waits for the receipts of all that was queued, but only for Patience after ctx has
// ended or a message has failed. It returns why a message is left without one.
func (s *Sender) Close(ctx context.Context) error {
	close(s.closing)
	for _, stopping := range []context.Context{ctx, s.failure} {
		defer context.AfterFunc(stopping, func() { time.AfterFunc(Patience, s.abort) })()
	}
	err := retry.Detach(s.life, func() error { // the client takes no context while it uploads a schema
		s.running.Wait()
		return nil
	})
	if failure := context.Cause(s.failure); failure != nil {
		return failure
	}
	if err != nil || s.unsure.Load() {
		return fmt.Errorf("the destination gave no receipt for the last messages within %v, so it may or may not have them", Patience)
	}
	return nil
}

// A final error is one that no retry can mend.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

func isFinal(err error) bool { return errors.As(err, &final{}) || retry.Permanent(err) }
