package wire

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

const (
	checksumMagic = 0x0e01
	brokerMagic   = 0x0e02
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// An Entry is the payload of a Send or a Message.
type Entry struct {
	Broker BrokerMetadata
	Metadata
	// Body is one message, a chunk of one, or a batch. It is still compressed.
	Body []byte
}

// Decode replaces e with the entry in payload, and checks its checksum if it has
// one. It reuses the memory of e.Properties, and otherwise allocates nothing.
// After ErrChecksum, e holds whatever could be decoded.
func (e *Entry) Decode(payload []byte) error {
	*e = Entry{Metadata: Metadata{Properties: e.Properties[:0]}}
	if hasMagic(payload, brokerMagic) {
		head, rest, err := cutSized(payload[2:])
		c := coder{buf: head, err: err}
		for c.next() {
			e.Broker.fields(&c)
		}
		if c.err != nil {
			return fmt.Errorf("broker metadata: %w", c.err)
		}
		payload = rest
	}
	intact := true
	if hasMagic(payload, checksumMagic) {
		intact = binary.BigEndian.Uint32(payload[2:]) == crc32.Checksum(payload[6:], castagnoli)
		payload = payload[6:]
	}
	head, body, err := cutSized(payload)
	c := coder{buf: head, err: err}
	for c.next() {
		e.fields(&c)
	}
	e.Body = body
	if !intact {
		return ErrChecksum
	}
	if c.err != nil {
		return fmt.Errorf("metadata: %w", c.err)
	}
	return nil
}

// Append appends e to dst, with a checksum.
func (e *Entry) Append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint16(e.Broker.Append(dst), checksumMagic)
	sum := len(dst)
	dst = append(appendSized(append(dst, 0, 0, 0, 0), &e.Metadata), e.Body...)
	binary.BigEndian.PutUint32(dst[sum:], crc32.Checksum(dst[sum+4:], castagnoli))
	return dst
}

// Append appends m as it stands in front of an entry, or nothing if it is empty.
func (m BrokerMetadata) Append(dst []byte) []byte {
	if m == (BrokerMetadata{}) {
		return dst
	}
	return appendSized(binary.BigEndian.AppendUint16(dst, brokerMagic), &m)
}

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

// SkimSlot is Slot.Decode for one who needs only the payload and the flags that
// say whether there is one. It refuses exactly what Decode does.
func SkimSlot(batch []byte) (payload, rest []byte, null, compactedOut bool, err error) {
	if size, end, ok := skimPlain(batch); ok {
		return batch[end : end+size : end+size], batch[end+size:], false, false, nil
	}
	var s Slot
	payload, rest, err = s.decode(batch, false)
	return payload, rest, s.NullValue, s.CompactedOut, err
}

// skimPlain reads a slot that is well formed and has only the usual fields, and
// returns its payload's size and where its metadata ends.
func skimPlain(b []byte) (size, end int, ok bool) {
	if len(b) < 4 || uint64(binary.BigEndian.Uint32(b)) > uint64(len(b)-4) {
		return 0, 0, false
	}
	end = 4 + int(binary.BigEndian.Uint32(b))
	head := b[:end]
	for at := 4; at < len(head); {
		tag, value := head[at], uint64(0)
		for shift := 0; ; shift += 7 {
			if at++; at >= len(head) || shift > 56 {
				return 0, 0, false
			}
			if value |= uint64(head[at]&0x7f) << (shift & 63); head[at] < 0x80 {
				break
			}
		}
		at++
		switch tag {
		case 3 << 3: // the payload's size
			if value > uint64(len(b)-end) {
				return 0, 0, false
			}
			size = int(value)
		case 5 << 3, 6 << 3, 8 << 3: // event time, key encoding, sequence ID
		case 2<<3 | 2, 7<<3 | 2: // key, ordering key
			if value > uint64(len(head)-at) {
				return 0, 0, false
			}
			at += int(value)
		default:
			return 0, 0, false
		}
	}
	return size, end, true
}

// Append appends s and its payload to an uncompressed batch.
func (s Slot) Append(batch, payload []byte) []byte {
	s.size = int32(len(payload))
	return append(appendSized(batch, &s), payload...)
}

func hasMagic(b []byte, magic uint16) bool {
	return len(b) >= 6 && binary.BigEndian.Uint16(b) == magic
}

var errCutShort = fmt.Errorf("%w: a length runs past the end", ErrMalformed)

// cutSized splits off what a 4-byte length announces.
func cutSized(b []byte) (head, rest []byte, err error) {
	if len(b) < 4 || uint64(binary.BigEndian.Uint32(b)) > uint64(len(b)-4) {
		return nil, nil, errCutShort
	}
	end := 4 + int(binary.BigEndian.Uint32(b))
	return b[4:end], b[end:], nil
}

func appendSized(dst []byte, r record) []byte {
	c := coder{buf: append(dst, 0, 0, 0, 0)}
	r.fields(&c)
	binary.BigEndian.PutUint32(c.buf[len(dst):], uint32(len(c.buf)-len(dst)-4))
	return c.buf
}
