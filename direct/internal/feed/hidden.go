package feed

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pulsarseek/pulsarseek/direct/internal/link"
	"github.com/pulsarseek/pulsarseek/direct/internal/tail"
)

// A broker with transactions remembers a topic's last message. If a compaction is asked for while
// the topic is being loaded, it remembers "none", and says so until the next write. To a compacted
// cursor it then names the last message of the copy. The messages are still there, and are sent.
//
// So "none" is checked, once each time that the topic is loaded.

const (
	// hiddenPatience is how long a stored entry has to arrive. One that does not is taken to lie
	// behind an open transaction, of which the broker gives no other sign.
	hiddenPatience = 2 * time.Second
	// hiddenLife is how long a hidden head is believed, as retention may take it.
	hiddenLife = 10 * time.Second
)

// A load is what is known of a partition since a broker last loaded it. It is safe for concurrent use.
type load struct {
	conn *link.Conn
	// ended says that the broker or the connection has dropped a subscription, so the topic may have been loaded again.
	ended atomic.Bool
	// truthful says that the broker hides nothing.
	truthful atomic.Bool

	mu            sync.Mutex
	inLog, inCopy hiddenHead
}

type hiddenHead struct {
	last  tail.Place
	slot  int32
	found time.Time
}

func (l *load) hidden(compacted bool) *hiddenHead {
	if compacted {
		return &l.inCopy
	}
	return &l.inLog
}

// loadLocked returns the load of a new subscription. It is the same as before if
// subscriptions have been there all along, or are only taking turns.
func (a *attachments) loadLocked(conn *link.Conn) *load {
	watched := len(a.attached) > 0 || a.limited.Load()
	if a.load == nil || a.load.ended.Load() || a.load.conn != conn || !watched {
		a.load = &load{conn: conn}
	}
	return a.load
}

// askTrueEnd is sub.askEnd, with the head that the broker may be hiding.
// With checkCopy it also doubts a compacted cursor's answer that names a message.
func (p *partition) askTrueEnd(ctx context.Context, sub *subscription, checkCopy bool) (tail.Answer, error) {
	l := sub.load.Load()
	if l.truthful.Load() {
		return sub.askEnd(ctx)
	}
	said, err := sub.askEnd(ctx)
	if err != nil {
		return tail.Answer{}, err
	}
	named := said.Last != tail.Start
	neverWritten := sub.role == forStandby && sub.from == tail.Latest && said.Passed.Entry < 0
	if named && !sub.compacted || !named && neverWritten {
		l.truthful.Store(true)
		return said, nil
	}

	l.mu.Lock()
	head := *l.hidden(sub.compacted)
	l.mu.Unlock()
	// A scan never gives way either. Under a limit it goes by what was found when its head was asked for.
	inTheWay := sub.role == forScan && !sub.oneQuestion && p.limited.Load()
	if time.Since(head.found) > hiddenLife && !inTheWay {
		if named && !checkCopy && head.found.IsZero() {
			return said, nil
		}
		if sub.oneQuestion {
			sub.close() // it would never give way to those of the search, where the topic allows only one
		}
		head, err = p.findHidden(ctx, l, sub.compacted)
		if err != nil {
			return tail.Answer{}, err
		}
		if l.truthful.Load() {
			return p.askLastAgain(ctx, sub, said) // it may have become so by a write since the first answer
		}
		l.mu.Lock()
		*l.hidden(sub.compacted) = head
		l.mu.Unlock()
	}
	if said.Last.Before(head.last) {
		said.Last, said.Slot = head.last, head.slot
	}
	return said, nil
}

// askLastAgain renews an answer of sub, which is closed by now if it was made for one question.
func (p *partition) askLastAgain(ctx context.Context, sub *subscription, said tail.Answer) (tail.Answer, error) {
	if !sub.oneQuestion {
		return sub.askEnd(ctx)
	}
	other := &subscription{from: tail.Latest, compacted: sub.compacted}
	if err := p.subscribe(ctx, other); err != nil {
		return tail.Answer{}, err
	}
	defer other.close()
	now, err := other.askEnd(ctx)
	now.Passed = said.Passed
	return now, err
}

// findHidden reads the last message, if the broker denies that there is one.
func (p *partition) findHidden(ctx context.Context, l *load, compacted bool) (hiddenHead, error) {
	first, confirmed, err := p.firstHidden(ctx)
	if errors.Is(err, errUnwritten) || errors.Is(err, link.ErrMigrated) {
		err = nil // a migrated topic takes no cursor at its end
	}
	if first == tail.Start {
		l.truthful.Store(err == nil)
		return hiddenHead{last: tail.Start}, err
	}
	// Markers may follow the last message, so go back in ever longer steps.
	head := hiddenHead{last: tail.Start}
	for from, step := confirmed, int64(8); ; step *= 8 {
		err := p.readStored(ctx, from, confirmed, compacted, func(e *entry) bool {
			head.last, head.slot = e.at, e.slots-1
			return true
		})
		if err != nil || head.last != tail.Start || !first.Before(from) {
			head.found = time.Now()
			return head, err
		}
		if from.Entry > 0 {
			from.Entry = max(from.Entry-step, 0)
		} else {
			from = first
		}
	}
}

// firstHidden returns the first entry that the broker sends although it names no last
// message, or Start if there is none. confirmed is the last entry that was written.
func (p *partition) firstHidden(ctx context.Context) (first, confirmed tail.Place, err error) {
	atEnd, err := p.askBareCursor(ctx, tail.Latest)
	if err != nil || atEnd.Last != tail.Start || atEnd.Passed.Entry < 0 {
		return tail.Start, tail.Start, err
	}
	first, confirmed = tail.Start, atEnd.Passed
	err = p.readStored(ctx, tail.Start, confirmed, false, func(e *entry) bool {
		if !confirmed.Before(e.at) { // a later one has only just been written, and the broker names it
			first = e.at
		}
		return false
	})
	return first, confirmed, err
}

// readStored shows visit the entries from from on, until it returns false. It ends when the cursor
// has passed through, or after a silence. Unlike a scan, it has no use for the broker's last message.
func (p *partition) readStored(ctx context.Context, from, through tail.Place, compacted bool, visit func(*entry) bool) error {
	sub := &subscription{from: from, compacted: compacted}
	if err := p.subscribe(ctx, sub); err != nil {
		return err
	}
	defer sub.close()
	var pace tail.Pace
	heard := time.Now()
	patience := tail.FirstPatience
	for {
		status := sub.status()
		if status.Queued > 0 {
			e := sub.pop()
			if !visit(e) || !e.at.Before(through) {
				return nil
			}
			sub.consumer.Acknowledge(e.at)
			pace.Observe(e.weight, e.slots)
			heard = time.Now()
			continue
		}
		if status.Err != nil {
			return status.Err
		}
		sub.grant(max(pace.Permits(scanWindow), 1))
		select {
		case <-sub.wake:
			continue
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(patience):
			patience = min(2*patience, tail.MaxPatience)
		}
		cursor, err := sub.askEnd(ctx)
		if err != nil {
			return err
		}
		passed := !cursor.Passed.Before(through)
		silent := time.Since(heard) > hiddenPatience+4*sub.conn().RoundTrip()
		if (passed || silent) && sub.front() == nil {
			return nil
		}
	}
}
