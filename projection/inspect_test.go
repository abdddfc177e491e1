package projection_test

import (
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// recordAtHead runs the view up to the head, and returns what it has stored.
func (f *fixture) recordAtHead() checkpoint.Record {
	opts := f.opts
	opts.Until = seek.Latest()
	view, err := projection.New(f.client, opts)
	require.NoError(f.t, err)
	require.NoError(f.t, view.Run(f.ctx))
	record, err := opts.Store.Load(f.ctx, opts.Name)
	require.NoError(f.t, err)
	return record
}

func (f *fixture) inspect(record checkpoint.Record, opts projection.InspectOptions) projection.Inspection {
	found, err := projection.Inspect(f.ctx, f.client, record, opts)
	require.NoError(f.t, err)
	return found
}

func TestInspectCountsWhatEachPartitionHasLeft(t *testing.T) {
	f := setUp(t, 2)
	f.send(4)
	record := f.recordAtHead()
	partitions := record.Set.Partitions()
	f.Send(t, partitions[1], testbroker.Messages{First: 4, Count: 3})

	found := f.inspect(record, projection.InspectOptions{Count: true})
	require.Len(t, found.Partitions, 2)
	assert.True(t, found.Partitions[0].CaughtUp)
	assert.False(t, found.Partitions[1].CaughtUp)
	assert.True(t, found.Partitions[1].Counted)
	assert.EqualValues(t, 3, found.Partitions[1].Messages)

	first := f.inspect(record, projection.InspectOptions{Only: func(partition string) bool { return partition == partitions[0] }})
	assert.Len(t, first.Partitions, 1)
	assert.Equal(t, partitions, first.Head.Partitions())
}

func TestInspectGivesEachDeletedPartitionItsGap(t *testing.T) {
	f := setUp(t, 2)
	f.send(4)
	record := f.recordAtHead()
	require.NoError(t, f.memory.DeleteTopic(f.topic))

	found := f.inspect(record, projection.InspectOptions{})
	assert.Zero(t, found.Head.Len())
	require.Len(t, found.Partitions, 2)
	for _, backlog := range found.Partitions {
		require.NotNil(t, backlog.Gap)
		assert.True(t, backlog.Gap.Deleted)
		assert.False(t, backlog.CaughtUp)
	}
}

func TestInspectRefusesAnotherClustersRecord(t *testing.T) {
	f := setUp(t, 0)
	f.send(1)
	record := f.recordAtHead()
	var err error
	record.Set, err = position.SetOf(f.topic, pulsar.NewMessageID(1<<50, 0, -1, 0))
	require.NoError(t, err)

	_, err = projection.Inspect(f.ctx, f.client, record, projection.InspectOptions{})
	require.ErrorIs(t, err, reader.ErrBadTarget)
}
