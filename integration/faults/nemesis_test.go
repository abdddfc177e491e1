package faults

import (
	"sync/atomic"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/testing/history"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/reader"
)

const ms = time.Millisecond

// fault stages one, and undoes it if it lasts.
func (r *run) fault(roll dice) error {
	controls := r.cluster.Controls
	switch n := roll.IntN(100); {
	case r.Compacted && roll.percent(30):
		return r.compact()
	case r.cluster.memory != nil && !r.Odd && (!r.Compacted || r.Path == reader.PathDirect) && roll.percent(8):
		// Among markers, and on a stock client's compacted topic, only some such holes are looked into.
		return r.admin("cleared backlog", func() error { return controls.ClearBacklog(r.ctx, r.topic) })
	case n < 15:
		r.note("drop")
		r.proxy.Drop()
	case n < 30:
		// Between two frames of an exchange, which a timer seldom hits.
		var frames atomic.Int32
		frames.Store(1 + roll.Int32N(20))
		r.proxy.Filter(func(testbroker.Frame) bool {
			if frames.Add(-1) == 0 {
				r.note("drop in mid-exchange")
				r.proxy.Drop()
			}
			return true
		})
	case n < 40:
		r.note("stall")
		defer r.stall()()
		r.pause(roll, 100*ms+3*r.KeepAlive)
		return r.maybeTrim(roll)
	case n < 52:
		r.note("outage")
		r.proxy.Down()
		defer r.proxy.Up()
		r.pause(roll, 150*ms)
		return r.maybeTrim(roll)
	case n < 58:
		r.note("late replies")
		r.proxy.DelayReplies(roll.upTo(40 * ms))
		defer r.proxy.DelayReplies(0)
		r.pause(roll, 150*ms)
	case n < 72 && r.Grows:
		return r.admin("new partition", func() error {
			defer r.history.Add(history.Event{Kind: history.Grow, Partition: len(r.ledgers)})
			r.ledgers = append(r.ledgers, nil)
			return controls.GrowTopic(r.ctx, r.topic, len(r.ledgers))
		})
	case n < 84:
		return r.admin("unload", func() error { return controls.Unload(r.ctx, r.topic) })
	case n < 90 && r.cluster.memory != nil:
		return r.admin("crash", func() error {
			r.cluster.memory.Crash()
			r.pause(roll, 100*ms)
			r.cluster.memory.Restart()
			return nil
		})
	default:
		return r.trim(roll)
	}
	return nil
}

func (r *run) note(fault string) {
	r.history.Add(history.Event{Kind: history.Fault, Note: fault})
	r.tally.add("fault: "+fault, 1)
}

// admin stages a fault at the broker, between two sends.
func (r *run) admin(fault string, do func() error) error {
	return r.withTopic(func() error {
		r.note(fault)
		r.dropProducer()
		return do()
	})
}

// maybeTrim removes data behind the back of a reader that is cut off.
func (r *run) maybeTrim(roll dice) error {
	if roll.percent(40) {
		return r.trim(roll)
	} else if r.Compacted {
		return r.compact()
	}
	return nil
}

func (r *run) compact() error {
	return r.admin("compaction", func() error { return r.cluster.Controls.Compact(r.ctx, r.topic) })
}

func (r *run) trim(roll dice) error {
	return r.withTopic(func() error {
		if r.Compacted { // only what is compacted is ever trimmed
			r.note("compaction")
			if err := r.cluster.Controls.Compact(r.ctx, r.topic); err != nil {
				return err
			}
		}
		p := roll.IntN(len(r.ledgers))
		ledgers := r.ledgers[p]
		if len(ledgers) == 0 || r.Hold { // a hold would refuse
			return nil
		}
		n := 1 + roll.IntN(len(ledgers))
		e := history.Event{Kind: history.Trim, Begin: r.history.Begin(), Partition: p, After: history.Place{Ledger: ledgers[n-1]}}
		r.dropProducer()
		r.ledgers[p], r.trimmed[p] = ledgers[n:], true
		r.tally.add("fault: trim", 1)
		defer r.history.Add(e)
		return r.cluster.Controls.Trim(r.ctx, r.partitionName(p), e.After.Ledger)
	})
}

// stall silences the network until every caller has called resume.
func (r *run) stall() (resume func()) {
	change := func(by int) {
		r.stallMu.Lock()
		defer r.stallMu.Unlock()
		if r.stalls += by; r.stalls > 0 {
			r.proxy.Stall()
		} else {
			r.proxy.Resume()
		}
	}
	change(+1)
	return func() { change(-1) }
}
