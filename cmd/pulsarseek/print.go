package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/render"
	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/sink"
	"github.com/pulsarseek/pulsarseek/reader"
)

const (
	bufferBytes = 64 << 10
	saveEvery   = time.Second
)

// A printer writes the messages of a scan to the output.
type printer struct {
	*scan
	format render.Format

	// buffer holds whole messages, so that a kill between writes leaves whole lines.
	buffer []byte
	// ahead says that the feed has delivered a message that will not be printed.
	// Its Watermark must not be saved then.
	ahead bool
}

// run prints until the end, and saves the checkpoint as far as the output is safe.
func (p *printer) run(ctx context.Context) error {
	if p.saver != nil {
		if err := p.saver.start(ctx, p.feed); err != nil {
			return err
		}
	}
	var err error
	for err == nil {
		err = p.printAWhile(ctx)
	}
	if !p.ahead {
		err = p.finish(ctx, err)
	}
	if p.saver != nil && p.out.Written() > 0 && p.out.Closed() {
		return cmp.Or(p.saver.stepBack(ctx), err, sink.ErrClosed)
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
			err = p.printBatch(ctx, while)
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
		return p.saver.offer()
	}
	return nil
}

// printBatch waits for messages until while ends, and then takes as long as they need.
func (p *printer) printBatch(ctx, while context.Context) error {
	batch, err := p.next(while)
	for _, m := range batch {
		if err := p.print(ctx, m); err != nil {
			p.ahead = true
			return fmt.Errorf("%s: message %s: %w", m.Topic(), m.Position(), err)
		}
		if len(p.buffer) >= 2*bufferBytes {
			if err := p.flush(); err != nil {
				return err
			}
		}
	}
	return cmp.Or(err, p.flush())
}

func (p *printer) print(ctx context.Context, m reader.Message) error {
	out, passes, err := p.sift(ctx, m)
	if passes && p.terminal && !p.flags.decode && !p.hinted && len(m.SchemaVersion()) > 0 && bytes.ContainsFunc(m.Payload(), isBinary) {
		p.hinted = true
		p.console.notef("these payloads are binary and have a schema: add --decode to see their fields")
	}
	if passes {
		p.buffer, err = p.format(p.buffer, out)
	}
	return err
}

func isBinary(r rune) bool { return r == utf8.RuneError || unicode.IsControl(r) && !unicode.IsSpace(r) }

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

// startLine keeps the first message from joining an unfinished line, which
// removeStump has left because nothing proves whose bytes those are.
func (p *printer) startLine() error {
	var warning string
	switch ending := p.out.Ending(); {
	case ending == sink.Torn:
		warning = "the output file ended in the middle of a line; it stays, on a line of its own"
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
