package hold

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
)

const (
	// CheckInterval is how often a process that has a hold must check its claim, and Detach if that fails.
	CheckInterval = 5 * time.Second
	// busyPatience is longer than a process that has lost its claim stays attached.
	busyPatience = 4 * CheckInterval
	// refusalPause is how long to leave a broker alone that has refused the subscription.
	refusalPause = 30 * time.Second
)

var (
	errAbsent = errors.New("no hold is made until the view has saved a position that is still stored")
	errTaken  = fmt.Errorf("%w: a view of the same Name with another checkpoint has the hold: give each its own Name, or set NoHold", source.ErrRejected)
)

// isRefusal reports whether the broker will not let us have the subscription. Credentials get renewed.
func isRefusal(err error) bool {
	denied := errors.Is(err, source.ErrDenied) && source.Lasting(err)
	return denied || errors.Is(err, source.ErrRejected)
}

func isBusy(err error) bool { return errors.Is(err, source.ErrCursorBusy) }

// isSettled reports whether another attempt would end as this one has, for now.
func isSettled(err error) bool {
	return isRefusal(err) || errors.Is(err, errAbsent) || errors.Is(err, source.ErrNotFound)
}

// An existence is what is known of the subscription while we are not attached to it.
type existence int

const (
	unknown existence = iota
	absent
	// unchecked may have been made by us, and has yet to be shown to have been in time.
	unchecked
)

// A partition is the hold on one partition. Its methods are called in its turn.
type partition struct {
	hold *Hold
	name layout.Name
	// turn is a lock that a context can give up on.
	turn chan struct{}

	// place is the checkpoint as it was last given.
	place place
	// removed says that the Hold no longer has the partition, so nothing more may attach to it.
	removed bool

	// cursor is nil unless the subscription has been checked against the checkpoint.
	cursor source.Cursor
	// at is the least that the mark-delete position is.
	at        mark.ID
	existence existence
	// markers is the last entry that the hold has passed beyond the checkpoint. It is no message.
	markers mark.ID
	// tidied is how things stood at the last look for markers.
	tidied backlog

	// failure is how the last attempt to attach ended.
	failure attempt
	// busySince is when another consumer was first found attached, if one has been ever since.
	busySince time.Time
}

type attempt struct {
	err   error
	time  time.Time
	bound mark.ID
}

type backlog struct {
	after   mark.ID
	entries int64
}

// inTurn does nothing once the partition has been removed.
func (p *partition) inTurn(ctx context.Context, do func() error) error {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
		if p.removed {
			return nil
		}
		return do()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *partition) attached() bool { return p.cursor != nil && p.cursor.Err() == nil }

func (p *partition) detach() {
	if p.cursor != nil {
		p.cursor.Close()
		p.cursor = nil
	}
}

// insist repeats an attempt through a failover, and with outwait also while another consumer is attached.
func (p *partition) insist(ctx context.Context, outwait bool, try func() error) error {
	var outcome error
	began := time.Now()
	err := retry.For(ctx, topics.OpenPatience(ctx), func() error {
		outcome = try()
		switch {
		case errors.Is(outcome, source.ErrLimit) && time.Since(began) < source.LimitGrace:
			return errors.New("the topic has no room for another subscription") // one of ours may not be forgotten yet
		case isSettled(outcome), isBusy(outcome) && !outwait:
			return nil
		}
		return outcome
	})
	if err != nil {
		return err
	}
	return outcome
}

// attach makes sure that there is a consumer, on a subscription that is right for the place.
// Without create it makes no subscription.
func (p *partition) attach(ctx context.Context, at place, create bool) error {
	if p.attached() {
		return nil
	}
	p.detach()
	if errors.Is(p.failure.err, errTaken) {
		return errTaken
	}
	err := p.open(ctx, at, create)
	if err == nil {
		err = p.align(ctx, at, true)
	}
	if err != nil {
		p.detach()
	}
	switch {
	case !isBusy(err):
		p.busySince = time.Time{}
	case p.busySince.IsZero():
		p.busySince = time.Now()
	case time.Since(p.busySince) > busyPatience:
		err = errTaken
	}
	p.failure = attempt{err, time.Now(), at.bound()}
	return err
}

// follow attaches if that is worth trying, and advances.
func (p *partition) follow(ctx context.Context) error {
	at, last := p.place, p.failure
	refusedLately := isRefusal(last.err) && time.Since(last.time) < refusalPause
	unchanged := isSettled(last.err) && !isRefusal(last.err) && last.bound == at.bound()
	if refusedLately || unchanged {
		return last.err
	}
	if err := p.attach(ctx, at, true); err != nil {
		return err
	}
	return p.advance(ctx)
}

// advance acknowledges what the checkpoint has passed.
func (p *partition) advance(ctx context.Context) error {
	to := p.place.releasable()
	if !before(p.at, to) {
		return nil
	}
	if isLedgerStart(to) {
		// The broker ignores an acknowledgement beyond the last entry, which the start of an empty ledger is.
		now, err := p.cursor.Position(ctx)
		if err != nil {
			return err
		}
		if before(now.Last, to) {
			if !now.Last.IsZero() {
				err = p.acknowledge(ctx, entryOf(now.Last))
			}
			p.at = to
			return err
		}
	}
	return p.acknowledge(ctx, to)
}

func (p *partition) acknowledge(ctx context.Context, through mark.ID) error {
	if !before(p.at, through) {
		return nil
	}
	if err := p.cursor.Acknowledge(ctx, through); err != nil {
		if !errors.Is(err, context.Canceled) {
			p.detach() // the broker may have moved the subscription further, as a TTL does, and attaching again finds out
		}
		return err
	}
	p.at = through
	return nil
}

// tidy acknowledges the entries after the last message, once the checkpoint has passed that.
func (p *partition) tidy(ctx context.Context) error {
	at := p.place
	if !p.attached() || !at.Replay.IsZero() {
		return nil
	}
	entries, err := p.cursor.Backlog(ctx)
	if err != nil || entries == 0 {
		return err
	}
	found := backlog{at.Through, entries}
	if found == p.tidied {
		return nil // an open transaction, say
	}
	now, err := p.cursor.Position(ctx)
	if err != nil || !at.Covers(mark.Progress{Through: now.Last}) {
		return err
	}
	done := now.MarkDelete
	if !now.Last.IsZero() {
		done = mark.Later(done, entryOf(now.Last)) // the checkpoint may not say that its message ends a batch
	}
	end, err := p.lastWritten(ctx)
	if err != nil {
		return err
	}
	reached, err := p.passMarkers(ctx, done, end)
	if err != nil {
		return err
	}
	p.at = now.MarkDelete
	if err := p.acknowledge(ctx, reached); err != nil {
		return err
	}
	p.tidied = found
	if !at.isPassedBy(now.MarkDelete) || now.MarkDelete == p.markers || isLedgerStart(now.MarkDelete) {
		p.markers = reached
	}
	return nil
}

// evidence is the position that a reader is to judge by. It is zero if there is no hold of ours.
func (p *partition) evidence(ctx context.Context) (mark.ID, error) {
	// A process that has lost its claim lets go soon, and its hold is then ours.
	var err error
	for backoff := retry.Broker(); ; {
		err = p.attach(ctx, p.place, true)
		if !isBusy(err) || !backoff.Wait(ctx) {
			break
		}
	}
	noRoom := errors.Is(err, source.ErrLimit) && p.existence == unknown // for a consumer of a hold that is there
	if isSettled(err) && !noRoom {
		return mark.ID{}, nil
	}
	if err != nil {
		return mark.ID{}, err
	}
	now, err := p.cursor.Position(ctx)
	if err != nil {
		return mark.ID{}, err
	}
	if !p.markers.IsZero() && now.MarkDelete == p.markers {
		return now.MarkDelete.LedgerStart(), nil
	}
	return now.MarkDelete, nil
}

// retreat readies the hold for a checkpoint that goes from one place to another.
func (p *partition) retreat(ctx context.Context, from, to place) error {
	if from.given && to.given && !before(to.bound(), from.bound()) {
		return nil
	}
	err := p.attach(ctx, from, false)
	if isBusy(err) {
		return p.leaveToNextRun(ctx, to)
	}
	if err != nil {
		return err
	}
	if from.isPassedBy(p.at) && !isLedgerStart(p.at) && p.at != p.markers {
		return nil // it proves nothing for the old place, and must not begin to
	}
	if err := p.align(ctx, to, false); err != nil {
		p.detach()
		return err
	}
	return nil
}

// leaveToNextRun is for a hold that another process has. The next run can mend it only if the log reaches the place.
func (p *partition) leaveToNextRun(ctx context.Context, to place) error {
	stored, err := p.isStored(ctx, to)
	if err == nil && !stored {
		return fmt.Errorf("the view must not be running: %w", source.ErrCursorBusy)
	}
	return err
}

func (p *partition) release(ctx context.Context) error {
	p.detach()
	exists, err := p.exists(ctx)
	if err != nil || !exists {
		return err
	}
	if err := p.subscribe(ctx); err != nil {
		return err
	}
	return p.cursor.Unsubscribe(ctx)
}
