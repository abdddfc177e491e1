package projection

import (
	"context"
	"errors"
	"slices"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection/internal/hold"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// This file carries out AllowTopicChanges.

// adoptTopics gives the record the view's topics and pattern. It is for the start of a Run alone:
// a process that is fenced by another's change must stop, and not change the topics back.
func (p *Projection) adoptTopics(ctx context.Context) error {
	if !p.opts.AllowTopicChanges {
		return nil
	}
	record, err := p.load(ctx)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	mismatch := record.Check(p.opts.view())
	if !errors.Is(mismatch, mark.ErrOtherTopics) {
		return mismatch
	}
	added, err := p.startOfAdded(ctx, record)
	if err != nil {
		return err
	}
	// The hold goes first. After the change, nothing would say that it is still there.
	saved := mark.Set(record.Set)
	removed := without(saved, saved.Filter(p.selects)).Names()
	if p.opts.holds() {
		if err := hold.Release(ctx, p.holdConfig(), removed); err != nil {
			return while("releasing the hold of the topics that were removed", err)
		}
	}
	p.log.Info("changing the topics", "added", added.Names(), "removed", removed)
	return while("changing the checkpoint's partitions", p.storeTopics(ctx, added))
}

func (p *Projection) selects(part mark.Progress) bool { return p.topics.Covers(part.Partition) }

// storeTopics voids every token, unless another process has made the same change first.
func (p *Projection) storeTopics(ctx context.Context, added mark.Set) error {
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	view := p.opts.recorded()
	_, err := p.opts.Store.Update(ctx, view.Name, func(record *checkpoint.Record) error {
		mismatch := record.Check(view)
		if !errors.Is(mismatch, mark.ErrOtherTopics) {
			return mismatch
		}
		kept := mark.Set(record.Set).Filter(p.selects)
		record.View = view
		record.Set = position.Set(added.Merge(kept))
		record.Tokens = nil
		return nil
	})
	return err
}

// startOfAdded resolves Options.From in the partitions that the record's topics do not cover, and holds them.
func (p *Projection) startOfAdded(ctx context.Context, record checkpoint.Record) (mark.Set, error) {
	before, err := layout.Select(record.Topics, record.Pattern)
	if err != nil {
		return mark.Set{}, err
	}
	partitions, err := p.list(ctx)
	if err != nil {
		return mark.Set{}, err
	}
	added := slices.DeleteFunc(partitions, func(partition layout.Name) bool {
		return before.Covers(partition) || has(mark.Set(record.Set), partition)
	})
	if len(added) == 0 {
		return mark.Set{}, nil
	}
	start, err := p.holdAndResolve(ctx, added, p.narrowedTo(added))
	return placed(added, mark.Set(start)), err
}

// narrowedTo are the options of a reader from Options.From in some of the view's partitions.
func (p *Projection) narrowedTo(partitions []layout.Name) reader.Options {
	opts := p.readerOptions(p.opts.From, seek.Target{})
	kind := mark.Target(p.opts.From).Spec().Kind
	if kind == mark.PerPartition || kind == mark.Resume { // those may name any topic
		return opts
	}
	// Another named topic may have been deleted. What the pattern matches is not named, as not every name may be written.
	named := slices.DeleteFunc(slices.Clone(partitions), p.optional)
	opts.Topics = layout.Strings(named)
	opts.View.Admit = func(context.Context, reader.Offer) (reader.Admission, error) {
		return reader.Admission{Partitions: layout.Strings(partitions)}, nil
	}
	return opts
}
