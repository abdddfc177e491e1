package hold

import (
	"context"
	"errors"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
)

// This file makes a subscription, or mends one, so that it proves no more than is true.

// open attaches to the subscription. With create, it makes one that is missing if nothing after the place is.
func (p *partition) open(ctx context.Context, at place, create bool) error {
	if !at.given && create {
		return p.create(ctx, at) // there is nothing to be wrong about
	}
	if p.existence == unknown {
		exists, err := p.exists(ctx)
		if err != nil {
			return err
		}
		if exists {
			return p.subscribe(ctx)
		}
		p.existence = absent
	}
	if !create {
		return errAbsent
	}
	if p.existence == absent {
		stored, err := p.isStored(ctx, at)
		if err != nil {
			return err
		}
		if !stored {
			return errAbsent
		}
	}
	return p.create(ctx, at)
}

// create subscribes, and then checks that no ledger was trimmed before the subscription could keep it.
func (p *partition) create(ctx context.Context, at place) error {
	// This one has the reader's place meanwhile, so that the hold does not take the last that a limit allows.
	spare, err := p.probe(ctx, source.CursorOptions{Latest: true, CreatePartition: !at.given})
	if err != nil {
		return err
	}
	err = p.subscribe(ctx)
	spare.Close()
	if isBusy(err) {
		p.existence = unknown
		return err
	}
	if isRefusal(err) {
		p.existence = max(p.existence, absent)
		return err
	}
	p.existence = unchecked // also after a failure, which may be only that of the answer
	if err != nil {
		return err
	}
	if at.given {
		err = p.check(ctx, at)
	}
	if err == nil {
		p.existence = unknown
	}
	return err
}

func (p *partition) check(ctx context.Context, at place) error {
	// A broker that has not quite forgotten the consumer of exists gives us that one's cursor, which keeps nothing.
	durable, err := p.exists(ctx)
	if err != nil {
		return err
	}
	if !durable {
		return errors.New("the broker did not make the subscription durable")
	}
	stored, err := p.isStored(ctx, at)
	if err != nil || stored {
		return err
	}
	return p.remove(ctx)
}

// align mends a subscription that stands past the place. The broker moves one from the end of a ledger to the start
// of the next. With reached, the view has got to the place by itself, so such a position is taken for that move.
func (p *partition) align(ctx context.Context, at place, reached bool) error {
	if !at.isPassedBy(p.at) {
		return nil
	}
	found := p.at
	oldest, err := p.oldest(ctx)
	if err != nil {
		return err
	}
	stored, err := p.isStoredFrom(ctx, at, oldest)
	if err != nil {
		return err
	}
	if stored && !before(oldest, found) {
		return nil // it keeps all that there is
	}
	if stored {
		err := p.seek(ctx, entryAfter(at.releasable()))
		if err != nil || !at.isPassedBy(p.at) {
			return err
		}
		stored, err = p.isStored(ctx, at)
		if err != nil || stored {
			return err
		}
	}
	if reached && isLedgerStart(found) {
		return nil
	}
	if reached && !isLedgerStart(p.at) && !before(p.at, oldest) {
		first, err := p.messageAfter(ctx, p.at.LedgerStart())
		if err != nil {
			return err
		}
		onlyMarkers := first.IsZero() || before(p.at, first)
		if onlyMarkers {
			p.markers = p.at
			return nil
		}
	}
	if !isLedgerStart(p.at) && before(p.at, oldest) {
		return nil // the broker moves no subscription out of a ledger that is gone
	}
	return p.park(ctx, mark.Later(p.at.LedgerStart(), oldest))
}

// park leaves the subscription on the first message of a ledger. It goes on keeping what is left, and
// proves nothing. That takes a second message, or the broker would move it on to the start of the
// next ledger. Where there is none, the subscription is removed.
func (p *partition) park(ctx context.Context, ledger mark.ID) error {
	confirm := p.hold.config.Confirm
	if confirm != nil {
		// The checkpoint may only look old, to a process that has been replaced.
		if err := confirm(ctx); err != nil {
			return err
		}
	}
	first, err := p.messageAfter(ctx, ledger)
	if err != nil {
		return err
	}
	if first.IsZero() {
		return p.remove(ctx)
	}
	second, err := p.messageAfter(ctx, first)
	if err != nil {
		return err
	}
	if second.IsZero() || second.Ledger() != first.Ledger() {
		return p.remove(ctx)
	}
	return p.seek(ctx, entryAfter(first))
}

// remove returns errAbsent if it succeeds.
func (p *partition) remove(ctx context.Context) error {
	if err := p.cursor.Unsubscribe(ctx); err != nil {
		return err
	}
	p.existence = absent
	return errAbsent
}

// subscribe attaches as the only consumer, so that no two processes move one hold. It makes a subscription that is missing.
func (p *partition) subscribe(ctx context.Context) error {
	h := p.hold
	cursor, err := h.config.Broker.OpenCursor(ctx, source.CursorOptions{
		Partition: p.name, Subscription: h.config.Name, Consumer: topics.ConsumerName(), Durable: true,
		OnLost: func(error) { notify(h.lost) },
	})
	if err != nil {
		return err
	}
	now, err := cursor.Position(ctx)
	if err != nil {
		cursor.Close()
		return err
	}
	p.cursor, p.at = cursor, now.MarkDelete
	return nil
}

// seek attaches again afterwards, as the broker drops the consumer.
func (p *partition) seek(ctx context.Context, to mark.ID) error {
	if err := p.cursor.Seek(ctx, to); err != nil {
		return err
	}
	p.markers, p.tidied = mark.ID{}, backlog{}
	return p.subscribe(ctx)
}

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
