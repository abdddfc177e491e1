// Package wire reads and writes Pulsar's binary protocol, for clients and for
// brokers: frames, commands, entries and their compression. It knows nothing of
// what the commands mean, and registers nothing with the protobuf runtime.
//
// Decoding skips unknown fields. Decoded bytes alias their input.
package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	// DefaultMaxMessageSize is a broker's limit on an entry, unless it announces another.
	DefaultMaxMessageSize = 5 << 20
	// FramePadding is how much larger than that limit a frame may be.
	FramePadding = 10 << 10

	readBufferSize = 64 << 10
)

// Every decoding error wraps one of these.
var (
	ErrMalformed = errors.New("malformed data")
	ErrTooLarge  = errors.New("over the size limit")
	ErrChecksum  = errors.New("the checksum does not match")
)

// AppendFrame appends a frame to dst. Only Send and Message have a payload,
// which is an entry; it may be given in pieces.
func AppendFrame(dst []byte, command Command, payload ...[]byte) []byte {
	start := len(dst)
	number := numberOf(command)
	c := coder{buf: append(dst, make([]byte, 8)...)}
	num(&c, 1, &number, required)
	c.nested(number, func() { command.fields(&c) })
	dst = c.buf
	binary.BigEndian.PutUint32(dst[start+4:], uint32(len(dst)-start-8))
	for _, piece := range payload {
		dst = append(dst, piece...)
	}
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}

// A Reader reads frames. After an error it is of no further use.
type Reader struct {
	// MaxFrame is the size of the largest frame accepted. It may be changed between frames.
	MaxFrame int

	in      *bufio.Reader
	unread  int // of the current payload
	message Message
	coder   coder
}

// NewReader returns a Reader with the default limit.
func NewReader(in io.Reader) *Reader {
	return &Reader{MaxFrame: DefaultMaxMessageSize + FramePadding, in: bufio.NewReaderSize(in, readBufferSize)}
}

// Next reads the next frame's command, passing over any payload that was not
// taken. A *Message is valid until the next call, and costs no allocation; other
// commands are the caller's to keep. The error is io.EOF only between frames.
func (r *Reader) Next() (Command, error) {
	if _, err := r.in.Discard(r.unread); err != nil {
		return nil, cutShort(err)
	}
	r.unread = 0
	head, err := r.in.Peek(8)
	if err != nil {
		if len(head) > 0 {
			err = cutShort(err)
		}
		return nil, err
	}
	total, size := int64(binary.BigEndian.Uint32(head)), int64(binary.BigEndian.Uint32(head[4:]))
	if total > int64(r.MaxFrame) {
		return nil, fmt.Errorf("a frame of %d bytes is %w of %d", total, ErrTooLarge, r.MaxFrame)
	}
	if size+4 > total {
		return nil, fmt.Errorf("%w: a command of %d bytes in a frame of %d", ErrMalformed, size, total)
	}
	_, _ = r.in.Discard(8) // they are buffered
	r.unread = int(total - 4 - size)

	body, err := r.in.Peek(min(int(size), 256))
	if err != nil {
		return nil, cutShort(err)
	}
	if len(body) == int(size) && r.commandNumber(body) == messageNumber {
		// A Message holds no bytes, so it can be decoded where it lies.
		_, _ = r.in.Discard(len(body))
	} else if body, err = r.take(int(size)); err != nil {
		return nil, err
	}
	return r.decode(body)
}

func (r *Reader) commandNumber(body []byte) protowire.Number {
	var number protowire.Number
	for r.coder = (coder{buf: body}); number == 0 && r.coder.next(); {
		num(&r.coder, 1, &number, required)
	}
	return number
}

func (r *Reader) decode(body []byte) (Command, error) {
	var command Command
	number := r.commandNumber(body)
	if number == messageNumber {
		r.message = Message{}
		command = &r.message
	} else if build, known := commands[number]; known {
		command = build()
	} else if number > 1 && number.IsValid() {
		command = &Unknown{Number: int32(number)}
	} else {
		return nil, fmt.Errorf("%w: a command has no type", ErrMalformed)
	}
	c := &r.coder
	for *c = (coder{buf: body}); c.next(); {
		c.nested(number, func() { command.fields(c) })
	}
	if c.err != nil {
		return nil, fmt.Errorf("command %d: %w", number, c.err)
	}
	return command, nil
}

// Payload takes the current frame's payload, in memory of its own.
func (r *Reader) Payload() ([]byte, error) {
	size := r.unread
	r.unread = 0
	return r.take(size)
}

func (r *Reader) take(size int) ([]byte, error) {
	if size <= r.in.Buffered() {
		// Made and copied in one step, the memory is not cleared first.
		buffered, _ := r.in.Peek(size)
		out := make([]byte, len(buffered))
		copy(out, buffered)
		_, _ = r.in.Discard(size)
		return out, nil
	}
	out := make([]byte, size)
	if _, err := io.ReadFull(r.in, out); err != nil {
		return nil, cutShort(err)
	}
	return out, nil
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
