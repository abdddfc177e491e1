package reader

import (
	"context"
	"sync"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// A Reader reads topics without losing, repeating or reordering a partition's
// messages. All of its methods may be called concurrently.
type Reader struct {
	opts    *settings
	cluster *cluster
	life    context.Context
	end     context.CancelFunc
	seeking chan struct{} // holds a token during a Seek
	gapMu   sync.Mutex    // makes calls of OnGap come one at a time

	mu     sync.Mutex
	gen    *generation
	limits limits
	closed bool
	// wake, if anyone waits, is closed at the next change.
	wake chan struct{}
}

// Open starts reading. It returns once From and Until are resolved and every
// partition is subscribed, and fails if the broker cannot be reached. From then
// on the reader reconnects for as long as it takes. ctx bounds only the call.
//
// Any pulsar.Client will do. One from direct.NewClient is faster and more exact.
func Open(ctx context.Context, client pulsar.Client, opts Options) (*Reader, error) {
	s, err := newSettings(opts)
	if err != nil {
		return nil, err
	}
	return open(ctx, client, s)
}

func open(ctx context.Context, client pulsar.Client, s *settings) (_ *Reader, err error) {
	c, err := newCluster(client, s)
	if err != nil {
		return nil, err
	}
	r := &Reader{
		opts:    s,
		cluster: c,
		seeking: make(chan struct{}, 1),
		limits:  limits{target: mark.Target(s.Until).Spec(), skew: s.skew(), known: map[string]bounds{}},
	}
	r.life, r.end = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			r.end()
			c.close()
		}
	}()
	names, err := c.firstList(ctx)
	if err != nil {
		return nil, err
	}
	until, err := assign(s.Until, names)
	if err != nil {
		return nil, err
	}
	if err := r.moveTo(ctx, s.From, names, append([]mark.Spec{}, until...)); err != nil {
		return nil, err
	}
	return r, nil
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
		r.cluster.close()
	}
	return nil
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
			return gaveUp(ctx, r.gen.trouble())
		}
		if done, err := check(r.gen); done || err != nil {
			return err
		}
		if r.wake == nil {
			r.wake = make(chan struct{})
		}
		wake := r.wake
		r.mu.Unlock()
		select {
		case <-wake:
		case <-ctx.Done():
		}
		r.mu.Lock()
	}
}
