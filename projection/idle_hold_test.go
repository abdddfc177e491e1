package projection_test

import (
	"context"
	"runtime/metrics"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

func goroutinesStarted(t *testing.T) uint64 {
	sample := []metrics.Sample{{Name: "/sched/goroutines-created:goroutines"}}
	if metrics.Read(sample); sample[0].Value.Kind() == metrics.KindBad {
		t.Skip("counting the goroutines that were started needs Go 1.26")
	}
	return sample[0].Value.Uint64()
}

// Not parallel, as it counts the goroutines of the whole process.
func TestAHoldDoesNoWorkWhileNothingMoves(t *testing.T) {
	const partitions = 64
	broker := scenario.InMemory(pulsartest.New(t, pulsartest.Options{}))
	topic, proxy := broker.PartitionedTopic(t, partitions), broker.Proxy(t)
	broker.Send(t, topic, testbroker.Messages{Count: 2 * partitions})
	client, err := direct.NewClient(proxy.ClientOptions())
	require.NoError(t, err)
	t.Cleanup(client.Close)
	opts := viewtest.Options(topic, new(viewtest.Tally).Handle)
	opts.Hold = true
	viewtest.CatchUp(t, client, opts).Stop(t)

	// A run with an Until asks for no heads, so while its handler waits only the hold could be busy.
	broker.Send(t, topic, testbroker.Messages{Count: 1})
	stuck := make(chan struct{})
	waiting, release := context.WithCancel(t.Context())
	defer release()
	opts.Until, opts.Reader.PollInterval = seek.Latest(), time.Hour
	opts.Handle = func(context.Context, reader.Message) error {
		close(stuck)
		<-waiting.Done()
		return nil
	}
	v := viewtest.Start(t, client, opts)
	viewtest.Receive(t, stuck)

	var frames atomic.Int64
	proxy.Filter(func(testbroker.Frame) bool {
		frames.Add(1)
		return true
	})
	// The start takes a while to die down, so one quiet second is enough.
	for ctx := testbroker.Context(t); ; {
		frames.Store(0)
		before := goroutinesStarted(t)
		time.Sleep(time.Second)
		started, sent := goroutinesStarted(t)-before, frames.Load()
		if started == 0 && sent == 0 {
			break
		}
		require.NoError(t, ctx.Err(), "no second was quiet: the last had %d new goroutines and %d frames", started, sent)
	}
	release()
	require.NoError(t, v.Result(t))
}
