package reader

import (
	"context"
	"slices"
	"sync"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/topics"
)

// A Reader reads topics without losing, repeating or reordering a partition's
// messages. All of its methods may be called concurrently.
type Reader struct {
	opts     *settings
	owner    *owner
	topics   *topics.Directory
	lifetime context.Context
	end      context.CancelFunc
	// seeking holds a token while a Seek builds its generation, telling while a gap is told,
	// and consulting during View.Admit and View.OnEnd. All are taken before mu.
	seeking, telling, consulting chan struct{}

	// mu guards all that changes in the reader, its generations and their partitions.
	// Their methods are called with it, and let go of it only through unlocked.
	mu     sync.Mutex
	gen    *generation
	closed bool
	// wake, if anyone waits, is closed at the next change.
	wake chan struct{}
}

// Open starts reading. It returns once From and Until are resolved and every
// partition is subscribed, and fails if no broker can be reached. It waits out a
// failover until ctx's deadline, or for 90 seconds if there is none. From then
// on the reader reconnects for as long as it takes. ctx bounds only the call.
// A host of the URL that is frozen or not ready costs 2 or 3 seconds.
//
// Make the client with direct.NewClient. Any other pulsar.Client serves only named
// topics without ReadCompacted, and cannot deliver every kind of message.
func Open(ctx context.Context, client pulsar.Client, opts Options) (*Reader, error) {
	s, err := newSettings(opts)
	if err != nil {
		return nil, err
	}
	return open(ctx, client, s)
}

func open(ctx context.Context, client pulsar.Client, s *settings) (*Reader, error) {
	directory, err := topics.Open(client, s.selection, s.source, s.Admin)
	if err != nil {
		return nil, err
	}
	s.mode.Direct = directory.Direct
	r := &Reader{
		opts:       s,
		owner:      new(owner),
		topics:     directory,
		seeking:    make(chan struct{}, 1),
		telling:    make(chan struct{}, 1),
		consulting: make(chan struct{}, 1),
	}
	r.lifetime, r.end = context.WithCancel(context.Background())
	if err := r.moveTo(ctx, s.From); err != nil {
		_ = r.Close()
		return nil, err
	}
	if s.Pattern != "" && r.matchesNothing() {
		s.Logger.Info("no topic matches yet; Pattern is a regular expression, so write .* for *", "pattern", s.Pattern)
	}
	return r, nil
}

func (r *Reader) matchesNothing() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.gen.unread) == 0 && !slices.ContainsFunc(r.gen.partitions, func(p *partition) bool { return !p.life.Missing() })
}

// Close stops the reader and ends every call that waits with ErrClosed. It is
// prompt, broker or no broker, and leaves the client open. Position, Watermark and
// Status keep their last values. Closing again does nothing.
func (r *Reader) Close() error {
	r.mu.Lock()
	first := !r.closed
	r.closed = true
	r.end()
	r.wakeAll()
	r.mu.Unlock()
	if first {
		r.topics.Close()
	}
	return nil
}

// unlocked lets go of mu for a wait, a request, or the user's code.
func (r *Reader) unlocked(do func()) {
	r.mu.Unlock()
	defer r.mu.Lock()
	do()
}

func (r *Reader) wakeAll() {
	if r.wake != nil {
		close(r.wake)
		r.wake = nil
	}
}

// await calls check, under the lock, at once and after each change, until it is done or fails.
func (r *Reader) await(ctx context.Context, check func(*generation) (done bool, err error)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		if r.closed {
			return ErrClosed
		}
		if ctx.Err() != nil {
			return retry.GaveUp(ctx, r.gen.trouble())
		}
		done, err := check(r.gen)
		if done || err != nil {
			return err
		}
		if r.wake == nil {
			r.wake = make(chan struct{})
		}
		wake := r.wake
		r.unlocked(func() { waitOn(ctx, wake) })
	}
}

func waitOn(ctx context.Context, wake <-chan struct{}) {
	select {
	case <-wake:
	case <-ctx.Done():
	}
}

// acquire puts a token in, unless ctx ends first.
func acquire(ctx context.Context, token chan<- struct{}) error {
	select {
	case token <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
