package tail

import "time"

const (
	// FirstPatience is the silence after which it is worth asking the broker. It doubles up to MaxPatience.
	FirstPatience = 25 * time.Millisecond
	MaxPatience   = time.Second
	// throttlePatience is reached after about a third of a second. A broker at its dispatch limit waits a whole one.
	throttlePatience = 16 * FirstPatience
)

// A timer says when a stream asks the broker, and never what the answer is.
type timer struct {
	patience time.Duration
	running  bool
}

func (t *timer) reset() { *t = timer{patience: FirstPatience} }

// A Wait says how to wait. While entries flow, waiting costs the broker nothing.
type Wait struct {
	// Timed says that the timer ends the wait.
	Timed bool
	// Restart, if set, is what to set the timer to. Otherwise it runs on, so that wake-ups do not put it off.
	Restart time.Duration
	// KeepRoom says that an entry is expected, so room that was set aside for one is still needed.
	KeepRoom bool
}

// PlanWait begins a wait.
func (t *Tail) PlanWait(sub Status) Wait {
	headAwaited := !t.hasReached(t.proof.goal)
	wait := Wait{KeepRoom: headAwaited}
	if !headAwaited && !t.hasIdleWork(sub) {
		t.timer.reset()
		return wait
	}
	wait.Timed = true
	if !t.timer.running {
		wait.Restart = t.timer.patience
		t.timer.running = true
	}
	return wait
}

// hasIdleWork reports whether a silence would give the stream something to do, although nobody waits for it.
func (t *Tail) hasIdleWork(sub Status) bool {
	if t.state == Unwritten || t.proof.maybeRemoved {
		return true
	}
	lastUnacked := t.progress.acked.Before(t.progress.last)
	return sub.Permits > 0 && (lastUnacked || t.flow.busy)
}

// Woken ends a wait, because something may have changed.
func (t *Tail) Woken() {
	if t.state == Unwritten && t.timer.patience > FirstPatience {
		t.timer.reset() // a head means that the partition has been made
	}
	t.move(done)
}

// Silent ends a wait, because the timer has fired.
func (t *Tail) Silent(sub Status, now time.Time) Orders {
	t.timer = timer{patience: min(2*t.timer.patience, MaxPatience)}
	if t.state == Unwritten {
		t.holes.cleared = Start
		t.move(silence)
		return Orders{}
	}

	var orders Orders
	headAwaited := !t.hasReached(t.proof.goal)
	brokerMaySend := sub.Permits > 0 // if not, its silence means nothing
	ackAll := brokerMaySend && t.holes.mayAckAll(headAwaited, now)
	if ackAll {
		orders = t.acknowledge(t.progress.last)
	}
	if headAwaited {
		if t.timer.patience >= throttlePatience {
			t.flow.window.throttle()
		}
		t.move(headUnreached)
		return orders
	}

	if brokerMaySend {
		t.flow.busy = false
		orders.DropDemand = true
	}
	switch {
	case !ackAll || !t.proof.maybeRemoved:
		t.move(done)
	case t.proof.hasLogEnd:
		t.move(logEndKnown) // the stream gave way to the cursor that found it, and has come back
	default:
		t.move(logEndUnknown)
	}
	return orders
}
