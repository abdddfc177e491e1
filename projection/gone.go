package projection

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/hidden"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// This file is about saved partitions that no longer exist. A reader judges what was lost with
// each. One that only the pattern has brought in then leaves the checkpoint; a named one may come back.

// optional reports whether a partition is the view's by the pattern alone.
func (p *Projection) optional(partition layout.Name) bool {
	return p.topics.Covers(partition) && !p.topics.Names(partition)
}

// unlessDeleted is for what follows a listing: a topic that is not found then has only just been deleted.
func (p *Projection) unlessDeleted(err error) error {
	if p.topics.HasPattern() && errors.Is(err, reader.ErrNotFound) {
		return setback{errReassigned}
	}
	return err
}

// loadForPattern returns the checkpoint, if topics may have to leave it.
func (p *Projection) loadForPattern(ctx context.Context) (mark.Set, error) {
	if !p.topics.HasPattern() {
		return mark.Set{}, nil
	}
	record, err := p.load(ctx)
	if errors.Is(err, checkpoint.ErrNotFound) || err == nil && record.Check(p.opts.view()) != nil {
		return mark.Set{}, nil // that is for the claim to say
	}
	return mark.Set(record.Set), err
}

// dropDeleted is for before a session, so that a process with no share does it too.
func (r *runner) dropDeleted(ctx context.Context, saved mark.Set, listed []layout.Name) error {
	told := r.deleted.Filter(func(part mark.Progress) bool { return has(saved, part.Partition) })
	unlisted := without(saved, append(told.Names(), listed...)).Filter(func(part mark.Progress) bool { return r.optional(part.Partition) })
	gone, err := r.confirmDeleted(ctx, unlisted)
	if err == nil && gone.Len() > 0 {
		_, err = r.judge(ctx, gone)
	}
	if gone = gone.Merge(told); err == nil && gone.Len() > 0 {
		saved, err = r.drop(ctx, gone)
	}
	if err != nil {
		return err
	}
	maps.DeleteFunc(r.tokens, func(partition string, _ checkpoint.Token) bool { return has(gone, layout.Of(partition)) })
	r.deleted = mark.Set{}
	r.update(func(now *state) { now.saved, now.saves = saved, now.saves+1 })
	return nil
}

// confirmDeleted asks each partition's own broker, as a listing may not show the newest topic yet,
// and to drop one that exists would repeat it.
func (p *Projection) confirmDeleted(ctx context.Context, unlisted mark.Set) (mark.Set, error) {
	directory, err := p.openDirectory()
	if err != nil {
		return unlisted, err
	}
	defer directory.Close()
	deleted := unlisted.Filter(func(part mark.Progress) bool {
		head, failure := directory.Head(ctx, part.Partition)
		if !errors.Is(failure, reader.ErrNotFound) {
			err = cmp.Or(err, failure)
		}
		return head.IsZero() // a deleted partition of a topic that remains looks empty
	})
	return deleted, err
}

// judgeMissing is passGone for a session that has listed, or been given, its partitions.
// deleted are those of whole topics, which its reader reports, and then waits for.
func (r *runner) judgeMissing(ctx context.Context, saved mark.Set, listed []layout.Name) (_, deleted mark.Set, err error) {
	if r.shared != nil {
		if listed, err = r.shared.relist(ctx); err == nil {
			saved, err = r.passGone(ctx, saved, without(saved, append(listed, r.shared.absent.Names()...)))
		}
		return saved, deleted, err
	}
	exists := map[layout.Name]bool{}
	for _, name := range listed {
		exists[name.Topic()] = true
	}
	isDeleted := func(part mark.Progress) bool { return !exists[part.Partition.Topic()] }
	// Only passGone can save that a loss was skipped.
	read := saved.Filter(func(part mark.Progress) bool {
		return isDeleted(part) && part.Covers(mark.Progress{Through: part.Head})
	})
	saved, err = r.passGone(ctx, saved, without(saved, append(read.Names(), listed...)))
	return saved, saved.Filter(isDeleted), err
}

// passGone has the named partitions among gone judged, as no session reads those.
// It moves the checkpoint past the losses that the user skips.
func (p *Projection) passGone(ctx context.Context, saved, gone mark.Set) (mark.Set, error) {
	if gone = gone.Filter(func(part mark.Progress) bool { return !p.optional(part.Partition) }); gone.Len() == 0 {
		return saved, nil
	}
	passed, err := p.judge(ctx, gone)
	if err != nil {
		return saved, err
	}
	dropped, err := p.dropSurplus(ctx, saved, gone)
	saved, passed = without(saved, dropped), without(passed, dropped)
	if err != nil || passed.Len() == 0 {
		return saved, err
	}
	_, tokens, err := p.claim(ctx, passed.Names(), position.Set{})
	if err == nil {
		err = p.store(ctx, tokens, passed)
	}
	if err != nil && !errors.Is(err, checkpoint.ErrFenced) { // else another process does the same
		return saved, fmt.Errorf("skipping partitions that are gone: %w", err)
	}
	return advanced(saved, passed), nil
}

// dropSurplus takes those of gone out of the checkpoint whose topic has other partitions there, so that no later
// start stops at them again. A whole topic stays: only the checkpoint shows that its name is right.
func (p *Projection) dropSurplus(ctx context.Context, saved, gone mark.Set) (dropped []layout.Name, err error) {
	remains := map[layout.Name]bool{}
	for _, partition := range without(saved, gone.Names()).Names() {
		remains[partition.Topic()] = true
	}
	surplus := gone.Filter(func(part mark.Progress) bool { return remains[part.Partition.Topic()] })
	if surplus.Len() == 0 {
		return nil, nil
	}
	_, err = p.drop(ctx, surplus)
	switch {
	case errors.Is(err, errCannotDrop):
		return nil, nil // SkipLost is then asked at each start
	case err != nil:
		return nil, err
	}
	return surplus.Names(), nil
}

// judge has a reader tell of the gaps, and returns the places after the losses that the user skips.
func (p *Projection) judge(ctx context.Context, gone mark.Set) (mark.Set, error) {
	opts := p.readerOptions(seek.Resume(position.Set(gone)), seek.Earliest())
	hidden.In(&opts).LeftOut = func(layout.Name) bool { return true }
	opts.Topics = nil // another of the view's may not exist either
	for part := range gone.All() {
		if !p.optional(part.Partition) {
			opts.Topics, opts.Pattern = append(opts.Topics, part.Partition.Topic().String()), ""
		}
	}
	opts.Topics = slices.Compact(opts.Topics)
	r, err := reader.Open(ctx, p.client, opts)
	if err != nil {
		return mark.Set{}, err
	}
	defer r.Close()
	var passed []mark.Progress
	for _, err := r.Next(ctx); err != io.EOF; _, err = r.Next(ctx) { //nolint:errorlint // the cause of a failure may wrap one
		skip := p.skipOr
		if p.wentUnseen(err, time.Now()) {
			skip = (*reader.Reader).Skip
		}
		if err := skip(r, err); err != nil {
			return mark.Set{}, err
		}
		if lost := (*reader.LostError)(nil); errors.As(err, &lost) && lost.Lost {
			part, _ := gone.Get(layout.Of(lost.Partition))
			passed = append(passed, mark.Progress{Partition: part.Partition, Through: part.Head, Head: part.Head})
		}
	}
	return mark.NewSet(passed...), nil
}
