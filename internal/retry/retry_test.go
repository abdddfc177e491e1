package retry

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

var (
	errForGood = NewPermanent("for good")
	errPassing = errors.New("passing")
)

func TestWaitsDoubleToTheMaximumAndStartAgain(t *testing.T) {
	b := Backoff{Min: time.Second, Max: 5 * time.Second}
	assert.Equal(t, []time.Duration{time.Second, 2 * time.Second, 4 * time.Second}, []time.Duration{b.Next(), b.Next(), b.Next()})
	assert.False(t, b.IsMaxBackoffReached())
	for range 100 {
		assert.Equal(t, b.Max, b.Next())
	}
	assert.True(t, b.IsMaxBackoffReached())
	b.Reset()
	b.Jitter = true
	assert.InDelta(t, 750*time.Millisecond, b.Next(), float64(250*time.Millisecond))
}

func TestForEndsWithTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		assert.ErrorIs(t, For(t.Context(), Forever, func() error { return fmt.Errorf("wrapped: %w", errForGood) }), errForGood)
		assert.Zero(t, time.Since(began))

		assert.Equal(t, errPassing, For(t.Context(), time.Minute, func() error { return errPassing }))
		assert.Greater(t, time.Since(began), time.Minute)

		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		err := For(ctx, Forever, func() error { return errPassing })
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorIs(t, err, errPassing)
	})
}
