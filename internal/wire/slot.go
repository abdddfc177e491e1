package wire

import (
	"encoding/binary"
	"fmt"
	"math"
)

// Decode replaces s with the first slot of an uncompressed batch, and returns
// its payload and the slots after it. It reuses the memory of s.Properties.
func (s *Slot) Decode(batch []byte) (payload, rest []byte, err error) {
	return s.decode(batch, true)
}

func (s *Slot) decode(batch []byte, keepProperties bool) (payload, rest []byte, err error) {
	*s = Slot{Properties: s.Properties[:0]}
	head, rest, err := cutSized(batch)
	c := coder{buf: head, err: err}
	for c.next() {
		if c.number == 1 && !keepProperties {
			var p Property
			c.nested(1, func() { p.fields(&c) })
		} else {
			s.fields(&c)
		}
	}
	size := int(s.size)
	s.size = 0
	if c.err != nil {
		return nil, nil, c.err
	}
	if size < 0 || size > len(rest) {
		return nil, nil, fmt.Errorf("%w: a message of %d bytes where %d are left", ErrMalformed, size, len(rest))
	}
	return rest[:size:size], rest[size:], nil
}

// DecodeBare is Decode without the properties, which need memory.
func (s *Slot) DecodeBare(batch []byte) error {
	_, _, err := s.decode(batch, false)
	return err
}

// A Skim is the little that must be known of every slot, whether or not it is looked at.
type Skim struct {
	Begin, End                int // of the payload, which ends the slot
	Keyed, Null, CompactedOut bool
}

// SkimSlot is a fast Slot.Decode. It refuses exactly what that does.
func SkimSlot(batch []byte) (Skim, error) {
	if size, begin, key, ok := skimPlain(batch); ok {
		return Skim{Begin: begin, End: begin + size, Keyed: len(key) > 0}, nil
	}
	var s Slot
	payload, rest, err := s.decode(batch, false)
	end := len(batch) - len(rest)
	return Skim{end - len(payload), end, len(s.Key) > 0, s.NullValue, s.CompactedOut}, err
}

// SlotKey returns the key of a slot that SkimSlot has accepted.
func SlotKey(batch []byte) []byte {
	if _, _, key, ok := skimPlain(batch); ok {
		return key
	}
	var s Slot
	_ = s.DecodeBare(batch)
	return s.Key
}

// skimPlain reads a slot that is well formed and has only the usual fields, and
// returns its payload's size and where its metadata ends.
func skimPlain(b []byte) (size, end int, key []byte, ok bool) {
	if len(b) < 4 || uint64(binary.BigEndian.Uint32(b)) > uint64(len(b)-4) {
		return 0, 0, nil, false
	}
	end = 4 + int(binary.BigEndian.Uint32(b))
	head := b[:end]
	for at := 4; at < len(head); {
		tag, value := head[at], uint64(0)
		for shift := 0; ; shift += 7 {
			if at++; at >= len(head) || shift > 56 {
				return 0, 0, nil, false
			}
			if value |= uint64(head[at]&0x7f) << (shift & 63); head[at] < 0x80 {
				break
			}
		}
		at++
		switch tag {
		case 3 << 3: // the payload's size
			if value > uint64(min(len(b)-end, math.MaxInt32)) {
				return 0, 0, nil, false
			}
			size = int(value)
		case 5 << 3, 6 << 3, 8 << 3: // event time, key encoding, sequence ID
		case 2<<3 | 2, 7<<3 | 2: // key, ordering key
			if value > uint64(len(head)-at) {
				return 0, 0, nil, false
			}
			if at += int(value); tag == 2<<3|2 {
				key = head[at-int(value) : at]
			}
		default:
			return 0, 0, nil, false
		}
	}
	return size, end, key, true
}

// Append appends s and its payload to an uncompressed batch.
func (s Slot) Append(batch, payload []byte) []byte {
	s.size = int32(len(payload))
	return append(appendSized(batch, &s), payload...)
}
