package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"strings"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// readBare is the limit for any reader of one broker: it grants every permit at
// once, reads into one buffer, walks to each payload, and keeps nothing.
func readBare(ctx context.Context, url, topic string, partitions int, p *pass, more func() bool) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(url, "pulsar://"))
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := subscribeBare(conn, topic, partitions); err != nil {
		return err
	}

	var (
		in    = bufio.NewReaderSize(conn, 256<<10)
		sizes = make([]byte, 8)
		frame []byte
		entry wire.Entry
	)
	for isMessage := []byte{8, 9}; more(); {
		if _, err := io.ReadFull(in, sizes); err != nil {
			return err
		}
		size := int(binary.BigEndian.Uint32(sizes)) - 4
		frame = slices.Grow(frame[:0], size)[:size]
		if _, err := io.ReadFull(in, frame); err != nil {
			return err
		}
		if !bytes.HasPrefix(frame, isMessage) {
			continue
		}
		if err := entry.Decode(frame[binary.BigEndian.Uint32(sizes[4:]):]); err != nil {
			return err
		}
		if !entry.BatchSize.Set {
			p.messages, p.bytes = p.messages+1, p.bytes+len(entry.Body)
			continue
		}
		for rest := entry.Body; len(rest) > 0; {
			slot, err := wire.SkimSlot(rest)
			if err != nil {
				return err
			}
			p.messages, p.bytes, rest = p.messages+1, p.bytes+slot.End-slot.Begin, rest[slot.End:]
		}
	}
	return nil
}

func subscribeBare(conn net.Conn, topic string, partitions int) error {
	in := wire.NewReader(conn)
	exchange := func(requests []byte, replies int) error {
		_, err := conn.Write(requests)
		for ; replies > 0 && err == nil; replies-- {
			var reply wire.Command
			reply, err = in.Next()
			if refusal, ok := reply.(*wire.Error); ok {
				err = fmt.Errorf("the broker answered %q", refusal.Message)
			}
		}
		return err
	}
	var subscribes, flows []byte
	earliest := wire.EntryID(-1, -1)
	for i := range partitions {
		name, id := topic, uint64(i)
		if partitions > 1 {
			name = testbroker.Partition(topic, i)
		}
		subscribes = wire.AppendFrame(subscribes, &wire.Subscribe{
			Topic: name, Subscription: rand.Text(), ConsumerID: id, RequestID: id, NonDurable: true, Start: &earliest,
		})
		flows = wire.AppendFrame(flows, &wire.Flow{ConsumerID: id, Permits: math.MaxInt32 / 2})
	}
	if err := exchange(wire.AppendFrame(nil, &wire.Connect{ClientVersion: "bench", ProtocolVersion: wire.ProtocolVersion}), 1); err != nil {
		return err
	}
	if err := exchange(subscribes, partitions); err != nil {
		return err
	}
	return exchange(flows, 0)
}
