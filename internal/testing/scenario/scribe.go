package scenario

import (
	"bytes"
	"crypto/rand"
	"net"
	"net/url"
	"strconv"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// Scribe stores entries exactly as given, which no client allows: with any
// publish time, and with chunks in any order. It returns each entry's ID.
func Scribe(t testing.TB, s *Stage, partition string, entries ...wire.Entry) []pulsar.MessageID {
	t.Helper()
	address, err := url.Parse(s.URL)
	require.NoError(t, err)
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address.Host)
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(testbroker.Patience)))
	in := wire.NewReader(conn)
	send := func(command wire.Command, payload ...[]byte) {
		_, err := conn.Write(wire.AppendFrame(nil, command, payload...))
		require.NoError(t, err)
	}

	connect := &wire.Connect{ClientVersion: "scribe", ProtocolVersion: wire.ProtocolVersion}
	if s.Token != "" {
		connect.AuthMethod, connect.AuthData = "token", []byte(s.Token)
	}
	send(connect)
	scribeReply[*wire.Connected](t, in)
	send(&wire.Producer{Topic: partition, ProducerID: 1, RequestID: 1})
	name := scribeReply[*wire.ProducerSuccess](t, in).Name

	var ids []pulsar.MessageID
	for len(entries) > 0 {
		flight := entries[:min(len(entries), 200)]
		entries = entries[len(flight):]
		for i, e := range flight {
			e.Producer, e.SequenceID = []byte(name), uint64(len(ids)+i)
			send(&wire.Send{ProducerID: 1, SequenceID: e.SequenceID, Messages: e.BatchSize, Chunk: e.Chunk.Set}, e.Append(nil))
		}
		for range flight {
			id := scribeReply[*wire.SendReceipt](t, in).ID
			ids = append(ids, pulsar.NewMessageID(id.Ledger, id.Entry, -1, -1))
		}
	}
	return ids
}

func scribeReply[C wire.Command](t testing.TB, in *wire.Reader) C {
	t.Helper()
	for {
		command, err := in.Next()
		require.NoError(t, err)
		if _, ping := command.(*wire.Ping); !ping {
			reply, ok := command.(C)
			require.True(t, ok, "the broker answered %#v", command)
			return reply
		}
	}
}

// Entry is one numbered message, or a batch of several.
func Entry(published time.Time, numbers ...int) wire.Entry {
	var e wire.Entry
	for _, n := range numbers {
		if payload := []byte(strconv.Itoa(n)); len(numbers) == 1 {
			e.Body = payload
		} else {
			e.Body, e.BatchSize = wire.Slot{}.Append(e.Body, payload), wire.Some(int32(len(numbers)))
		}
	}
	e.PublishTime, e.UncompressedSize = uint64(published.UnixMilli()), uint32(len(e.Body))
	return e
}

// ChunkedSize is the size of a message from Chunks.
const ChunkedSize = 300

// Chunks is a numbered message in three chunks.
func Chunks(published time.Time, n int) []wire.Entry {
	payload := []byte(strconv.Itoa(n))
	payload = append(payload, bytes.Repeat([]byte(" "), ChunkedSize-len(payload))...)
	chunks := make([]wire.Entry, 3)
	uuid, size := []byte(rand.Text()), len(payload)/len(chunks)
	for i := range chunks {
		chunks[i] = wire.Entry{Body: payload[i*size:][:size], Metadata: wire.Metadata{
			PublishTime: uint64(published.UnixMilli()), UncompressedSize: ChunkedSize,
			UUID: uuid, Chunks: int32(len(chunks)), ChunkedSize: ChunkedSize, Chunk: wire.Some(int32(i)),
		}}
	}
	return chunks
}
