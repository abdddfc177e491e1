// Package subtest has what the tests of durable subscriptions share.
package subtest

import (
	"cmp"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/subscription"
)

// Name is the subscription's, unless a test gives another.
const Name = "billing"

// Consume attaches a stock consumer on a client of its own. A new subscription begins at the earliest.
// Its acknowledgements have been applied once it is closed.
func Consume(t testing.TB, b *testbroker.Broker, opts pulsar.ConsumerOptions) pulsar.Consumer {
	t.Helper()
	opts.SubscriptionName, opts.SubscriptionInitialPosition = cmp.Or(opts.SubscriptionName, Name), pulsar.SubscriptionPositionEarliest
	opts.AckGroupingOptions = cmp.Or(opts.AckGroupingOptions, &pulsar.AckGroupingOptions{MaxSize: 1})
	c, err := b.Client(t).Subscribe(opts)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

// Receive waits for the next count messages.
func Receive(t testing.TB, c pulsar.Consumer, count int) (messages []pulsar.Message) {
	t.Helper()
	for ctx := testbroker.Context(t); len(messages) < count; {
		m, err := c.Receive(ctx)
		require.NoError(t, err)
		messages = append(messages, m)
	}
	return messages
}

// AckAllBut receives count messages, and acknowledges them last first, but for those with the open numbers.
// It returns the numbers that it received.
func AckAllBut(t testing.TB, c pulsar.Consumer, count int, open ...int) []int {
	t.Helper()
	messages := Receive(t, c, count)
	for _, m := range slices.Backward(messages) {
		if !slices.Contains(open, testbroker.Number(m)) {
			require.NoError(t, c.Ack(m))
		}
	}
	return Numbers(messages)
}

// Numbers is nil for no messages.
func Numbers(messages []pulsar.Message) (numbers []int) {
	for _, m := range messages {
		numbers = append(numbers, testbroker.Number(m))
	}
	return numbers
}

// Open is subscription.Open, which must succeed. It is closed with the test.
func Open(t testing.TB, client pulsar.Client, opts subscription.Options) *subscription.Subscription {
	t.Helper()
	opts.Name = cmp.Or(opts.Name, Name)
	s, err := subscription.Open(testbroker.Context(t), client, opts)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// Backlog returns the numbers of the unacknowledged messages: nil if none.
func Backlog(t testing.TB, s *subscription.Subscription) (numbers []int) {
	t.Helper()
	for m, err := range s.Backlog(testbroker.Context(t)) {
		require.NoError(t, err)
		numbers = append(numbers, testbroker.Number(m))
	}
	return numbers
}

// Status is s.Status, which must succeed.
func Status(t testing.TB, s *subscription.Subscription) []subscription.PartitionStatus {
	t.Helper()
	status, err := s.Status(testbroker.Context(t))
	require.NoError(t, err)
	return status.Partitions
}

// Unload keeps the acknowledgements so far, which a broker drops if it closes a cursor that is opening a ledger.
func Unload(t testing.TB, b *testbroker.Real, partitions ...string) {
	t.Helper()
	for _, partition := range partitions {
		for ctx := testbroker.Context(t); ; time.Sleep(10 * time.Millisecond) {
			var stats struct {
				Cursors map[string]struct{ State string }
			}
			if b.REST(t, http.MethodGet, partition+"/internalStats", nil, &stats); stats.Cursors[Name].State != "SwitchingLedger" {
				break
			}
			require.NoError(t, ctx.Err())
		}
		b.Unload(t, partition)
	}
}
