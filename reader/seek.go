package reader

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/reader/internal/life"
	"github.com/pulsarseek/pulsarseek/reader/internal/until"
	"github.com/pulsarseek/pulsarseek/seek"
)

// Seek moves every partition to a target, or none of them. It keeps trying
// until ctx ends; after an error the reader goes on where it was.
//
// Once it has taken effect no Next returns an older message, Position and
// Watermark stand at the target, Done on an earlier message does nothing, and
// each WaitFor returns ErrSeeked. Until stays as it was.
func (r *Reader) Seek(ctx context.Context, to seek.Target) (err error) {
	if r.opts.Hooks.Seeked != nil {
		defer func() { r.opts.Hooks.Seeked(err) }()
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(r.lifetime, stop)()
	err = errNoTarget
	if !to.IsZero() {
		err = r.moveTo(ctx, to)
	}
	if err != nil && r.lifetime.Err() != nil {
		return ErrClosed
	}
	return err
}

// moveTo is Seek, and Open when the reader has no generation yet.
func (r *Reader) moveTo(ctx context.Context, to seek.Target) error {
	if err := acquire(ctx, r.seeking); err != nil {
		return err
	}
	// While a gap is being told, this may be OnGap's own call, which cannot wait for the next.
	patient := len(r.telling) == 0
	began := time.Now()
	untold, err := r.replaceGeneration(ctx, to)
	<-r.seeking
	if err == nil && patient {
		r.awaitFingerprints(ctx, max(3*time.Since(began), 250*time.Millisecond))
	}
	if len(untold) > 0 && patient {
		_ = r.await(ctx, func(now *generation) (bool, error) { // the seek has taken effect, whatever ends this
			untold = slices.DeleteFunc(untold, func(p *partition) bool { return p.gen != now || !p.life.MayTell() })
			return len(untold) == 0, nil
		})
	}
	return err
}

// awaitFingerprints lets a Position taken right after a seek be told from another cluster's.
// They come with the first message, so the wait is not long enough to matter where that is slow.
func (r *Reader) awaitFingerprints(ctx context.Context, patience time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, min(patience, fingerprintPatience))
	defer cancel()
	var rest []*partition
	var of *generation
	_ = r.await(ctx, func(now *generation) (bool, error) {
		if of == nil {
			of, rest = now, now.partitions
		}
		for len(rest) > 0 && (!rest[0].feed.awaitsFingerprint || rest[0].feed.stream == nil) {
			rest = rest[1:]
		}
		return len(rest) == 0 || of != now, nil
	})
}

// replaceGeneration builds one and swaps it in. It returns the partitions that have a gap to tell of.
func (r *Reader) replaceGeneration(ctx context.Context, to seek.Target) (untold []*partition, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	began, from := time.Now(), mark.Target(to).Spec()
	ends, patience := until.NewRange(mark.Target(r.opts.Until).Spec(), r.opts.skew()), topics.OpenPatience(ctx)
	if r.gen != nil {
		ends, patience = r.gen.until, retry.Forever
	}
	roster, err := r.makeRoster(ctx, from)
	if err != nil {
		return nil, err
	}
	g := r.newGeneration(from, ends, began)
	g.layout = roster.layout
	g.unread = roster.unread
	pumps := make([]*pump, len(roster.plans))
	partitions := make([]*partition, len(roster.plans))
	for i, plan := range roster.plans {
		pumps[i] = g.succeed(r.gen, plan)
		partitions[i] = pumps[i].partition
	}
	g.setPartitions(partitions)

	r.unlocked(func() {
		err = topics.Each(ctx, pumps, func(ctx context.Context, _ int, p *pump) error {
			return topics.Named(p.name, retry.For(ctx, patience, func() error { return p.startAside(ctx) }))
		})
	})
	if err == nil {
		err = errors.Join(ctx.Err(), r.lifetime.Err())
	}
	if err != nil {
		g.end()
		for _, p := range pumps {
			p.closeStream()
		}
		return nil, err
	}

	if r.gen != nil {
		r.gen.end()
	}
	r.gen = g
	g.closeRangeIfDue(began)
	for _, p := range pumps {
		if p.life.MayTell() {
			untold = append(untold, p.partition)
		}
		go p.run()
	}
	go g.poll(ends, began)
	r.wakeAll()
	return untold, nil
}

// startAside is start for a generation that is not in use yet.
func (p *pump) startAside(ctx context.Context) error {
	r := p.gen.reader
	r.mu.Lock()
	defer r.mu.Unlock()
	err := p.start(ctx)
	if !p.gone(err) {
		return err
	}
	p.plan.gone = true
	p.on(life.NotFound)
	return nil
}

// succeed is add, with what the generation before, if any, knew of the partition.
func (g *generation) succeed(before *generation, plan plan) *pump {
	var old *partition
	if before != nil {
		old = before.byKey[plan.name.Key()]
	}
	if old == nil {
		return g.add(plan, g.until.ForNew(plan.name))
	}
	known, bound := old.answer, old.cursor.Bound()
	if !known.head.IsZero() && !g.reader.opts.ReadCompacted {
		known.head = old.cursor.Head()
	}
	byID := plan.from.Kind == mark.At || plan.from.Kind == mark.After
	isWithinKnown := !known.head.IsZero() && plan.from.ID.Compare(known.head) <= 0
	if byID && isWithinKnown && !bound.Open() {
		plan.known = &known
	}
	p := g.add(plan, bound)
	p.storage = old.storage
	return p
}
