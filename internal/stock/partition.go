package stock

import (
	"context"
	"sync"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// controlLife bounds the backlog that the control shows in the topic's stats.
const controlLife = time.Minute

type partition struct {
	source *stockSource
	name   string
	index  int32

	mu sync.Mutex
	// control is an idle consumer for asking the last ID. The reader that delivers
	// cannot: the request calls the hook that tells of a reconnect.
	control *inner
	closed  bool
	head    mark.ID // the latest answer of Last

	sizing
	ending
}

func (p *partition) Last(ctx context.Context) (mark.ID, error) {
	p.mu.Lock()
	control, head, terminated, final := p.control, p.head, p.terminated, p.final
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
		var err error
		if control, err = p.openIdle(ctx); err != nil {
			return mark.ID{}, err
		}
	}
	head, err := control.last(ctx, p.index)
	if err != nil {
		return mark.ID{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.head, p.final = head, terminated
	if p.closed || p.final || p.control != nil {
		control.close()
	} else {
		p.control = control
		// Left alone it would reconnect by itself, and create a topic that was deleted.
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
	p.source.drain()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	if p.control != nil {
		p.control.close()
		p.control = nil
	}
}
