package stock

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// controlLife bounds the backlog that the control shows in the topic's stats.
const controlLife = time.Minute

type partition struct {
	source *stockSource
	name   layout.Name
	index  int32

	mu sync.Mutex
	// control is an idle reader for asking the last ID. The reader that delivers
	// cannot: the request calls the hook that tells of a reconnect.
	control *inner
	// cutOff says that the last control lost its connection before it had answered once, or was never let in.
	cutOff   bool
	closed   bool
	leaky    bool    // a sparingQueue has hung
	head     mark.ID // the latest answer of Last
	answered bool    // there has been one
	lost     lostStream

	witnessing
	sizing
	ending
}

func (p *partition) Log() source.Partition { return p.source.Partition(p.name) }

func (p *partition) Terminated() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.terminated
}

// Ends cannot tell, because the client does not show where a cursor stands.
func (p *partition) Ends(context.Context) (start, confirmed mark.ID, err error) {
	return start, confirmed, nil
}

// Last also waits for a witness that is being opened, so that a reader which is found to have caught up has one.
func (p *partition) Last(ctx context.Context) (mark.ID, error) {
	head, err := p.askLast(ctx)
	if err == nil {
		p.awaitWitness(ctx)
	}
	if err == nil && head.IsZero() {
		p.awaitLost(ctx)
	}
	return head, err
}

// A lostStream has lost its subscription, and its owner has yet to find that out.
type lostStream struct {
	closed <-chan struct{}
	// deadline is when to stop waiting for that, as an owner with no room for more does not look.
	deadline time.Time
}

func (p *partition) noteLost(closed <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lost = lostStream{closed, time.Now().Add(witnessPatience + emptyPatience)}
}

// awaitLost keeps an empty log from passing for one that the reader has read to its end, though its stream has been cut off.
func (p *partition) awaitLost(ctx context.Context) {
	p.mu.Lock()
	lost := p.lost
	p.mu.Unlock()
	select {
	case <-lost.closed:
	case <-ctx.Done():
	case <-time.After(time.Until(lost.deadline)):
	}
}

func (p *partition) askLast(ctx context.Context) (mark.ID, error) {
	p.mu.Lock()
	control, head, terminated, final, cutOff := p.control, p.head, p.terminated, p.final, p.cutOff
	p.control = nil
	p.mu.Unlock()
	if control != nil && (final || control.life.Err() != nil || time.Since(control.opened) > controlLife) {
		control.close()
		control = nil
	}
	if final {
		return head, nil
	}
	fresh := control == nil
	if fresh {
		var err error
		if control, err = p.openControl(ctx, head, terminated || cutOff); err != nil {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.cutOff = cutOff || strings.Contains(err.Error(), "request timed out")
			return mark.ID{}, err
		}
	}
	head, err := control.last(ctx, p.index)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cutOff = fresh && errors.Is(err, errDisconnected); err != nil {
		return mark.ID{}, err
	}
	if p.terminated && p.head.After().Before(head.After()) {
		// It grew before it was terminated, or else this is a new topic of the same name. Ask again.
		p.ending = ending{youngDeaths: suspectDeaths, diedAt: p.diedAt}
	}
	p.head, p.final = head, terminated && p.terminated
	p.answered = true
	p.askWitnessIfCaughtUp()
	if p.closed || p.final || p.control != nil {
		control.close()
	} else {
		p.control = control
		// Left alone it would reconnect by itself, without end at the end of a terminated topic.
		if control.unwatch == nil {
			control.unwatch = context.AfterFunc(control.life, func() { p.dropControl(control) })
		}
	}
	return head, nil
}

// openControl avoids being told that the topic has ended, which costs the connection.
func (p *partition) openControl(ctx context.Context, head mark.ID, mayHaveEnded bool) (*inner, error) {
	switch {
	case mayHaveEnded:
		return p.openIdle(ctx)
	case head.IsZero():
		return p.openInner(ctx, innerOptions{start: pulsar.LatestMessageID()})
	}
	// The broker announces the end only to a reader with no backlog.
	return p.openInner(ctx, innerOptions{start: startAt(head), inclusive: true})
}

// dropControl closes control unless a Last is using it, which will see to that.
func (p *partition) dropControl(control *inner) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.control == control {
		p.control = nil
		control.close()
	}
}

func (p *partition) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	if p.control != nil {
		p.control.close()
		p.control = nil
	}
}
