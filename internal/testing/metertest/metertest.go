// Package metertest puts each metrics package through the same events.
package metertest

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// Topic is what is read.
const Topic = "persistent://public/default/orders"

// A Subject is what both packages offer.
type Subject interface {
	ReaderHooks() reader.Hooks
	ProjectionHooks() projection.Hooks
	WatchReader(*reader.Reader)
	WatchProjection(*projection.Projection)
}

// Readings are values by name and labels, such as "pulsarseek_saves_total result=ok".
type Readings map[string]float64

// Add records a reading, whose labels are sorted pairs of name and value. It
// checks and leaves out those that every test has the same: "name" and "partition".
func (r Readings) Add(t *testing.T, name string, value float64, labels [][2]string) {
	assert.Contains(t, labels, [2]string{"name", viewtest.Name})
	for _, label := range labels {
		switch label[0] {
		case "name":
		case "partition":
			assert.Equal(t, Topic, label[1])
		default:
			name += " " + label[0] + "=" + label[1]
		}
	}
	r[name] = value
}

func newBroker(t *testing.T) (*pulsartest.Broker, *testbroker.Broker) {
	memory := pulsartest.New(t, pulsartest.Options{EntryIndex: true})
	b := scenario.InMemory(memory)
	b.CreateTopic(t, Topic, 0)
	return memory, b
}

// Project leaves a caught-up view that has received 5 messages of 10 bytes, failed
// twice on one of them and skipped it, and reconnected once.
func Project(t *testing.T, s Subject) {
	memory, b := newBroker(t)
	b.Send(t, Topic, testbroker.Messages{Count: 4, Size: 10})
	opts := viewtest.Options(Topic, func(_ context.Context, m reader.Message) error {
		if testbroker.Number(m) == 2 {
			return errors.New("broken")
		}
		return nil
	})
	opts.Retry, opts.SkipFailed = projection.Attempts(2), func(*projection.HandlerError) bool { return true }
	opts.Hooks, opts.Reader.Hooks = s.ProjectionHooks(), s.ReaderHooks()
	v := viewtest.CatchUp(t, b.Client(t), opts)
	s.WatchProjection(v.Projection)
	require.NoError(t, memory.Unload(Topic))
	b.Send(t, Topic, testbroker.Messages{First: 4, Count: 1, Size: 10})
	require.NoError(t, v.WaitForHead(testbroker.Context(t)))
}

// Read leaves a reader that has had a failed seek, a good one and a lost gap. It
// has one message unfinished, and is further behind than it can count: across a
// ledger's end, and by more than it may prefetch.
func Read(t *testing.T, s Subject) {
	ctx := testbroker.Context(t)
	_, b := newBroker(t)
	b.Send(t, Topic, testbroker.Messages{Count: 2})
	client := b.Client(t)
	r, err := reader.Open(ctx, client, reader.Options{Topics: []string{Topic}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.Close()) })
	_, err = r.Next(ctx)
	require.NoError(t, err)
	afterFirst := r.Position()

	lost := b.Send(t, Topic, testbroker.Messages{Count: 1})
	require.NoError(t, r.Close())
	for range 2 {
		b.RollLedger(t, Topic)
		b.Send(t, Topic, testbroker.Messages{Count: 200, Size: 1000})
	}
	b.Trim(t, Topic, lost[0])
	r, err = reader.Open(ctx, client, reader.Options{Topics: []string{Topic}, From: seek.Latest(), TrackDone: true, PrefetchBytes: 1, Hooks: s.ReaderHooks()})
	require.NoError(t, err)
	s.WatchReader(r)
	require.Error(t, r.Seek(ctx, seek.Target{}))
	require.NoError(t, r.Seek(ctx, seek.Resume(afterFirst)))
	_, err = r.Next(ctx)
	require.NoError(t, r.Skip(err))
	_, err = r.Next(ctx)
	require.NoError(t, err)
}
