package projection

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// This file asks the broker about the view's topics, always under Options.Reader.

func (p *Projection) readerOptions(from, until seek.Target) reader.Options {
	opts := p.opts.Reader
	opts.Topics, opts.Pattern, opts.From, opts.Until, opts.TrackDone = p.opts.Topics, p.opts.Pattern, from, until, true
	opts.View.Stateful = true
	return opts
}

// optional reports whether a partition is the view's by the pattern alone.
func (p *Projection) optional(partition layout.Name) bool {
	return p.topics.Covers(partition) && !p.topics.Names(partition)
}

func (p *Projection) openDirectory() (*topics.Directory, error) {
	o := p.opts.Reader
	return topics.Open(p.client, p.topics, source.Config{
		Name: o.Name, SubscriptionPrefix: o.SubscriptionRolePrefix, Properties: o.Properties, Logger: p.log,
		ReadCompacted: o.ReadCompacted, SnapshotOnly: o.ReadCompacted,
	}, o.Admin)
}

// list asks for the heads too, which shows that each named partition can be read.
func (p *Projection) list(ctx context.Context) ([]layout.Name, error) {
	directory, err := p.openDirectory()
	if err != nil {
		return nil, err
	}
	defer directory.Close()
	partitions, err := directory.List(ctx, topics.FirstPatience, mark.Set{})
	if errors.Is(err, reader.ErrNotFound) && p.opts.Store != nil {
		record, failure := p.load(ctx)
		if failure == nil { // the name is right if the view has read the topic before
			partitions, err = directory.List(ctx, topics.FirstPatience, mark.Set(record.Set))
		}
	}
	if err == nil {
		_, err = directory.Heads(ctx, slices.DeleteFunc(slices.Clone(partitions), p.optional), topics.OpenPatience(ctx))
	}
	return partitions, err
}

// load returns the record, whatever its topics and definition are.
func (p *Projection) load(ctx context.Context) (checkpoint.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	record, err := p.opts.Store.Load(ctx, p.opts.Name)
	return record, while("loading the checkpoint", err)
}

// resolve is reader.Resolve under this view's options, which can change the answer.
func (p *Projection) resolve(ctx context.Context, to seek.Target) (position.Set, error) {
	r, err := reader.Open(ctx, p.client, p.readerOptions(to, seek.Target{}))
	if err != nil {
		return position.Set{}, err
	}
	defer r.Close()
	return r.Position(), nil
}

// fixUntil resolves an Until that would otherwise move with the head.
func (p *Projection) fixUntil(ctx context.Context) (seek.Target, error) {
	resolved := map[string]position.Set{}
	until, err := pinned(mark.Target(p.opts.Until).Spec(), func(part seek.Target) (set position.Set, err error) {
		set, known := resolved[part.String()]
		if !known {
			set, err = p.resolve(ctx, part)
			resolved[part.String()] = set
		}
		return set, err
	})
	return seek.Target(mark.NewTarget(until)), err
}

// pinned replaces the parts of target that depend on the head with where they are now.
func pinned(target mark.Spec, resolve func(seek.Target) (position.Set, error)) (mark.Spec, error) {
	if target.Kind == mark.Latest || target.Kind == mark.Last {
		set, err := resolve(seek.Target(mark.NewTarget(target)))
		return mark.Target(seek.Resume(set)).Spec(), err
	}
	var err error
	target.Each = maps.Clone(target.Each)
	for name, each := range target.Each {
		target.Each[name], err = pinned(each, resolve)
		if err != nil {
			return target, err
		}
	}
	if target.Others != nil {
		others, err := pinned(*target.Others, resolve)
		target.Others = &others
		return target, err
	}
	return target, nil
}
