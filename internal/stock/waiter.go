package stock

import (
	"context"
	"time"
)

// A waiter bounds a stream's waits for messages. It keeps its contexts and its
// timer from one entry to the next, because making them costs as much as all the
// client's work on a message. It is not safe for concurrent use.
type waiter struct {
	in     *inner
	caller <-chan struct{}

	// live ends with the inner or the caller's context.
	live context.Context
	end  context.CancelFunc
	// patient ends with live, or when timer fires.
	patient context.Context
	timer   *time.Timer
	timing  bool
	// patience is set during a wait whose timer has not been started.
	patience time.Duration
}

// begin starts a wait, which has no limit until startTimer.
func (w *waiter) begin(ctx context.Context, in *inner, patience time.Duration) {
	if w.in != in || w.caller != ctx.Done() {
		if w.end != nil {
			w.end()
		}
		*w = waiter{in: in, caller: ctx.Done()}
		w.live, w.end = context.WithCancel(in.life)
		unhook := context.AfterFunc(ctx, w.end)
		context.AfterFunc(w.live, func() { unhook() })
	}
	if w.patient == nil {
		patient, expire := context.WithCancel(w.live)
		w.patient, w.timer = patient, time.AfterFunc(time.Hour, expire)
		w.timer.Stop()
	}
	w.patience = patience
}

func (w *waiter) startTimer() {
	w.timer.Reset(w.patience)
	w.timing, w.patience = true, 0
}

func (w *waiter) finish() {
	if w.timing && !w.timer.Stop() {
		w.patient = nil // it has ended, or is about to
	}
	w.timing, w.patience = false, 0
}
