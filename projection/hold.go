package projection

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection/internal/hold"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// holdPace is the least time between two moves of a hold.
const holdPace = 250 * time.Millisecond

// ReleaseHold removes the retention hold of the named view from its topics, so that
// the broker may delete what it kept. Where there is none it does nothing. It fails
// while the view runs, and the view's next run makes a new hold unless it sets NoHold.
func ReleaseHold(ctx context.Context, client pulsar.Client, name string, names []string) error {
	if client == nil || name == "" || len(names) == 0 {
		return errors.New("releasing a hold needs a client, and the view's name and topics")
	}
	if err := topics.RequireDirect(client, "releasing a hold"); err != nil {
		return err
	}
	selection, err := layout.Select(names, "")
	if err == nil {
		opts := Options{Name: name, Hold: true, Reader: reader.Options{SubscriptionRolePrefix: topics.HoldName(name)}}
		err = (&Projection{client: client, opts: opts, topics: selection}).releaseHold(ctx)
	}
	return while(fmt.Sprintf("releasing the hold of %q", name), err)
}

func (p *Projection) releaseHold(ctx context.Context) error {
	partitions, err := p.list(ctx)
	if err != nil {
		return err
	}
	return hold.Release(ctx, p.holdConfig(), partitions)
}

// cursors is never nil, as the client is a direct one.
func (p *Projection) cursors() source.CursorProvider {
	provider, _ := source.Find[source.CursorProvider](p.client)
	return provider
}

func (p *Projection) holdConfig() hold.Config {
	return hold.Config{Broker: p.cursors(), Name: topics.HoldName(p.opts.Name), Required: p.opts.Hold}
}

// holds reports whether the view is to have a hold.
func (o Options) holds() bool { return !o.NoHold && o.mayHaveHold() }

// mayHaveHold reports whether a hold of the view's name is this view's. One in memory shares its name with its copies.
func (o Options) mayHaveHold() bool { return o.Hold || o.Store.Durable() }

// newHold returns nil if the view has none. confirm is that of hold.Config, and may be nil.
func (p *Projection) newHold(confirm func(context.Context) error) *hold.Hold {
	if !p.opts.holds() {
		return nil
	}
	config := p.holdConfig()
	config.Confirm = confirm
	return hold.New(config)
}

// holdAndResolve finds where a reader starts in partitions that have no checkpoint, once they are held.
func (p *Projection) holdAndResolve(ctx context.Context, partitions []layout.Name, opts reader.Options) (position.Set, error) {
	h := p.newHold(nil)
	if h != nil {
		defer h.Detach()
	}
	if err := p.holdFromStart(ctx, h, partitions); err != nil {
		return position.Set{}, err
	}
	r, err := reader.Open(ctx, p.client, opts)
	if err != nil {
		return position.Set{}, err
	}
	defer r.Close()
	return r.Position(), nil
}

// holdFromStart is for partitions that have no checkpoint, before Options.From is resolved
// in them. A hold that has outlived an earlier checkpoint goes back. h may be nil.
func (p *Projection) holdFromStart(ctx context.Context, h *hold.Hold, partitions []layout.Name) error {
	if h == nil {
		return nil
	}
	var places mark.Set // none: all that is stored is kept
	if namesPositions(mark.Target(p.opts.From).Spec()) {
		start, err := p.resolve(ctx, p.opts.From)
		if err != nil {
			return err
		}
		places = mark.Set(start)
		if err := hold.Retreat(ctx, p.holdConfig(), partitions, mark.Set{}, places); err != nil {
			return while("moving the hold back", err)
		}
	}
	return while("holding retention", h.Start(ctx, partitions, places))
}

// namesPositions reports whether a target may lie in what has been trimmed. Others resolve to what is stored.
func namesPositions(target mark.Spec) bool {
	if target.Kind != mark.PerPartition {
		return target.Kind == mark.At || target.Kind == mark.After || target.Kind == mark.Resume
	}
	for _, each := range target.Each {
		if namesPositions(each) {
			return true
		}
	}
	return target.Others != nil && namesPositions(*target.Others)
}

// A holdMove is what a Rewind or a Rebuild does to the hold.
type holdMove struct {
	*Projection
	partitions []layout.Name
	// to leaves out the partitions in which the view is to begin with whatever is stored.
	to mark.Set
}

func (p *Projection) moveHoldTo(target seek.Target, resolved mark.Set) holdMove {
	named := namesPositions(mark.Target(target).Spec())
	to := resolved.Filter(func(part mark.Progress) bool { return named || !part.Through.IsZero() })
	return holdMove{p, resolved.Names(), to}
}

// retreat comes while the store still has the old checkpoint. It is done under NoHold
// too, or a later run would take a hold that was left ahead as proof that nothing is missing.
func (m holdMove) retreat(ctx context.Context, old mark.Set) error {
	if !m.opts.mayHaveHold() {
		return nil
	}
	return while("moving the hold back", hold.Retreat(ctx, m.holdConfig(), m.partitions, old, m.to))
}

// start makes the hold where there is none, once the old checkpoint is gone. If the new one is saved, it moves up to that.
func (m holdMove) start(ctx context.Context, saved mark.Set) error {
	h := m.newHold(nil)
	if h == nil {
		return nil
	}
	defer h.Detach()
	if err := h.Start(ctx, m.partitions, m.to); err != nil {
		return while("holding retention", err)
	}
	if saved.Len() > 0 {
		_, _ = h.Follow(ctx, saved) // else the next run does
	}
	return nil
}

// startHold holds partitions that have just been claimed.
func (s *session) startHold(ctx context.Context, partitions []layout.Name, saved mark.Set) error {
	if s.hold == nil {
		return nil
	}
	defer s.holdDue.send() // the next move tells of any that has to go without
	return while("holding retention", s.hold.Start(ctx, partitions, saved))
}

// holdPosition is reader.View.Hold.
func (s *session) holdPosition(ctx context.Context, partition string) (position.Position, error) {
	at, err := s.hold.Position(ctx, layout.Of(partition))
	return position.Position(at), err
}

// keepHold moves the hold after each save, and attaches again where the broker has dropped it, until ctx ends.
func (s *session) keepHold(ctx context.Context) {
	check := time.NewTicker(hold.CheckInterval)
	defer check.Stop()
	backoff := retry.Work()
	for checking := false; ; {
		again, err := s.moveHold(ctx, checking)
		if ctx.Err() != nil {
			return
		}
		s.noteHold(err)
		var soon <-chan time.Time
		if again {
			soon = time.After(backoff.Next())
		} else {
			backoff.Reset()
		}
		retry.Sleep(ctx, holdPace)
		checking = errors.Is(err, errUnconfirmed)
		select {
		case <-s.holdDue:
		case <-s.hold.Lost():
		case <-soon:
		case <-check.C:
			checking = true
		case <-ctx.Done():
			return
		}
	}
}

var errUnconfirmed = errors.New("it is left as it is until the store confirms the claim")

// moveHold is one round of keepHold. An idle view saves nothing, so only the check tells it that
// another process has taken over, and wants the hold.
func (s *session) moveHold(ctx context.Context, check bool) (again bool, err error) {
	if check {
		brief, cancel := context.WithTimeout(ctx, hold.CheckInterval)
		err := s.claim.confirm(brief)
		cancel()
		if errors.Is(err, checkpoint.ErrFenced) {
			s.end(s.classify(err))
		}
		if err != nil && ctx.Err() == nil {
			s.hold.Detach()
			return false, fmt.Errorf("%w: %w", errUnconfirmed, err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	now, _ := s.snapshot()
	again, err = s.hold.Follow(ctx, now.saved)
	if check {
		if err := s.hold.Tidy(ctx); err != nil {
			s.log.Debug("looking for markers after the last message", "error", err)
		}
	}
	return again, err
}

// finishHold moves the hold up to the last save. One that stays behind only keeps more, until the next run moves it.
func (s *session) finishHold(ctx context.Context) {
	if s.hold == nil {
		return
	}
	ctx, cancel := s.afterStop(ctx)
	defer cancel()
	now, _ := s.snapshot()
	_, _ = s.hold.Follow(ctx, now.saved)
}

func (s *session) noteHold(err error) {
	err = while("holding retention", err)
	now, _ := s.snapshot()
	if text(err) == text(now.errs.hold) {
		return
	}
	if now.errs.hold == nil {
		s.log.Warn("the hold is not in place", "error", err)
	}
	s.update(func(now *state) { now.errs.hold = err })
}
