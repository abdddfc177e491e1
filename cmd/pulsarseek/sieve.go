package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/decode"
	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/render"
	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/schemas"
	"github.com/pulsarseek/pulsarseek/internal/typed"
	"github.com/pulsarseek/pulsarseek/reader"
)

const decodeHelp = `--decode knows Avro, JSON, both protobuf types, key-value and the primitives. If
the broker has no protobuf schema, or only the older type, give a descriptor set:
protoc --include_imports --descriptor_set_out=FILE, or buf build -o FILE.`

// decoding is the flags that say how to decode payloads.
type decoding struct {
	decode, littleEndian    bool
	protoFile, protoMessage string
}

func (d *decoding) addFlags(flags *pflag.FlagSet, usage string) {
	flags.BoolVar(&d.decode, "decode", false, usage)
	flags.StringVar(&d.protoFile, "proto-file", "", "decode protobuf by the descriptor set in `FILE`")
	flags.StringVar(&d.protoMessage, "proto-message", "", "the `NAME` of the message in it, such as shop.Order")
	flags.BoolVar(&d.littleEndian, "little-endian", false, "decode INT16, INT32 and INT64 as the Go client writes them")
}

// A sieve is what a scan needs to decode messages.
type sieve struct {
	schemas schemas.Finder
	decoder decode.Decoder
	current reader.Message // the one being decoded
	hinted  bool           // of a flag for decoding
}

func (s *scan) prepareSieve() error {
	d := &s.flags.decoding
	d.decode = d.decode || d.littleEndian || d.protoFile != ""
	s.decoder.LittleEndian = d.littleEndian
	s.decoder.Remark = func(text string) {
		s.console.warnf("warning: %s: message %s: %s", s.current.Topic(), s.current.Position(), text)
	}
	switch {
	case d.protoFile == "" && d.protoMessage != "":
		return usagef("--proto-message needs --proto-file")
	case d.protoFile == "":
		return nil
	}
	set, err := os.ReadFile(d.protoFile)
	if err == nil {
		s.decoder.Protobuf, err = decode.NewProtobuf(set, typed.Trim(d.protoMessage))
	}
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "choose from"):
		return usagef("--proto-file: %w, with --proto-message", err)
	}
	return usagef("--proto-file: %w", err)
}

// sift decodes m if the flags ask for that, and counts it as taken if it passes the filters.
func (s *scan) sift(ctx context.Context, m reader.Message) (out render.Message, passes bool, err error) {
	if s.seen.Add(1) == 1 {
		s.firstPublished.Store(m.PublishTime().UnixMilli())
	}
	if !s.flags.matchesMetadata(m.Message) {
		return out, false, nil
	}
	out = render.Message{Message: m.Message, Position: m.Position()}
	if s.flags.decode {
		value, err := s.decode(ctx, m)
		if err != nil {
			return out, false, err
		}
		out.Decoded, out.Plain = value.JSON, value.Text
	}
	if s.flags.payload != nil && !s.flags.payload.Match(out.Text()) {
		return out, false, nil
	}
	s.taken.Add(1)
	return out, true, nil
}

func (s *scan) decode(ctx context.Context, m reader.Message) (value decode.Value, err error) {
	schema, named, err := s.schemas.Find(ctx, m)
	if err != nil && !errors.Is(err, schemas.ErrGone) {
		return value, err
	}
	if s.current = m; err == nil {
		value, err = s.decoder.Decode(schema, m.Message)
	}
	switch {
	case err == nil && schema == nil && s.decoder.Protobuf == nil && !s.hinted:
		s.hinted = true
		s.console.notef("%s has no schema, so its payloads stay as they are; for protobuf, add --proto-file", placeOf(m.Topic()).Topic)
	case err != nil && schema != nil && !named:
		err = fmt.Errorf("%w (it names no schema version, so the topic's newest was used)", err)
	}
	switch {
	case err == nil:
	case s.flags.skipUnreadable:
		s.console.warnf("warning: %s: message %s is not decoded: %v", m.Topic(), m.Position(), err)
	default:
		return value, fmt.Errorf("cannot decode it: %w; leave out --decode, or pass --skip-unreadable to take it as it is", err)
	}
	return value, nil
}
