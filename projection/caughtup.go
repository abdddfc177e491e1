package projection

import (
	"context"
	"errors"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
)

// watch decides whether the view is caught up, by taking a head and timing how
// long the view takes to get there. A head that is fixed can be reached under
// any rate of writes, and the two thresholds keep the verdict from flapping.
func (p *Projection) watch(ctx context.Context) {
	defer p.update(func() { p.caughtUp = false })
	for first := true; ; first = false {
		head, ok := p.catchUp(ctx, first)
		if !ok {
			return
		}
		p.update(func() { p.caughtUp = true })
		p.log.Info("caught up")
		if p.opts.OnCaughtUp != nil {
			p.opts.OnCaughtUp(position.Set(head))
		}

		for p.keepsUp(ctx) {
		}
		if ctx.Err() != nil {
			return
		}
		p.update(func() { p.caughtUp = false })
		p.log.Warn("fell behind", "maxLag", p.opts.MaxLag)
		if p.opts.OnFellBehind != nil {
			p.opts.OnFellBehind()
		}
	}
}

// catchUp returns a head that is saved: the first one, however long that took,
// or later one that was processed in half of MaxLag.
func (p *Projection) catchUp(ctx context.Context, first bool) (mark.Set, bool) {
	for ctx.Err() == nil {
		asked := time.Now()
		head, err := p.reachHead(ctx, false)
		if err != nil {
			sleep(ctx, p.opts.headInterval())
		} else if (first || time.Since(asked) <= p.opts.MaxLag/2) && p.await(ctx, head, true) == nil {
			return head, true
		}
	}
	return mark.Set{}, false
}

func (p *Projection) keepsUp(ctx context.Context) bool {
	if !sleep(ctx, p.opts.headInterval()) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, p.opts.MaxLag)
	defer cancel()
	now, _ := p.snapshot()
	// What a failing Flush still holds has not reached the view.
	_, err := p.reachHead(ctx, p.buffers() && now.saveErr != nil)
	return err == nil
}

// headRefresh is how often a long wait for a head looks at the topics again.
const headRefresh = time.Second

// reachHead takes the head and waits for it. It returns that head, also on failure.
func (p *Projection) reachHead(ctx context.Context, saved bool) (mark.Set, error) {
	head, asked, err := p.takeHead(ctx)
	for err == nil {
		attempt, cancel := context.WithTimeout(ctx, headRefresh)
		err = p.await(attempt, head, saved)
		cancel()
		if err == nil {
			p.update(func() {
				if asked.After(p.reached.asked) {
					p.reached = datedHead{head, asked}
				}
			})
			break
		}
		if ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded) {
			var fresh mark.Set
			fresh, _, err = p.takeHead(ctx)
			head = lowered(head, fresh)
		}
	}
	return head, err
}

// noteStored keeps to one head until it is saved. Under steady writes the newest
// one may never be.
func (s *state) noteStored() {
	switch {
	case s.saved.Covers(s.reached.head):
		s.stored, s.storing = s.reached, s.reached
	case s.saved.Covers(s.storing.head):
		s.stored, s.storing = s.storing, s.reached
	}
}

// lowered follows a head that compaction or retention has taken away, as a reader
// that never saw it will not get there. One that did see it keeps it as its head
// until it is processed, so no unfinished work is passed.
func lowered(head, fresh mark.Set) mark.Set {
	var parts []mark.Progress
	for part := range head.All() {
		if now, ok := fresh.Get(part.Partition); ok && !now.Covers(part) {
			part = now
		}
		parts = append(parts, part)
	}
	return mark.NewSet(parts...)
}

// takeHead asks the broker for the head of the whole view, until it gets one.
// That is also how new partitions come to light.
func (p *Projection) takeHead(ctx context.Context) (head mark.Set, asked time.Time, err error) {
	err = p.poll(ctx, func(now state) (bool, error) {
		var (
			set position.Set
			err error
		)
		asked = time.Now()
		switch {
		case now.group != nil:
			set, err = now.group.head(ctx, now)
		case now.session != nil:
			set, err = now.session.reader.Head(ctx)
			if mark.Set(set).Len() > len(now.session.partitions) {
				now.session.end(setback{errReassigned})
			}
		default:
			return false, nil
		}
		head = mark.Set(set)
		return err == nil, nil // what is wrong with the broker is the session's to report
	})
	if err != nil {
		return mark.Set{}, asked, err
	}
	p.update(func() { p.head = head })
	return head, asked, nil
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
