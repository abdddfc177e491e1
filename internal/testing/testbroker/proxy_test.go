package testbroker_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
)

func TestProxyCarriesEveryFrameAndWithholdsThemOnDemand(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic, proxy := b.Topic(t), b.Proxy(t)
	var messages atomic.Int32
	proxy.Filter(func(f testbroker.Frame) bool {
		if f.Command == testbroker.CommandMessage {
			messages.Add(1)
		}
		return true
	})
	r := stockReader(t, testbroker.Client(t, proxy.ClientOptions()), topic, false)

	for n, fault := range []struct{ begin, end func() }{
		{proxy.Stall, proxy.Resume},
		{proxy.Down, proxy.Up},
	} {
		fault.begin()
		b.Send(t, topic, testbroker.Messages{First: n, Count: 1})
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		_, err := r.Next(ctx)
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded)
		fault.end()
		assert.Equal(t, []int{n}, take(t, r, 1))
	}
	assert.GreaterOrEqual(t, messages.Load(), int32(2), "the lookup led round the proxy")
	assert.Greater(t, proxy.Connections(), 1)

	proxy.DelayReplies(300 * time.Millisecond)
	began := time.Now()
	_, err := r.GetLastMessageID()
	require.NoError(t, err)
	assert.GreaterOrEqual(t, time.Since(began), 300*time.Millisecond)
}
