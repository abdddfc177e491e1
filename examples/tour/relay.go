package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// A relay carries the tour's connections, so that they can be dropped without
// disturbing the broker. Programs that only use the library need nothing like it.
type relay struct {
	url string

	mu        sync.Mutex
	fronts    map[string]string // a broker's URL to ours for it
	listeners []net.Listener
	conns     []net.Conn
}

const scheme = "pulsar://"

func canRelay(url string) bool {
	return strings.HasPrefix(url, scheme) && !strings.ContainsAny(url, ",;@")
}

func dial(ctx context.Context, url string) (net.Conn, error) {
	address := strings.Trim(strings.TrimPrefix(url, scheme), "/")
	if _, _, err := net.SplitHostPort(address); err != nil {
		address += ":6650"
	}
	return (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, "tcp", address)
}

func startRelay(ctx context.Context, url string) (*relay, error) {
	probe, err := dial(ctx, url)
	if err != nil {
		return nil, fmt.Errorf("%w; check -url, or leave it out to use an in-memory broker", err)
	}
	_ = probe.Close()
	r := &relay{fronts: map[string]string{}}
	r.url, err = r.front(ctx, url)
	return r, err
}

// front returns the URL of a loopback port that leads to a broker.
func (r *relay) front(ctx context.Context, url string) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fronts[url] == "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return "", err
		}
		r.listeners, r.fronts[url] = append(r.listeners, listener), scheme+listener.Addr().String()
		go func() {
			for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
				go r.carry(ctx, client, url)
			}
		}()
	}
	return r.fronts[url], nil
}

func (r *relay) carry(ctx context.Context, client net.Conn, url string) {
	defer client.Close()
	broker, err := dial(ctx, url)
	if err != nil {
		return
	}
	r.mu.Lock()
	r.conns = append(r.conns, client, broker)
	r.mu.Unlock()
	go func() {
		defer broker.Close()
		_, _ = io.Copy(broker, client)
	}()
	for err == nil {
		var frame []byte
		if frame, err = r.readReply(ctx, broker); err == nil {
			_, err = client.Write(frame)
		}
	}
}

// Numbers of protobuf fields in Pulsar's protocol.
const (
	lookupResponse = 24 // of a command
	brokerURL      = 1  // of a lookup response
	throughProxy   = 8  // of a lookup response
)

// readReply rewrites the answer to a lookup, which would lead the client round the relay.
// A frame is its size, the size of its command, the command, and perhaps a message.
func (r *relay) readReply(ctx context.Context, broker io.Reader) ([]byte, error) {
	var frame bytes.Buffer
	if _, err := io.CopyN(&frame, broker, 8); err != nil {
		return nil, err
	}
	size, commandSize := int64(binary.BigEndian.Uint32(frame.Bytes())), int64(binary.BigEndian.Uint32(frame.Bytes()[4:]))
	if size > 8<<20 || commandSize > size-4 {
		return nil, errors.New("not a Pulsar frame")
	}
	if _, err := io.CopyN(&frame, broker, size-4); err != nil {
		return nil, err
	}
	found, command := cutField(frame.Bytes()[8:8+commandSize], lookupResponse)
	url, found := cutField(found, brokerURL)
	if proxied, _ := cutField(found, throughProxy); len(url) == 0 || bytes.Equal(proxied, []byte{1}) {
		return frame.Bytes(), nil
	}
	front, err := r.front(ctx, string(url))
	command = appendField(command, lookupResponse, appendField(found, brokerURL, []byte(front)))
	sizes := binary.BigEndian.AppendUint32(nil, uint32(len(command)+4))
	return append(binary.BigEndian.AppendUint32(sizes, uint32(len(command))), command...), err
}

// cutField returns the value of a field, and a copy of the message without it.
func cutField(message []byte, want protowire.Number) (value, rest []byte) {
	for {
		number, kind, size := protowire.ConsumeField(message)
		switch {
		case size < 0:
			return value, rest
		case number != want:
			rest = append(rest, message[:size]...)
		default:
			if value = message[protowire.SizeTag(number):size]; kind == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
		}
		message = message[size:]
	}
}

func appendField(message []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value)
}

func (r *relay) drop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, conn := range r.conns {
		_ = conn.Close()
	}
	r.conns = nil
}

func (r *relay) close() {
	r.drop()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, listener := range r.listeners {
		_ = listener.Close()
	}
}
