package projection

import (
	"context"
	"errors"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection/internal/caughtup"
	"github.com/pulsarseek/pulsarseek/reader"
)

// headRefresh is how often a long wait for a head looks at the topics again.
const headRefresh = time.Second

// watch runs the waits that package caughtup judges, and tells of its verdict.
func (p *Projection) watch(ctx context.Context) {
	defer p.update(func(now *state) { now.verdict = caughtup.Starting })
	var wait caughtup.Wait
	for was := caughtup.Starting; ; {
		wait = p.waitOnce(ctx, was, wait.Head)
		if ctx.Err() != nil {
			return
		}
		is := was.After(wait, p.opts.MaxLag)
		p.update(func(now *state) { now.verdict = is })
		switch {
		case is == caughtup.CaughtUp && was != is:
			p.log.Info("caught up")
			tell(p.opts.OnCaughtUp, position.Set(wait.Head))
		case was == caughtup.CaughtUp && is != was:
			p.log.Warn("fell behind", "maxLag", p.opts.MaxLag, "error", p.Status().Err)
			if p.opts.OnFellBehind != nil {
				p.opts.OnFellBehind()
			}
		}
		stuck := is == was && !wait.Processed
		if is == caughtup.CaughtUp || stuck {
			retry.Sleep(ctx, p.opts.headInterval())
		}
		was = is
	}
}

func (p *Projection) waitOnce(ctx context.Context, verdict caughtup.State, head mark.Set) caughtup.Wait {
	began := time.Now()
	var err error
	switch verdict {
	case caughtup.Saving:
		head, err = p.reach(ctx, caughtup.Head{Set: head}, true)
	case caughtup.CaughtUp:
		ctx, cancel := context.WithTimeout(ctx, p.opts.MaxLag)
		defer cancel()
		now, _ := p.snapshot()
		// What a failing Flush still holds has not reached the view.
		head, err = p.reachHead(ctx, p.buffers() && now.errs.save != nil)
	default:
		head, err = p.reachHead(ctx, false)
	}
	now, _ := p.snapshot()
	return caughtup.Wait{Head: head, Processed: err == nil, Took: time.Since(began), Saved: now.saved}
}

// reachHead takes the head and waits for it. It returns that head, also on failure.
func (p *Projection) reachHead(ctx context.Context, saved bool) (mark.Set, error) {
	for {
		var before mark.Set
		if p.opts.Reader.ReadCompacted {
			now, _ := p.snapshot()
			before = now.progress(false)
		}
		head, err := p.takeHead(ctx)
		if err != nil {
			return head.Set, err
		}
		if !p.opts.Reader.ReadCompacted || caughtup.Final(head.Set, before) {
			return p.reach(ctx, head, saved)
		}
		reached, err := p.reach(ctx, caughtup.Head{Set: head.Set}, false)
		if err != nil {
			return reached, err
		}
	}
}

// reach waits for a head, or for what is left of it.
func (p *Projection) reach(ctx context.Context, head caughtup.Head, saved bool) (_ mark.Set, err error) {
	for err == nil {
		attempt, cancel := context.WithTimeout(ctx, headRefresh)
		err = p.await(attempt, head.Set, saved)
		cancel()
		if err == nil {
			p.update(func(now *state) { now.fresh.Note(head, now.saved) })
			break
		}
		refreshDue := ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded)
		if refreshDue && !errors.Is(err, ErrStopped) {
			var fresh caughtup.Head
			fresh, err = p.takeHead(ctx)
			head.Set = caughtup.Lowered(head.Set, fresh.Set)
		}
	}
	return head.Set, err
}

// takeHead asks the broker for the head of the whole view, until it gets one.
// That is also how new partitions come to light.
func (p *Projection) takeHead(ctx context.Context) (head caughtup.Head, _ error) {
	err := p.poll(ctx, func(now state) (bool, error) {
		if now.session == nil {
			return false, nil
		}
		asked := time.Now()
		set, err := now.askHead(ctx)
		switch {
		case err == nil:
			if p.buffers() {
				set = caughtup.WithUnflushed(set, now.progress(false), now.saved)
			}
			head = caughtup.Head{Set: set, Asked: asked}
			p.update(func(now *state) { now.head, now.errs.head = set, nil })
		case ctx.Err() != nil, errors.Is(err, errEnding), errors.Is(err, reader.ErrClosed):
		case now.shared != nil: // else it is the session's to report
			now.shared.noteHead(err)
			retry.Sleep(ctx, pollInterval)
		}
		return err == nil, nil
	})
	return head, err
}

func (s state) askHead(ctx context.Context) (mark.Set, error) {
	if s.shared != nil {
		return s.shared.head(ctx, s)
	}
	return s.session.head(ctx)
}
