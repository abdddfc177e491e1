package projection_test

import (
	"context"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
)

func TestAPermanentErrorIsNotRetried(t *testing.T) {
	client, stop := viewtest.Demo("tea=3", "jam=bad", "rye=4")
	defer stop()
	opts := viewtest.Options("prices", nil)
	opts.Retry = func(int, error) (time.Duration, bool) {
		t.Error("the policy was asked")
		return 0, false
	}
	opts.HandleBatch = func(_ context.Context, batch []reader.Message) error {
		for _, m := range batch {
			if m.Key() == "jam" {
				return fmt.Errorf("parsing: %w", projection.Permanent(io.ErrUnexpectedEOF))
			}
		}
		return projection.Permanent(nil)
	}
	var failed *projection.HandlerError
	err := viewtest.Start(t, client, opts).Result(t)
	require.ErrorAs(t, err, &failed)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.Equal(t, []any{"jam", 1}, []any{failed.Message.Key(), failed.Attempts})

	var skipped []string
	opts.SkipFailed = func(e *projection.HandlerError) bool {
		skipped = append(skipped, e.Message.Key())
		return true
	}
	viewtest.CatchUp(t, client, opts).Stop(t)
	assert.Equal(t, []string{"jam"}, skipped)
}
