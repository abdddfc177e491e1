package reader

import (
	"context"
	"fmt"
	"slices"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader/internal/life"
)

// endPartitions tells View.OnEnd of the partitions that the layout has ended, and then
// drops them. It lets go of the lock for that. Only a listing could bring one back meanwhile.
func (g *generation) endPartitions(ctx context.Context, ended []layout.End) error {
	if len(ended) == 0 {
		return nil
	}
	if err := g.tellEnds(ctx, ended); err != nil {
		return err
	}
	dropped := make(map[*partition]bool, len(ended))
	for _, end := range ended {
		p := g.byKey[end.Name.Key()]
		dropped[p] = true
		delete(g.byKey, end.Name.Key())
		g.turns.place(p, life.Absent)
		reached := p.cursor.Dequeued().Cut()
		if g.furthestEnd.Before(reached) {
			g.furthestEnd = reached
		}
	}
	g.setPartitions(slices.DeleteFunc(slices.Clone(g.partitions), func(p *partition) bool { return dropped[p] }))
	return nil
}

func (g *generation) tellEnds(ctx context.Context, ended []layout.End) error {
	hook := g.reader.opts.View.OnEnd
	if hook == nil {
		return nil
	}
	ends := make([]End, len(ended))
	for i, end := range ended {
		p := g.byKey[end.Name.Key()]
		p.endsFirst = true // a call that fails may have done half its work
		reached := mark.NewSet(p.progress(p.processed()))
		ends[i] = End{Partition: end.Name.String(), Reached: position.Set(reached), MayReturn: end.MayReturn}
	}
	if err := g.reader.consult(ctx, func() error { return hook(ctx, ends) }); err != nil {
		return fmt.Errorf("ending partitions that were deleted: %w", err)
	}
	return nil
}

// endIsDue reports whether View would hear of something at the next listing: a partition is spent, and has yet to end.
func (g *generation) endIsDue() bool {
	view := &g.reader.opts.View
	if view.OnEnd == nil && view.Admit == nil {
		return false
	}
	return slices.ContainsFunc(g.partitions, func(p *partition) bool { return p.isSpent() && p.ownsKey() })
}

// ownsKey is false only where the broker has listed a plain topic beside its partition 0. The layout follows one of them.
func (p *partition) ownsKey() bool { return p.gen.byKey[p.name.Key()] == p }

// isSpent reports whether the partition is deleted, and all that it had is processed.
func (p *partition) isSpent() bool { return p.life.Deleted() && p.isProcessed() }

// inSets reports whether Position, Watermark and Head have the partition.
// One that is spent leaves them at once, unless View.OnEnd has to be told first.
func (p *partition) inSets() bool { return p.gen.reader.opts.View.OnEnd != nil || !p.isSpent() }
