package reader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"
)

// HasNext reports whether a message is in hand, so that Next will not wait,
// unless another Next or a Seek comes first.
//
// It is false only at Until, or when at some moment during the call the broker
// held nothing more for this reader. If it cannot tell, it waits until ctx ends
// and returns an error. It never moves the position past a message.
func (r *Reader) HasNext(ctx context.Context) (bool, error) {
	if r.lockInHand(ctx) != nil {
		r.mu.Unlock()
		return true, nil
	}
	var has bool
	var asked *generation
	var round uint64
	err := r.await(ctx, func(g *generation) (bool, error) {
		if p := g.pick(); p != nil {
			has = p.queue[0].err == nil
			return true, p.queue[0].err
		}
		if g.exhausted() {
			return true, nil
		}
		if g.waiting() {
			return false, g.surveys.failure()
		}
		if asked != g {
			asked, round = g, g.surveys.fresh()
		}
		return g.surveys.finished >= round, g.surveys.failure()
	})
	return has, err
}

// Next waits for the next message. It returns io.EOF at Until and at the end of
// terminated topics. A *LostError or *UnreadableError comes again until Skip.
func (r *Reader) Next(ctx context.Context) (m Message, err error) {
	if p := r.lockInHand(ctx); p != nil {
		err = r.gen.serve(p, &m)
		r.mu.Unlock()
	} else {
		err = r.awaitNext(ctx, &m)
	}
	if err == nil {
		r.delivered(&m)
	}
	return m, err
}

// lockInHand is the short way for a message that is in hand. It keeps the lock
// if, and only if, it returns the partition to serve.
func (r *Reader) lockInHand(ctx context.Context) *partition {
	if ctx.Err() != nil {
		return nil
	}
	r.mu.Lock()
	if p := r.gen.pick(); p != nil && p.queue[0].err == nil && !r.closed {
		return p
	}
	r.mu.Unlock()
	return nil
}

func (r *Reader) awaitNext(ctx context.Context, m *Message) error {
	return r.await(ctx, func(g *generation) (bool, error) {
		p := g.pick()
		switch {
		case p == nil && g.exhausted():
			return true, io.EOF
		case p == nil:
			return false, g.surveys.failure()
		case p.queue[0].err != nil:
			return true, p.queue[0].err
		}
		return true, g.serve(p, m)
	})
}

// TryNext returns the next message if it is in hand. It never waits, and leaves
// errors and io.EOF for Next. Call it after Next to gather a batch.
func (r *Reader) TryNext() (m Message, ok bool) {
	r.mu.Lock()
	if p := r.gen.pick(); p != nil && !p.blocked() && !r.closed {
		ok = r.gen.serve(p, &m) == nil
	}
	r.mu.Unlock()
	if ok {
		r.delivered(&m)
	}
	return m, ok
}

func (r *Reader) delivered(m *Message) {
	if r.opts.Hooks.Delivered != nil {
		r.opts.Hooks.Delivered(m.partition.name, len(m.Payload()))
	}
}

func (g *generation) serve(p *partition, m *Message) (err error) {
	s := p.queue[0]
	m.Message = p.dequeue()
	m.at, m.partition = p.lastMessage, p
	if p.done != nil {
		m.ticket, err = p.done.Observe(p.lastDequeued, m.Key(), time.UnixMilli(s.published))
	}
	// An entry has one publish time, so in time order its partition keeps the turn to the end of it.
	if finished := s.messages == nil; finished {
		g.next = nil
		g.changed(p)
	} else if !g.reader.opts.TimeOrder {
		g.next = nil
	}
	return err
}

// All yields messages until io.EOF, which it does not yield, or until an error,
// which it yields last. After Skip, or a new context, range over it again to go on.
func (r *Reader) All(ctx context.Context) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		for {
			m, err := r.Next(ctx)
			if err == io.EOF || !yield(m, err) || err != nil { //nolint:errorlint // a cause may wrap an EOF of the network
				return
			}
		}
	}
}

// Skip goes on past the *LostError or *UnreadableError that err is or wraps.
// Skipping one that is already behind the reader does nothing. Any other error
// cannot be skipped, and comes back wrapped.
func (r *Reader) Skip(err error) error {
	var lost *LostError
	var unreadable *UnreadableError
	var stop error
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.closed:
		return ErrClosed
	case errors.As(err, &lost):
		stop = lost
	case errors.As(err, &unreadable):
		stop = unreadable
	case err == nil:
		return errors.New("nothing to skip: pass the *LostError or *UnreadableError that the reader returned")
	default:
		return fmt.Errorf("only a *LostError or an *UnreadableError can be skipped: %w", err)
	}
	for _, p := range r.gen.ready {
		if p.queue[0].err == stop { //nolint:errorlint // this very error, not one like it
			p.skip()
			if r.gen.next == p {
				r.gen.next = nil
			}
			r.gen.changed(p)
			break
		}
	}
	return nil
}
