package hold

import (
	"context"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// Look is Position for someone other than the view: it makes no hold and moves none.
// saved is the view's checkpoint in the partition. The result is zero if there is no hold.
func Look(ctx context.Context, config Config, name layout.Name, saved mark.ID) (mark.ID, error) {
	p := New(config).add([]layout.Name{name}, mark.Set{})[0]
	at, err := p.look(ctx)
	switch {
	case isBusy(err):
		// The view is running, and keeps its hold at its checkpoint. At a gap it would have stopped.
		return saved, nil
	case isRefusal(err):
		return mark.ID{}, nil
	}
	return at, err
}

func (p *partition) look(ctx context.Context) (mark.ID, error) {
	exists, err := p.exists(ctx)
	if !exists {
		return mark.ID{}, err
	}
	return p.startOf(ctx, source.CursorOptions{Subscription: p.hold.config.Name, Durable: true})
}
