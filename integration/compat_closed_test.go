package integration

import (
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/reader"
)

func TestNextOnAClosedCompatReaderFailsAsTheStockReaderDoes(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		ctx := testbroker.Context(t)
		r := compat(t, s.Client, pulsar.ReaderOptions{Topic: s.Topic(t), StartMessageID: pulsar.EarliestMessageID()})
		next := func() error { _, err := r.Next(ctx); return err }
		waiting := inBackground(next)
		requireStillWaiting(t, waiting)
		r.Close()

		for name, err := range map[string]error{"waiting at Close": awaitResult(t, waiting), "called after Close": next()} {
			require.ErrorIs(t, err, reader.ErrClosed, name)
			var stock *pulsar.Error
			require.ErrorAs(t, err, &stock, name)
			assert.Equal(t, pulsar.ConsumerClosed, stock.Result(), name)
		}
	})
}
