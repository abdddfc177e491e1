package direct_test

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/internal/wire"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

func TestAnEntryThatUnpacksToNothingIsNotTheEndOfTheTopic(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic, client := b.Topic(t), newClient(t, b.ClientOptions())
	raw, _ := newRawProducer(t, b, topic, nil)
	nothing, err := wire.Zlib.Compress(nil)
	require.NoError(t, err)
	raw.store(wire.Metadata{Compression: wire.Zlib, UncompressedSize: 100}, nothing)
	raw.plain("1")

	_, err = open(t, client, on(topic)).Next(testbroker.Context(t))
	var unreadable *reader.UnreadableError
	require.ErrorAs(t, err, &unreadable)
	assert.NotErrorIs(t, err, io.EOF)

	opts := viewtest.Options(topic, new(viewtest.Tally).Handle)
	opts.Until = seek.Latest()
	assert.ErrorAs(t, viewtest.Start(t, client, opts).Result(t), &unreadable)
}

func TestAnotherProducersOldTimesDoNotHideAFirstChunk(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := b.Topic(t)
	raw, _ := newRawProducer(t, b, topic, nil)
	chunk := func(n int32) wire.Metadata {
		return wire.Metadata{UUID: []byte("A"), Chunks: 2, ChunkedSize: 4, Chunk: wire.Some(n)}
	}
	raw.store(chunk(0), []byte("A0"))
	for range 5 { // as from a replicator that is catching up
		raw.store(wire.Metadata{Producer: []byte("other"), PublishTime: uint64(time.Now().Add(-time.Hour).UnixMilli())}, []byte("old"))
	}
	last := raw.store(chunk(1), []byte("A1"))
	raw.plain("end")

	opts := on(topic)
	opts.From = seek.At(position.Of(last))
	require.Equal(t, []string{"A0A1", "end"}, payloads(drain(t, open(t, newClient(t, b.ClientOptions()), opts))))
}
