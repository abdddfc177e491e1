package scenario

import (
	"context"
	"log/slog"
	"testing"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
)

// Logger returns a logger that passes each record to hear, and holds no lock meanwhile.
func Logger(hear func(slog.Record)) *slog.Logger { return slog.New(hearer(hear)) }

type hearer func(slog.Record)

func (hearer) Enabled(context.Context, slog.Level) bool { return true }
func (h hearer) WithAttrs([]slog.Attr) slog.Handler     { return h }
func (h hearer) WithGroup(string) slog.Handler          { return h }

func (h hearer) Handle(_ context.Context, record slog.Record) error {
	h(record)
	return nil
}

// Reentry returns a function for a logger or a hook to call with its name, which
// waits for use. If use does not return, it fails the test and lets the caller go
// on, so that a deadlock does not hang the clean-up too.
func Reentry(t testing.TB, use func()) func(caller string) {
	ctx := testbroker.Context(t)
	return func(caller string) {
		if ctx.Err() != nil {
			return
		}
		done := make(chan struct{})
		go func() {
			defer close(done)
			use()
		}()
		select {
		case <-done:
		case <-ctx.Done():
			if t.Context().Err() == nil {
				t.Errorf("a call from %s has deadlocked", caller)
			}
		}
	}
}
