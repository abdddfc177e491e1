package wire

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// An Opt is a field whose absence means something other than its zero value.
type Opt[T any] struct {
	Value T
	Set   bool
}

// Some returns an Opt that is set.
func Some[T any](value T) Opt[T] { return Opt[T]{value, true} }

// A coder runs a type's one list of fields in either direction. To encode, the
// list is run once and every field writes itself. To decode, it is run for each
// field on the wire, and the one with that number takes the value.
type coder struct {
	buf     []byte           // the output so far, or the input that is left
	number  protowire.Number // of the field being decoded; 0 when encoding
	kind    protowire.Type
	integer uint64
	bytes   []byte
	err     error
}

type record interface{ fields(*coder) }

type integer interface {
	~int32 | ~int64 | ~uint32 | ~uint64
}

// A presence says whether a zero value is written. The broker refuses a
// command that lacks a required field.
type presence bool

const (
	required presence = true
	optional presence = false
)

// next moves to the next field of the input.
func (c *coder) next() bool {
	if len(c.buf) == 0 || c.err != nil {
		return false
	}
	var n int
	if b := c.buf; len(b) > 1 && b[0] >= 8 && b[0]&0x87 == 0 && b[1] < 0x80 {
		// Most fields are a small number with a small value.
		c.number, c.kind, c.integer, c.buf = protowire.Number(b[0]>>3), protowire.VarintType, uint64(b[1]), b[2:]
		return true
	}
	if c.number, c.kind, n = protowire.ConsumeTag(c.buf); n >= 0 {
		c.buf = c.buf[n:]
		switch c.kind {
		case protowire.VarintType:
			c.integer, n = protowire.ConsumeVarint(c.buf)
		case protowire.BytesType:
			c.bytes, n = protowire.ConsumeBytes(c.buf)
		default:
			n = protowire.ConsumeFieldValue(c.number, c.kind, c.buf)
		}
	}
	if n < 0 {
		c.err = fmt.Errorf("%w: %w", ErrMalformed, protowire.ParseError(n))
		return false
	}
	c.buf = c.buf[n:]
	return true
}

func (c *coder) encoding() bool { return c.number == 0 }

// at reports whether field n has anything to do just now.
func (c *coder) at(n protowire.Number) bool { return c.number == n || c.number == 0 }

// holds reports whether the field being decoded is of the given kind.
func (c *coder) holds(kind protowire.Type) bool {
	if c.kind != kind {
		c.err = fmt.Errorf("%w: field %d has the wrong type", ErrMalformed, c.number)
	}
	return c.kind == kind
}

// varint writes value if wanted, or else returns the decoded value and true.
func (c *coder) varint(n protowire.Number, value uint64, wanted bool) (uint64, bool) {
	if !c.encoding() {
		return c.integer, c.holds(protowire.VarintType)
	}
	if wanted {
		c.buf = protowire.AppendVarint(protowire.AppendTag(c.buf, n, protowire.VarintType), value)
	}
	return 0, false
}

// blob is varint for bytes. A decoded value aliases the input, and is never nil.
func (c *coder) blob(n protowire.Number, value []byte, wanted bool) ([]byte, bool) {
	if !c.encoding() {
		return c.bytes[:len(c.bytes):len(c.bytes)], c.holds(protowire.BytesType)
	}
	if wanted {
		c.buf = protowire.AppendBytes(protowire.AppendTag(c.buf, n, protowire.BytesType), value)
	}
	return nil, false
}

func num[T integer](c *coder, n protowire.Number, v *T, p presence) {
	if c.at(n) {
		if got, ok := c.varint(n, uint64(*v), bool(p) || *v != 0); ok {
			*v = T(got)
		}
	}
}

func optNum[T integer](c *coder, n protowire.Number, v *Opt[T]) {
	if c.at(n) {
		if got, ok := c.varint(n, uint64(v.Value), v.Set); ok {
			*v = Some(T(got))
		}
	}
}

// index codes a field that is -1 by default. Whoever decodes sets that first.
func index(c *coder, n protowire.Number, v *int32) {
	if c.at(n) {
		if got, ok := c.varint(n, uint64(*v), *v != -1); ok {
			*v = int32(got)
		}
	}
}

// nums codes a repeated number, which may come packed.
func nums(c *coder, n protowire.Number, v *[]int64) {
	switch {
	case c.encoding():
		for _, each := range *v {
			c.varint(n, uint64(each), true)
		}
	case c.number != n:
	case c.kind == protowire.BytesType:
		for rest := c.bytes; len(rest) > 0; {
			each, size := protowire.ConsumeVarint(rest)
			if size < 0 {
				c.err = fmt.Errorf("%w: field %d is cut short", ErrMalformed, n)
				return
			}
			*v, rest = append(*v, int64(each)), rest[size:]
		}
	case c.holds(protowire.VarintType):
		*v = append(*v, int64(c.integer))
	}
}

func flag(c *coder, n protowire.Number, v *bool) {
	if c.at(n) {
		if got, ok := c.varint(n, 1, *v); ok {
			*v = got != 0
		}
	}
}

// negated codes a flag that is true by default, as its opposite.
func negated(c *coder, n protowire.Number, v *bool) {
	if c.at(n) {
		if got, ok := c.varint(n, 0, *v); ok {
			*v = got == 0
		}
	}
}

// data codes bytes, for which nil means absent.
func data(c *coder, n protowire.Number, v *[]byte, p presence) {
	if c.at(n) {
		if got, ok := c.blob(n, *v, bool(p) || *v != nil); ok {
			*v = got
		}
	}
}

func text(c *coder, n protowire.Number, v *string, p presence) {
	if c.at(n) {
		if got, ok := c.blob(n, []byte(*v), bool(p) || *v != ""); ok {
			*v = string(got)
		}
	}
}

func texts(c *coder, n protowire.Number, v *[]string) {
	if c.encoding() {
		for i := range *v {
			text(c, n, &(*v)[i], required)
		}
	} else if c.number == n && c.holds(protowire.BytesType) {
		*v = append(*v, string(c.bytes))
	}
}

// nested codes a record by running fields, which must use c.
func (c *coder) nested(n protowire.Number, fields func()) {
	outer := c.buf
	if c.encoding() {
		c.buf = nil
		fields()
		inner := c.buf
		c.buf = outer
		c.blob(n, inner, true)
	} else if c.number == n && c.holds(protowire.BytesType) {
		for c.buf = c.bytes; c.next(); {
			fields()
		}
		c.buf, c.number = outer, -1 // no later field of the outer list may match
	}
}

type recordPointer[T any] interface {
	*T
	record
}

// fresh returns a record as it is before any of its fields is decoded.
func fresh[T any]() T {
	var value T
	if id, ok := any(&value).(*MessageID); ok {
		*id = EntryID(0, 0)
	}
	return value
}

// child codes a record, for which nil means absent.
func child[T any, P recordPointer[T]](c *coder, n protowire.Number, v *P) {
	if c.number == n {
		value := fresh[T]()
		*v = &value
	}
	if *v != nil {
		c.nested(n, func() { (*v).fields(c) })
	}
}

func children[T any, P recordPointer[T]](c *coder, n protowire.Number, v *[]T) {
	from := 0
	if c.number == n {
		from, *v = len(*v), append(*v, fresh[T]())
	} else if !c.encoding() {
		return
	}
	for i := from; i < len(*v); i++ {
		c.nested(n, func() { P(&(*v)[i]).fields(c) })
	}
}
