package scenario

import (
	"context"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/pulsartest"
)

// InMemory returns an in-memory broker with the methods that a real one has.
func InMemory(b *pulsartest.Broker) *testbroker.Broker {
	return &testbroker.Broker{URL: b.URL(), Controls: memoryControls{b}}
}

func memoryStage(t *testing.T, opts pulsartest.Options) *Stage {
	b := pulsartest.New(t, opts)
	return &Stage{Broker: InMemory(b), Memory: b}
}

type memoryControls struct{ b *pulsartest.Broker }

func (c memoryControls) CreateTopic(_ context.Context, topic string, partitions int) error {
	return c.b.CreateTopic(topic, partitions)
}

func (c memoryControls) GrowTopic(_ context.Context, topic string, total int) error {
	return c.b.GrowTopic(topic, total)
}

func (c memoryControls) Unload(_ context.Context, topic string) error { return c.b.Unload(topic) }

func (c memoryControls) RollLedger(_ context.Context, topic string) error {
	return c.b.RollLedger(topic)
}

func (c memoryControls) Trim(_ context.Context, partition string, ledger int64) error {
	// The ledger may still be open.
	if err := c.b.RollLedger(partition); err != nil {
		return err
	}
	return c.b.TrimBefore(partition, pulsar.NewMessageID(ledger+1, 0, -1, -1))
}

func (c memoryControls) Compact(_ context.Context, topic string) error { return c.b.Compact(topic) }

func (c memoryControls) ClearBacklog(_ context.Context, topic string) error {
	return c.b.ClearBacklog(topic)
}

func (c memoryControls) Expire(_ context.Context, partition string, ledger, entry int64) error {
	return c.b.Expire(partition, pulsar.NewMessageID(ledger, entry, -1, -1))
}

func (c memoryControls) Ledgers(_ context.Context, partition string) ([]int64, error) {
	return c.b.Ledgers(partition)
}

func (c memoryControls) Sweep(_ context.Context, partition string) error { return c.b.Trim(partition) }

func (c memoryControls) DeleteIfInactive(_ context.Context, partition string) (bool, error) {
	return c.b.DeleteIfInactive(partition)
}

func (c memoryControls) Terminate(_ context.Context, topic string) error {
	return c.b.Terminate(topic)
}

func (c memoryControls) Delete(_ context.Context, topic string) error { return c.b.DeleteTopic(topic) }
