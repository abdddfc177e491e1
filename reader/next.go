package reader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/topics"
)

// HasNext reports whether a message is in hand, so that Next will not wait,
// unless another Next or a Seek comes first.
//
// It is false only at Until, or when at some moment during the call the broker
// held nothing more for this reader. If it cannot tell, it waits until ctx ends
// and returns an error. It never moves the position past a message.
func (r *Reader) HasNext(ctx context.Context) (has bool, err error) {
	var fresh round
	err = r.await(ctx, func(g *generation) (bool, error) {
		p := g.pick()
		switch {
		case p != nil:
			has = p.cursor.Err() == nil
			return true, p.cursor.Err()
		case g.exhausted() && !g.endIsDue():
			return true, nil
		case g.expecting():
			return false, g.turns.merge.refusal()
		}
		// Every partition has received the last head that it saw. Once each has seen
		// one that was asked for during this call, there was nothing more.
		return fresh.settled(g, needsHead)
	})
	return has, err
}

// Next waits for the next message. It returns io.EOF at Until and at the end of
// terminated topics. A *LostError or *UnreadableError comes again until Skip.
func (r *Reader) Next(ctx context.Context) (Message, error) {
	var run [1]Message
	_, err := r.nextRun(ctx, run[:], math.MaxInt64)
	return run[0], err
}

// NextBatch waits as Next does for one message, then fills buf with what is in
// hand. It returns messages or an error, never both. The messages are safe to
// keep, and Position is then that of the last one. An empty buf is an error.
func (r *Reader) NextBatch(ctx context.Context, buf []Message) (n int, err error) {
	return r.NextBatchUpTo(ctx, buf, math.MaxInt64)
}

// NextBatchUpTo is NextBatch that stops filling buf once the payloads come to maxBytes.
// The last message may go over that, and the first comes whatever maxBytes is.
func (r *Reader) NextBatchUpTo(ctx context.Context, buf []Message, maxBytes int64) (n int, err error) {
	if len(buf) == 0 {
		return 0, errors.New("NextBatch needs room for a message: pass a buf whose length is 1 or more")
	}
	return r.nextRun(ctx, buf, max(maxBytes, 1))
}

// TryNext returns the next message if it is in hand. It never waits, and leaves
// errors and io.EOF for Next.
func (r *Reader) TryNext() (m Message, ok bool) {
	var run [1]Message
	ok = r.tryRun(run[:], math.MaxInt64) > 0
	return run[0], ok
}

func (r *Reader) nextRun(ctx context.Context, buf []Message, maxBytes int64) (int, error) {
	for {
		if ctx.Err() == nil {
			n := r.tryRun(buf, maxBytes)
			if n > 0 {
				return n, nil
			}
		}
		if err := r.awaitMessage(ctx); err != nil {
			return 0, err
		}
	}
}

// awaitMessage returns nil once a message is in hand, though another call may take it first.
func (r *Reader) awaitMessage(ctx context.Context) error {
	var again round
	return r.await(ctx, func(g *generation) (bool, error) {
		p := g.pick()
		switch {
		case p != nil:
			return true, p.cursor.Err()
		case g.exhausted() && g.endIsDue():
			_, err := again.settled(g, needsHead)
			return false, err
		case g.exhausted():
			return true, io.EOF
		case errors.Is(g.rounds.listing.err, ErrClosed):
			return true, g.rounds.listing.err
		case g.rounds.refused == max(g.rounds.newest, 1) && g.until.Due(time.Now()):
			// Only heads can end the read, and the last round was refused one.
			answered, err := again.answered(g, needsHead)
			if answered {
				again = round{}
			}
			return false, err
		}
		return false, g.turns.merge.refusal()
	})
}

// tryRun hands out messages that are in hand, in one hold of the lock.
func (r *Reader) tryRun(buf []Message, maxBytes int64) (n int) {
	r.mu.Lock()
	for g := r.gen; n < len(buf) && maxBytes > 0 && !r.closed; {
		p := g.pick()
		if p == nil || p.cursor.Err() != nil {
			break
		}
		n += g.serve(p, buf[n:], &maxBytes)
	}
	r.mu.Unlock()
	delivered := r.opts.Hooks.Delivered
	if delivered != nil {
		for _, m := range buf[:n] {
			delivered(m.Topic(), len(m.Payload()))
		}
	}
	return n
}

// serve hands out what fits of p's next entry, and takes that off room. If it cannot, it puts the reason before the entry.
func (g *generation) serve(p *partition, buf []Message, room *int64) (n int) {
	next := p.cursor.Next()
	var entry mark.Entry = next.Entry()
	if p.done != nil {
		var err error
		if entry, err = p.done.begin(next); err != nil {
			p.cursor.Block(topics.Named(p.name, err))
			g.changed(p)
			return 0
		}
	}
	slot, weigh := next.From, *room < math.MaxInt64
	for ; slot < next.End() && n < len(buf) && *room > 0; slot++ {
		m := next.Message(slot)
		if m != nil {
			buf[n] = Message(mark.NewMessage(m, entry, slot))
			n++
			if weigh {
				*room -= int64(len(m.Payload()))
			}
		}
	}
	if p.done != nil {
		p.done.begun += int64(n)
	}
	finished := p.cursor.Dequeue(slot-1, n)
	g.turns.served(p, finished)
	if finished {
		g.changed(p)
	}
	return n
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
	for _, p := range r.gen.partitions {
		if p.cursor.Err() == stop { //nolint:errorlint // this very error, not one like it
			p.cursor.Skip()
			r.gen.turns.served(p, true)
			r.gen.changed(p)
			break
		}
	}
	return nil
}
