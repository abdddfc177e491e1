package projection

import (
	"context"
	"errors"
	"slices"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/hidden"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection/internal/hold"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// This file changes which partitions the checkpoint has.

// adoptTopics carries out AllowTopicChanges. It is for the start of a Run alone: a process
// that is fenced by another's change must stop, and not change the topics back.
func (p *Projection) adoptTopics(ctx context.Context) error {
	if !p.opts.AllowTopicChanges {
		return nil
	}
	record, err := p.load(ctx)
	if errors.Is(err, checkpoint.ErrNotFound) || err == nil && record.Check(p.opts.view()) == nil {
		return nil
	} else if err != nil {
		return err
	}
	before, err := topics.Select(record.Topics, record.Pattern)
	if err != nil {
		return err
	}
	record.Topics, record.Pattern = p.opts.Topics, p.opts.Pattern
	if err := record.Check(p.opts.view()); err != nil {
		return err
	}
	added, err := p.startOfAdded(ctx, before, mark.Set(record.Set))
	if err != nil {
		return err
	}
	kept := func(part mark.Progress) bool { return p.topics.Covers(part.Partition) }
	// The hold goes first. After the change, nothing would say that it is still there.
	removed := without(mark.Set(record.Set), mark.Set(record.Set).Filter(kept).Names())
	if err := p.releaseRemoved(ctx, removed); err != nil {
		return while("releasing the hold of the topics that were removed", err)
	}
	p.log.Info("changing the topics", "added", added.Names(), "removed", removed.Names())
	_, err = p.amend(ctx, mark.Amendment{Topics: true, Edit: func(saved mark.Set) mark.Set { return added.Merge(saved.Filter(kept)) }})
	return err
}

// startOfAdded resolves Options.From in the partitions that before does not cover.
func (p *Projection) startOfAdded(ctx context.Context, before topics.Selection, saved mark.Set) (mark.Set, error) {
	partitions, err := p.list(ctx)
	added := slices.DeleteFunc(partitions, func(name layout.Name) bool { return before.Covers(name) || has(saved, name) })
	if err != nil || len(added) == 0 {
		return mark.Set{}, err
	}
	h, err := p.newHold(ctx, added, nil)
	if err != nil {
		return mark.Set{}, err
	}
	if h != nil {
		defer h.Detach()
	}
	if err := p.holdFromStart(ctx, h, added); err != nil {
		return mark.Set{}, err
	}
	opts := p.readerOptions(p.opts.From, seek.Target{})
	if kind := mark.Target(p.opts.From).Spec().Kind; kind != mark.PerPartition && kind != mark.Resume { // those may name any topic
		opts.Topics, opts.Pattern = layout.Strings(added), ""
	}
	r, err := reader.Open(ctx, p.client, opts)
	if err != nil {
		return mark.Set{}, err
	}
	defer r.Close()
	return placed(added, mark.Set(r.Position())), nil
}

func (p *Projection) releaseRemoved(ctx context.Context, removed mark.Set) error {
	holds, err := p.holds(ctx)
	if !holds {
		return err
	}
	return hold.Release(ctx, p.holdConfig(), removed.Names())
}

// drop takes deleted partitions out of the checkpoint, unless it has moved on in them: they may be back.
func (p *Projection) drop(ctx context.Context, deleted mark.Set) (mark.Set, error) {
	p.log.Info("leaving the partitions that were deleted", "partitions", deleted.Names())
	stays := func(part mark.Progress) bool {
		judged, ok := deleted.Get(part.Partition)
		return !ok || !judged.Covers(part)
	}
	saved, err := p.amend(ctx, mark.Amendment{Edit: func(saved mark.Set) mark.Set { return saved.Filter(stays) }})
	if err == nil && saved.Filter(stays).Len() < saved.Len() {
		err = errCannotDrop
	}
	return saved, err
}

var errCannotDrop = retry.NewPermanent("a topic was deleted, and this Store cannot take it out of the checkpoint: " +
	"with Pattern, use a store of this library, or pass each View on to one unchanged")

func (p *Projection) amend(ctx context.Context, amendment mark.Amendment) (mark.Set, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	view := p.opts.view()
	*hidden.In(&view) = &amendment
	record, _, err := p.opts.Store.Claim(ctx, view, nil, position.Set{})
	return mark.Set(record.Set), while("changing the checkpoint's partitions", err)
}
