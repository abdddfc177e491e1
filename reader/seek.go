package reader

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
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
	defer context.AfterFunc(r.life, stop)()
	if err = r.seek(ctx, to); err != nil && r.life.Err() != nil {
		return ErrClosed
	}
	return err
}

func (r *Reader) seek(ctx context.Context, to seek.Target) error {
	if to.IsZero() {
		return errNoTarget
	}
	select {
	case r.seeking <- struct{}{}:
		defer func() { <-r.seeking }()
	case <-ctx.Done():
		return ctx.Err()
	}
	r.mu.Lock()
	fixed := r.limits.fixed
	var names []string
	for _, p := range r.gen.partitions {
		if p.stopped != deleted {
			names = append(names, p.name)
		}
	}
	r.mu.Unlock()
	if !fixed {
		err := retry(ctx, func() (err error) {
			names, err = r.cluster.list(ctx)
			return err
		})
		if err != nil {
			return err
		}
	}
	return r.moveTo(ctx, to, names, nil)
}

// A plan is one partition of a generation that is being built.
type plan struct {
	name        string
	from, until mark.Spec
	opening     bool
	deleted     bool // it is in the Set to resume from, and the pattern no longer finds it

	partition *partition
	bounds    bounds
	gap       *Gap // found at the start
}

// moveTo builds a generation and swaps it in. until is set when Open calls it.
func (r *Reader) moveTo(ctx context.Context, to seek.Target, names []string, until []mark.Spec) error {
	listed := len(names)
	names = append(slices.Clip(names), r.cluster.missing(mark.Target(to).Spec(), names)...)
	from, err := assign(to, names)
	if err != nil {
		return err
	}
	began := time.Now()
	g := r.newGeneration(mark.Target(to).Spec())
	g.budget.SetPartitions(len(names))
	opening, persist := until != nil, retry
	plans := make([]*plan, len(names))
	for i, name := range names {
		plans[i] = &plan{name: name, from: from[i], opening: opening, deleted: i >= listed}
		if opening && i < listed {
			plans[i].until = until[i]
		}
	}
	if opening {
		persist = retryAWhile
	}
	err = each(ctx, plans, func(ctx context.Context, _ int, p *plan) error {
		var err error
		if !p.deleted {
			err = persist(ctx, func() error { return g.prepare(ctx, p) })
		}
		if p.deleted || errors.Is(err, ErrNotFound) && r.cluster.optional(p.name) {
			g.prepareDeleted(p)
			return nil
		}
		return named(p.name, err)
	})
	if err == nil {
		err = r.swapIn(ctx, g, plans, began)
	}
	if err != nil {
		g.end()
		for _, p := range plans {
			if p.partition != nil && p.partition.stream != nil {
				p.partition.stream.Close()
			}
		}
	}
	return err
}

func (r *Reader) swapIn(ctx context.Context, g *generation, plans []*plan, began time.Time) error {
	r.mu.Lock()
	if err := ctx.Err(); err != nil || r.life.Err() != nil {
		r.mu.Unlock()
		return gaveUpOrClosed(ctx)
	}
	var partitions []*partition
	for _, plan := range plans {
		p := plan.partition
		if plan.opening {
			r.limits.known[p.name], p.surveyed = plan.bounds, p.lastAnswer.After()
		} else if !p.ended() {
			p.bounds = r.limits.of(p.name) // a time bound may have been fixed meanwhile
		}
		if p.bounded && p.lastInBroker.After().Before(p.last.After()) {
			p.lastInBroker = p.last // it was a head, and the range ends only once the stream has passed it
		}
		partitions = append(partitions, p)
	}
	if r.gen == nil {
		r.limits.settle(partitions, began)
	} else {
		r.gen.end()
	}
	r.gen = g
	g.add(partitions...)
	r.wakeAll()
	r.mu.Unlock()

	for _, plan := range plans {
		if plan.gap != nil {
			r.reportGap(g.life, *plan.gap)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range partitions {
		if p.ended() && p.stream != nil {
			p.stream.Close()
			p.stream = nil
		}
		g.startPump(p)
	}
	go g.survey()
	return nil
}

func gaveUpOrClosed(ctx context.Context) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return ErrClosed
}

// prepare resolves one partition's targets and opens its stream.
func (g *generation) prepare(ctx context.Context, plan *plan) error {
	r := g.reader
	head, askedAt, storage, b := r.recall(plan)
	var err error
	recalled := !plan.opening && headSuffices(plan, head)
	if !recalled {
		askedAt = time.Now()
		if head, err = r.cluster.partition(plan.name).Last(ctx); err != nil {
			return err
		}
	}
	if plan.opening {
		if storage, err = r.cluster.storage(ctx, plan.name); err != nil {
			return err
		}
		if b, err = r.cluster.locateEnd(ctx, plan.name, plan.until, head, askedAt); err != nil {
			return err
		}
	}
	start, err := r.cluster.locate(ctx, plan.name, plan.from, head)
	if err != nil {
		return err
	}
	if start.Created == 0 {
		start.Created = storage.created
	}

	p := r.newPartition(start, b)
	p.storage = storage
	p.recallEvidence(plan.from, head)
	p.answered(head, askedAt)
	p.unwatched = p.unwatched || recalled // the partition may have been emptied since
	if plan.gap, err = r.cluster.gapAtStart(ctx, p, plan.from, head); err != nil {
		return err
	}
	if !p.ended() {
		if p.stream, err = r.cluster.partition(plan.name).Open(ctx, p.streamOptions(g.budget)); err != nil {
			return err
		}
		if head.IsZero() {
			// Messages that come and go here leave no position behind. Once a later
			// request is answered, the broker has the stream's first permits too, and
			// sends them at once. If it fails, so does the stream, which is noted then.
			_, _ = r.cluster.partition(plan.name).Last(ctx)
		}
	}
	plan.partition, plan.bounds = p, b
	return nil
}

// prepareDeleted is prepare for a partition that the pattern matched, and that is gone.
func (g *generation) prepareDeleted(plan *plan) {
	start, _ := plan.from.Set.Get(plan.name)
	start.Partition = plan.name
	plan.partition = g.reader.newPartition(start, bounds{})
	plan.partition.addWitness(start.Head)
	plan.gap, plan.bounds = plan.partition.vanish(), bounds{bounded: !g.reader.opts.Until.IsZero()}
}

// recall returns what the current generation knows of a partition.
func (r *Reader) recall(plan *plan) (head mark.ID, askedAt time.Time, s storage, b bounds) {
	if plan.opening {
		return head, askedAt, s, b
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := r.gen.byKey[mark.Key(plan.name)]; p != nil {
		head, askedAt, s = p.lastAnswer, p.askedAt, p.storage
		if !head.IsZero() && !r.opts.ReadCompacted {
			head = p.head()
		}
	}
	return head, askedAt, s, r.limits.of(plan.name)
}

// headSuffices reports whether a seek can do with a head seen earlier, and save a round trip.
func headSuffices(plan *plan, head mark.ID) bool {
	return slices.Contains([]mark.Kind{mark.At, mark.After}, plan.from.Kind) && !head.IsZero() && plan.from.ID.Compare(head) <= 0
}
