package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// A Compression is the way in which an entry's body is packed.
type Compression int32

// The compressions.
const (
	Uncompressed Compression = iota
	LZ4
	Zlib
	Zstd
	Snappy
)

// Used only on whole buffers, these start no goroutines and may be shared.
var (
	zstdEncoder = sync.OnceValues(func() (*zstd.Encoder, error) { return zstd.NewWriter(nil) })
	zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
	})
	zlibReaders sync.Pool
)

// Compress packs body. Uncompressed returns body itself.
func (c Compression) Compress(body []byte) ([]byte, error) {
	switch c {
	case Uncompressed:
		return body, nil
	case LZ4:
		out := make([]byte, lz4.CompressBlockBound(len(body)))
		n, err := lz4.CompressBlock(body, out, nil)
		return out[:n], err
	case Zlib:
		var out bytes.Buffer
		w := zlib.NewWriter(&out)
		_, err := w.Write(body)
		err = errors.Join(err, w.Close())
		return out.Bytes(), err
	case Zstd:
		encoder, err := zstdEncoder()
		if err != nil {
			return nil, err
		}
		return encoder.EncodeAll(body, nil), nil
	case Snappy:
		return snappy.Encode(nil, body), nil
	}
	return nil, fmt.Errorf("unknown compression %d", c)
}

// Decompress unpacks a body that must come to exactly size bytes, and makes no
// more than that. It refuses a size over limit. Uncompressed returns body
// itself, whatever the size: producers need not state one.
func (c Compression) Decompress(body []byte, size uint32, limit int) ([]byte, error) {
	if c == Uncompressed {
		return body, nil
	}
	if int64(size) > int64(limit) {
		return nil, fmt.Errorf("an entry that unpacks to %d bytes is %w of %d", size, ErrTooLarge, limit)
	}
	if size == 0 && len(body) == 0 {
		return []byte{}, nil
	}
	out := make([]byte, size)
	n, err := c.unpack(out, body)
	if err != nil {
		return nil, fmt.Errorf("%w: cannot decompress: %v", ErrMalformed, err) // not wrapped: it may be io.EOF
	}
	if n != len(out) {
		return nil, fmt.Errorf("%w: the body does not unpack to the %d bytes stated", ErrMalformed, size)
	}
	return out, nil
}

// unpack fills out and returns the body's true size, or some other if that is larger.
func (c Compression) unpack(out, body []byte) (int, error) {
	switch c {
	case LZ4:
		return lz4.UncompressBlock(body, out)
	case Zlib:
		return inflate(out, body)
	case Zstd:
		decoder, err := zstdDecoder()
		if err != nil {
			return 0, err
		}
		got, err := decoder.DecodeAll(body, out[:0])
		if len(got) == len(out) && len(got) > 0 && &got[0] != &out[0] {
			copy(out, got)
		}
		return len(got), err
	case Snappy:
		n, err := snappy.DecodedLen(body)
		if err == nil && n == len(out) {
			_, err = snappy.Decode(out, body)
		}
		return n, err
	}
	return 0, fmt.Errorf("unknown compression %d", c)
}

func inflate(out, body []byte) (n int, err error) {
	r, pooled := zlibReaders.Get().(interface {
		io.Reader
		zlib.Resetter
	})
	var in io.Reader = r
	if pooled {
		err = r.Reset(bytes.NewReader(body), nil)
	} else {
		in, err = zlib.NewReader(bytes.NewReader(body))
	}
	if err != nil {
		return 0, err
	}
	defer zlibReaders.Put(in)
	if n, err = io.ReadFull(in, out); err != nil {
		return n, err
	}
	// Java flushes its stream and never ends it, so a missing end is no fault.
	more, err := in.Read(make([]byte, 1))
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil
	}
	return n + more, err
}
