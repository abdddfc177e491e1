package direct_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// streamOf reads a plain topic from the earliest, below the reader.
func streamOf(t *testing.T, src source.Source, topic string) source.Stream {
	t.Helper()
	partition := src.Partition(layout.Of(topic))
	t.Cleanup(partition.Close)
	stream, err := partition.Open(testbroker.Context(t), source.StreamOptions{Budget: source.NewBudget(1<<20, false)})
	require.NoError(t, err)
	t.Cleanup(stream.Close)
	return stream
}

func readEntries(t *testing.T, stream source.Stream, count int) (entries []source.Entry) {
	t.Helper()
	for len(entries) < count {
		run, err := stream.Read(testbroker.Context(t))
		require.NoError(t, err)
		entries = append(entries, run.Entries...)
		if run.Release != nil {
			run.Release()
		}
	}
	return entries
}

func TestAStreamTellsAnUnloadFromALostConnection(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic, proxy := filledTopic(t, b), b.Proxy(t)
	src := sourceOf(t, newClient(t, proxy.ClientOptions()), source.Config{})

	stream := streamOf(t, src, topic)
	readEntries(t, stream, 2)
	b.Unload(t, topic)
	_, err := stream.Read(testbroker.Context(t))
	require.ErrorIs(t, err, source.ErrUnloaded)

	stream = streamOf(t, src, topic)
	readEntries(t, stream, 2)
	proxy.Drop()
	_, err = stream.Read(testbroker.Context(t))
	require.Error(t, err)
	require.NotErrorIs(t, err, source.ErrUnloaded)
}

func TestAnUnloadThatDropsPartOfAMessageIsNoCleanEnd(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := b.Topic(t)
	raw, _ := newRawProducer(t, b, topic, nil)
	raw.store(wire.Metadata{UUID: []byte("a"), Chunks: 2, ChunkedSize: 2, Chunk: wire.Some[int32](0)}, []byte("a"))
	stream := streamOf(t, sourceOf(t, newClient(t, b.ClientOptions()), source.Config{}), topic)
	readEntries(t, stream, 1)
	b.Unload(t, topic)
	_, err := stream.Read(testbroker.Context(t))
	require.ErrorContains(t, err, "unloaded")
	require.NotErrorIs(t, err, source.ErrUnloaded)
}

func TestEntriesTellTheirProducersSequenceIDs(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := filledTopic(t, b)
	raw, _ := newRawProducer(t, b, topic, nil)
	raw.plain("alone")
	slots := wire.Slot{}.Append(wire.Slot{}.Append(nil, nil), nil)
	raw.store(wire.Metadata{BatchSize: wire.Some[int32](2), HighestSequenceID: 9}, slots)
	raw.store(wire.Metadata{BatchSize: wire.Some[int32](2)}, slots)
	raw.store(wire.Metadata{ReplicatedFrom: []byte("elsewhere")}, []byte("replicated"))
	raw.store(wire.Metadata{BatchSize: wire.Some[int32](1)}, []byte("damaged"))

	entries := readEntries(t, streamOf(t, sourceOf(t, newClient(t, b.ClientOptions()), source.Config{}), topic), 7)
	for i, want := range [][2]int64{{0, 4}, {5, 9}, {1, 1}, {2, 9}} {
		e := entries[i]
		require.True(t, e.Sequenced)
		require.Equal(t, want, [2]int64{e.Sequence, e.LastSequence})
		require.Equal(t, e.Messages[0].ProducerName(), e.Producer)
	}
	for _, e := range entries[4:] {
		require.False(t, e.Sequenced)
	}
}
