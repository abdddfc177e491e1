package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/pulsartest"
)

// failingReload is a store whose second Load fails.
type failingReload struct {
	listingStore
	loads int
	err   error
}

func (s *failingReload) Load(ctx context.Context, name string) (checkpoint.Record, error) {
	if s.loads++; s.loads == 2 {
		return checkpoint.Record{}, s.err
	}
	return s.listingStore.Load(ctx, name)
}

func TestSetOfOnePartitionWritesNothingIfItCannotReadTheOthersAgain(t *testing.T) {
	const topic = "persistent://public/default/orders"
	broker := pulsartest.New(t, pulsartest.Options{})
	require.NoError(t, broker.CreateTopic(topic, 2))
	saved, err := position.SetOf(topic, pulsar.NewMessageID(1, 1, -1, 1))
	require.NoError(t, err)

	for name, failure := range map[string]error{"outage": errors.New("connection reset"), "deleted": checkpoint.ErrNotFound} {
		t.Run(name, func(t *testing.T) {
			file := checkpoint.NewFile(filepath.Join(t.TempDir(), "orders.json"))
			defer file.Close()
			require.NoError(t, file.Rewind(t.Context(), checkpoint.View{Name: "totals", Topics: []string{topic}}, saved))
			before, err := file.Load(t.Context(), "totals")
			require.NoError(t, err)

			a := newApp(os.Stdout, os.Stderr)
			a.connection.URL = broker.URL()
			run := checkpointRun{store: &store{listingStore: &failingReload{listingStore: file, err: failure}}}
			err = a.set(t.Context(), run, &setFlags{selection: selection{partitions: []int32{1}}, to: "earliest"})
			require.ErrorIs(t, err, failure)

			after, err := file.Load(t.Context(), "totals")
			require.NoError(t, err)
			require.Equal(t, before, after)
		})
	}
}

// busyOwner is a store in which an owner that is still running saves just before each change.
type busyOwner struct {
	listingStore
	save func()
}

func (s busyOwner) Rewind(ctx context.Context, view checkpoint.View, to position.Set) error {
	s.save()
	return s.listingStore.Rewind(ctx, view, to)
}

func (s busyOwner) Update(ctx context.Context, name string, change func(*checkpoint.Record) error) (checkpoint.Record, error) {
	s.save()
	return s.listingStore.Update(ctx, name, change)
}

func TestSetOfOnePartitionLeavesTheOthersAsTheirOwnerLastSavedThem(t *testing.T) {
	const (
		topic       = "persistent://public/default/orders"
		other, ours = topic + "-partition-0", topic + "-partition-1"
	)
	broker := pulsartest.New(t, pulsartest.Options{})
	require.NoError(t, broker.CreateTopic(topic, 2))
	first, err := position.SetOf(ours, pulsar.NewMessageID(1, 1, -1, 1))
	require.NoError(t, err)
	last, err := position.SetOf(other, pulsar.NewMessageID(1, 7, -1, 0))
	require.NoError(t, err)

	for _, definition := range []string{readDefinition, "7"} {
		t.Run(definition, func(t *testing.T) {
			file := checkpoint.NewFile(filepath.Join(t.TempDir(), "orders.json"))
			defer file.Close()
			view := checkpoint.View{Name: "totals", Topics: []string{topic}, Definition: definition}
			_, tokens, err := file.Claim(t.Context(), view, []string{other, ours}, first)
			require.NoError(t, err)
			save := func() error { return file.Save(t.Context(), view.Name, tokens, last) }

			a := newApp(os.Stdout, os.Stderr)
			a.connection.URL = broker.URL()
			run := checkpointRun{store: &store{listingStore: busyOwner{file, func() { require.NoError(t, save()) }}}}
			require.NoError(t, a.set(t.Context(), run, &setFlags{selection: selection{partitions: []int32{1}}, to: "earliest"}))

			after, err := file.Load(t.Context(), view.Name)
			require.NoError(t, err)
			require.True(t, after.Set.Only(other).Equal(last), "%v", after.Set)
			require.False(t, after.Set.Covers(first), "%v", after.Set)
			require.ErrorIs(t, save(), checkpoint.ErrFenced)
		})
	}
}
