package stock

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/crypto"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

var (
	errDisconnected = errors.New("the connection to the broker was lost, or the topic was moved")
	errDiscarded    = errors.New("the inner reader was closed")
)

// An inner is a stock reader that is trusted only until it first reconnects,
// because it can skip or repeat messages when it does.
//
// The client calls BackoffPolicyFunc at the start of each reconnect, before
// anything from the new connection can be delivered. That call ends life. A
// seek and a request for the last ID call it too, and are counted in expected.
type inner struct {
	// One of reader and consumer is set. Only a reader can start at an ID, and only it delivers.
	reader   pulsar.Reader
	consumer pulsar.Consumer
	source   *stockSource
	opened   time.Time
	// opening is how long it took to subscribe, which is a few round trips.
	opening time.Duration

	life     context.Context
	end      context.CancelCauseFunc
	expected atomic.Int32
	retries  atomic.Int32 // failed requests; the client's HasNext hides them
	// onReconnect, if set, is called as soon as the client begins to reconnect.
	onReconnect func()
	// reconnected is when the client last subscribed again, if it has.
	reconnected atomic.Pointer[time.Time]

	// inNext is held around the reader's Next. The client's reconnect reads,
	// without a lock, what Next writes, so the hook waits for it.
	inNext  chan struct{}
	unwatch func() bool // set while it serves as a control

	// taken counts the messages that Next has returned.
	taken atomic.Int64
	// witness, if set, can tell whether it was the broker that closed this inner.
	witness      atomic.Pointer[witness]
	witnessAsked bool // guarded by the partition's mu

	mu                 sync.Mutex
	requesting, closed bool
}

type innerOptions struct {
	start       pulsar.MessageID
	inclusive   bool
	queue       int
	chunkExpiry time.Duration // zero: the configured one
	ackOrphans  bool          // acknowledge chunks whose start was not seen
	begins      func(*inner)  // if set, it is called as the subscription is asked for
}

// probeQueue is the usual least queue of an inner reader. The client leaks a permit
// on a chunk whose start it has not seen, and hangs when they run out.
const probeQueue = 16

// sparingQueue is for a probe that wants so many entries. The broker sends an entry for each
// permit, and counts every message against a dispatch limit, so where there are batches it pays to
// risk the hang, once.
func (p *partition) sparingQueue(entries int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.head.Slot() > 0 && !p.leaky {
		return min(max(entries, 1), probeQueue)
	}
	return probeQueue
}

func (p *partition) openInner(ctx context.Context, opts innerOptions) (*inner, error) {
	config := p.source.config
	if opts.chunkExpiry == 0 {
		opts.chunkExpiry = config.ChunkExpiry
	}
	return p.source.newInner(ctx, p.name, func(in *inner) (err error) {
		if opts.begins != nil {
			opts.begins(in)
		}
		in.reader, err = p.source.client.CreateReader(pulsar.ReaderOptions{
			Topic:                       p.name.String(),
			Name:                        config.Name,
			Properties:                  config.Properties,
			SubscriptionName:            p.source.subscriptionName(),
			StartMessageID:              opts.start,
			StartMessageIDInclusive:     opts.inclusive,
			ReceiverQueueSize:           cmp.Or(opts.queue, probeQueue),
			Schema:                      config.Schema,
			Decryption:                  p.source.decryption(),
			MaxPendingChunkedMessage:    config.MaxPendingChunks,
			ExpireTimeOfIncompleteChunk: opts.chunkExpiry,
			AutoAckIncompleteChunk:      opts.ackOrphans,
			BackoffPolicyFunc:           in.hook,
		})
		return err
	})
}

// openIdle returns an inner that is good only for last. It is a consumer with no
// queue, because a reader always asks for messages. If a terminated topic has
// none, the broker then says so, and the client drops the connection. It is kept
// for that case, because the client's metrics count its Close and not its start.
func (p *partition) openIdle(ctx context.Context) (*inner, error) {
	return p.source.newInner(ctx, p.name, func(in *inner) (err error) {
		opts := p.consumerOptions(in)
		opts.EnableZeroQueueConsumer = true
		opts.SubscriptionInitialPosition = pulsar.SubscriptionPositionEarliest // a migrated topic does not answer one with no backlog
		in.consumer, err = p.source.client.Subscribe(opts)
		return err
	})
}

// consumerOptions are for a consumer at the latest, whose cursor goes when it does.
func (p *partition) consumerOptions(in *inner) pulsar.ConsumerOptions {
	config := p.source.config
	return pulsar.ConsumerOptions{
		Topic:             p.name.String(),
		Name:              config.Name,
		Properties:        config.Properties,
		SubscriptionName:  p.source.subscriptionName(),
		SubscriptionMode:  pulsar.NonDurable,
		Schema:            config.Schema,
		Decryption:        p.source.decryption(),
		MessageChannel:    make(chan pulsar.ConsumerMessage),
		BackOffPolicyFunc: in.hook,
	}
}

// tryInner makes one attempt to subscribe.
func (s *stockSource) tryInner(ctx context.Context, subscribe func(*inner) error) (*inner, error) {
	// Life begins first: a hook armed afterwards could miss a reconnect.
	in := &inner{source: s, inNext: make(chan struct{}, 1)}
	in.life, in.end = context.WithCancelCause(context.Background())
	return call(ctx, s, func() (*inner, error) {
		began := time.Now()
		err := subscribe(in)
		in.opened, in.opening = time.Now(), time.Since(began)
		if err != nil {
			in.end(errDiscarded)
		}
		return in, err
	}, (*inner).close)
}

// newInner is tryInner that gets past bad hosts, and past a subscription that the broker has yet to forget.
func (s *stockSource) newInner(ctx context.Context, topic layout.Name, subscribe func(*inner) error) (*inner, error) {
	attempt := func(ctx context.Context) (*inner, error) { return s.tryInner(ctx, subscribe) }
	for began, backoff := time.Now(), retry.Broker(); ; {
		in, err := pastBadHosts(ctx, s, topic, attempt, (*inner).close)
		if !errors.Is(err, source.ErrLimit) || time.Since(began) > source.LimitGrace || !backoff.Wait(ctx) {
			return in, s.explainRefusal(ctx, topic, err)
		}
	}
}

func (in *inner) lastID() (pulsar.MessageID, error) {
	if in.consumer == nil {
		return in.reader.GetLastMessageID()
	}
	ids, err := in.consumer.GetLastMessageIDs()
	if err != nil {
		return nil, err
	}
	return ids[0], nil
}

func (in *inner) release() {
	if in.consumer == nil {
		in.reader.Close()
	} else {
		in.consumer.Close()
	}
}

// subscriptionName is new each time: the broker may still hold a cursor under an old one.
func (s *stockSource) subscriptionName() string {
	return s.config.SubscriptionPrefix + "-" + rand.Text()[:12]
}

// decryption always asks for what cannot be decrypted to be handed over: with
// the default action the client's reader panics.
func (s *stockSource) decryption() *pulsar.MessageDecryptionInfo {
	var info pulsar.MessageDecryptionInfo
	if s.config.Decryption != nil {
		info = *s.config.Decryption
	}
	info.ConsumerCryptoFailureAction = crypto.ConsumerCryptoFailureActionConsume
	return &info
}

// receive calls take with one message after another, for as long as it returns
// true. wait must end when life does.
func (in *inner) receive(wait context.Context, take func(pulsar.Message) bool) error {
	in.inNext <- struct{}{}
	defer func() { <-in.inNext }()
	for in.life.Err() == nil {
		m, err := in.reader.Next(wait)
		if err == nil {
			in.taken.Add(1)
		}
		switch {
		case in.life.Err() != nil:
		case err == nil && !take(m):
			return nil
		case err != nil && wait.Err() != nil:
			return wait.Err()
		case err != nil:
			return in.source.closedUnderUs()
		}
	}
	return context.Cause(in.life)
}

// closedUnderUs is for an inner that is found closed and has not tried to
// reconnect. Only the client's own Close does that.
func (s *stockSource) closedUnderUs() error {
	s.clientClosed.Store(true)
	return source.ErrClientClosed
}

// peek returns the next message, or nil if none comes within patience.
func (in *inner) peek(ctx context.Context, patience time.Duration) (first pulsar.Message, err error) {
	wait, stop := context.WithTimeout(in.life, patience)
	defer stop()
	defer context.AfterFunc(ctx, stop)()
	err = in.receive(wait, func(m pulsar.Message) bool {
		first = m
		return false
	})
	if err != nil && errors.Is(err, wait.Err()) {
		return nil, ctx.Err()
	}
	return first, err
}

// request runs one of the reader's calls that costs one call of the hook. If it
// fails, the inner is closed.
func request[T any](ctx context.Context, in *inner, work func(pulsar.Reader) (T, error)) (T, error) {
	wait, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(in.life, stop)()
	value, err := call(wait, in.source, func() (none T, _ error) {
		if !in.beginRequest(ctx) {
			return none, errDiscarded
		}
		defer in.endRequest()
		in.expected.Add(1)
		return work(in.reader)
	}, nil)
	if ctx.Err() == nil && in.life.Err() != nil {
		err = context.Cause(in.life)
	} else if err != nil && strings.Contains(err.Error(), "closing or closed consumer") {
		err = in.source.closedUnderUs()
	} else if connectionClosed(err) {
		err = errDisconnected // the hook has yet to be called
	}
	if err != nil {
		in.close()
	}
	return value, err
}

func (in *inner) beginRequest(ctx context.Context) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.requesting = in.source.requests.TryAcquire(1); in.requesting && (in.closed || ctx.Err() != nil) {
		in.requesting = false
		in.source.requests.Release(1)
	}
	return in.requesting
}

func (in *inner) endRequest() {
	in.source.requests.Release(1)
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.requesting = false; in.closed {
		go in.release()
	}
}

// last is the seam's Last.
func (in *inner) last(ctx context.Context, partition int32) (mark.ID, error) {
	id, err := request(ctx, in, func(pulsar.Reader) (pulsar.MessageID, error) { return in.lastID() })
	if err != nil || id.LedgerID() < 0 || id.EntryID() < 0 {
		return mark.ID{}, err
	}
	slot := max(id.BatchIdx(), 0)
	return mark.NewID(id.LedgerID(), id.EntryID(), slot, partition).WithSlot(slot, slot+1), nil
}

// close does not wait: with the broker gone the reader's Close takes the
// operation timeout. During a request it leaves that to endRequest, because the
// client strands for ever a request that meets a Close.
func (in *inner) close() {
	in.end(errDiscarded)
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.closed && !in.requesting {
		go in.release()
	}
	in.closed = true
}

// startAt is the inclusive start for a stream that begins with the entry from.
func startAt(from mark.ID) pulsar.MessageID {
	if from.IsZero() {
		return pulsar.NewMessageID(-1, -1, -1, 0) // the earliest, in a form that Seek accepts too
	}
	return pulsar.NewMessageID(from.Ledger(), from.Entry(), -1, 0)
}
