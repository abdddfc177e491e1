package stock

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

const (
	// controlLife bounds the backlog that the control reader shows in the topic's stats.
	controlLife = time.Minute
	// An inner that loses its connection within youth may have met the end of a terminated topic.
	youth = time.Second
)

type partition struct {
	source *stockSource
	name   string
	index  int32

	mu sync.Mutex
	// control is an idle reader for asking the last ID. The reader that delivers
	// cannot: the request calls the hook that tells of a reconnect.
	control *inner
	closed  bool
	head    mark.ID // the latest answer of Last
	weight  int64   // of an average message, in bytes; 0 until measured

	// The client drops its connection when it is told that a topic has ended, so
	// a reader that dies young, again and again in one place, is the only sign of that.
	youngDeaths int
	diedAt      mark.Cut
	terminated  bool
	final       bool // terminated, and head was fetched since
}

func (p *partition) Last(ctx context.Context) (mark.ID, error) {
	p.mu.Lock()
	control, head, terminated, final, wary := p.control, p.head, p.terminated, p.final, p.youngDeaths > 0
	p.control = nil
	p.mu.Unlock()
	if control != nil && (final || control.life.Err() != nil || time.Since(control.opened) > controlLife) {
		control.close()
		control = nil
	}
	if final {
		return head, nil
	}
	if control == nil {
		// The broker announces the end only to a reader with no backlog, so keep one where possible.
		opts := innerOptions{start: pulsar.LatestMessageID()}
		if !head.IsZero() || wary || terminated {
			opts = innerOptions{start: startAt(head), inclusive: true}
		}
		var err error
		if control, err = p.openInner(ctx, opts); err != nil {
			return mark.ID{}, err
		}
	}
	head, err := control.last(ctx, p.index)
	if err != nil {
		p.noteDeath(control, mark.Start, err)
		return mark.ID{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.head, p.final = head, terminated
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

// noteDeath counts an inner that failed with err, having read as far as at.
func (p *partition) noteDeath(in *inner, at mark.Cut, err error) {
	if !errors.Is(err, errDisconnected) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case time.Since(in.opened) > youth:
		p.youngDeaths = 0
	case at != mark.Start && at != p.diedAt:
		p.youngDeaths, p.diedAt = 1, at
	default:
		p.youngDeaths++
	}
}

// end returns the last message of a partition that is known to be terminated.
// It looks into the matter once readers keep dying young.
func (p *partition) end(ctx context.Context) (last mark.ID, terminated bool, err error) {
	p.mu.Lock()
	terminated, suspect := p.terminated, p.youngDeaths >= 2
	p.mu.Unlock()
	if !terminated && suspect {
		if terminated, err = p.askTerminated(ctx); err != nil {
			return mark.ID{}, false, err
		}
		p.mu.Lock()
		p.terminated, p.youngDeaths = p.terminated || terminated, 1
		p.mu.Unlock()
	}
	if terminated {
		last, err = p.Last(ctx)
	}
	return last, terminated, err
}

// askTerminated uses the admin API if there is one. Otherwise it offers to
// produce, which a terminated topic refuses by name, and sends nothing.
func (p *partition) askTerminated(ctx context.Context) (bool, error) {
	if ask := p.source.config.Terminated; ask != nil {
		if terminated, err := ask(ctx, p.name); err == nil {
			return terminated, nil
		}
	}
	return call(ctx, p.source, func() (bool, error) {
		producer, err := p.source.client.CreateProducer(pulsar.ProducerOptions{Topic: p.name, DisableBatching: true})
		if err != nil {
			return strings.Contains(err.Error(), "TopicTerminated"), nil
		}
		producer.Close()
		return false, nil
	}, nil)
}
