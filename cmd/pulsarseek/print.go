package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/render"
	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/sink"
	"github.com/pulsarseek/pulsarseek/reader"
)

const (
	bufferBytes = 64 << 10
	saveEvery   = time.Second
)

// A printer copies messages from a reader to the output.
type printer struct {
	*app
	flags  *readFlags
	format render.Format
	reader *reader.Reader
	saver  *saver // or nil

	// buffer holds whole messages, so that a kill between writes leaves whole lines.
	buffer []byte
	// ahead says that the reader has delivered a message that will not be printed.
	// Its Position must not be saved then.
	ahead bool

	// These are for the progress line.
	seen, printed  atomic.Int64
	firstPublished atomic.Int64
}

// run prints until the end, and saves the checkpoint as far as the output is safe.
func (p *printer) run(ctx context.Context) error {
	if p.saver != nil {
		if err := p.saver.start(ctx, p.reader); err != nil {
			return err
		}
	}
	var err error
	for err == nil {
		err = p.printAWhile(ctx)
	}
	if err == io.EOF { //nolint:errorlint // a cause may wrap an EOF of the network
		err = nil
	}
	if p.saver != nil && !p.ahead {
		if saveErr := p.saver.finish(ctx, p.reader.Position()); saveErr != nil {
			if err != nil && ctx.Err() == nil {
				p.console.warnf("%v", saveErr)
				return err
			}
			return saveErr
		}
	}
	return err
}

// printAWhile leaves the buffer empty. It returns nil if there is more to do.
func (p *printer) printAWhile(ctx context.Context) error {
	while, cancel := context.WithTimeout(ctx, saveEvery)
	defer cancel()
	var err error
	for err == nil {
		if err = while.Err(); err == nil {
			err = p.printNext(while)
		}
	}
	if flushErr := p.flush(); flushErr != nil {
		return flushErr
	}
	switch {
	case p.ahead || while.Err() == nil || !errors.Is(err, context.DeadlineExceeded):
		return err
	case p.out.Closed():
		p.ahead = true
		return sink.ErrClosed
	case p.saver != nil:
		return p.saver.offer(p.reader.Position())
	}
	return nil
}

func (p *printer) printNext(ctx context.Context) error {
	if p.printed.Load() == p.flags.count && p.flags.given("count") {
		return io.EOF
	}
	m, ok := p.reader.TryNext()
	if !ok {
		if err := p.flush(); err != nil {
			return err
		}
		var err error
		if m, err = p.reader.Next(ctx); err != nil {
			return p.skip(err)
		}
	}
	if p.seen.Add(1) == 1 {
		p.firstPublished.Store(m.PublishTime().UnixMilli())
	}
	if err := p.print(m); err != nil {
		p.ahead = true
		return fmt.Errorf("%s: message %s: %w", m.Topic(), m.Position(), err)
	}
	if len(p.buffer) >= bufferBytes {
		return p.flush()
	}
	return nil
}

func (p *printer) print(m reader.Message) (err error) {
	if !p.flags.matchesMetadata(m.Message) {
		return nil
	}
	out := render.Message{Message: m.Message, Position: m.Position()}
	if p.flags.decode {
		if out.Decoded, err = render.Decode(m.Message); err != nil {
			if !p.flags.skipUnreadable {
				return fmt.Errorf("cannot decode it: %w; leave out --decode, or pass --skip-unreadable to print it as it is", err)
			}
			p.console.warnf("warning: %s: message %s is not decoded: %v", m.Topic(), m.Position(), err)
			out.Decoded = nil
		}
	}
	if p.flags.payload != nil && !p.flags.payload.Match(out.Text()) {
		return nil
	}
	if p.buffer, err = p.format(p.buffer, out); err == nil {
		p.printed.Add(1)
	}
	return err
}

// skip goes on past err if a flag allows it, and otherwise names the flag.
func (p *printer) skip(err error) error {
	var (
		lost       *reader.LostError
		unreadable *reader.UnreadableError
	)
	switch {
	case errors.As(err, &lost) && p.flags.skipLost:
		p.console.warnf("warning: skipping: %s", lost.Gap)
	case lost != nil:
		return fmt.Errorf("%w (--skip-lost)", err)
	case errors.As(err, &unreadable) && p.flags.skipUnreadable:
		p.console.warnf("warning: skipping: %s: entry %s cannot be read: %v", unreadable.Partition, unreadable.Position, unreadable.Err)
	case unreadable != nil:
		return fmt.Errorf("%w (--skip-unreadable)", err)
	default:
		return err
	}
	return p.reader.Skip(err)
}

func (p *printer) flush() (err error) {
	if len(p.buffer) == 0 {
		return nil
	}
	if p.out.Written() == 0 {
		if err := p.startLine(); err != nil {
			p.buffer, p.ahead = p.buffer[:0], true
			return err
		}
	}
	write := func() { _, err = p.out.Write(p.buffer) }
	if p.terminal {
		p.console.above(write)
	} else {
		write()
	}
	p.buffer, p.ahead = p.buffer[:0], p.ahead || err != nil
	return err
}

// startLine keeps the first message from joining a line that an earlier run left
// unfinished. The stump is never cut off: nothing proves whose bytes those are.
func (p *printer) startLine() error {
	var warning string
	switch ending := p.out.Ending(); {
	case ending == sink.Torn:
		warning = "the output file ended in the middle of a line, which may be part of a message; it stays, on a line of its own"
	case ending == sink.Unknown && p.saver != nil && p.saver.resumes:
		warning = "the output file cannot be read to see whether its last line is whole, so a newline was added"
	default:
		return nil
	}
	if _, err := p.out.Write([]byte{'\n'}); err != nil {
		return err
	}
	p.console.warnf("warning: %s", warning) // not before: standard error may be the same file
	return nil
}
