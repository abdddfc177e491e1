package projection

import (
	"context"
	"errors"
	"time"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/hidden"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection/internal/hold"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// begin claims this process's partitions and opens a reader at their checkpoint.
func (r *runner) begin(ctx context.Context) (_ *session, err error) {
	s := &session{Projection: r.Projection, saveNow: make(signal, 1), saveFirst: make(chan signal), schemas: new(schemaGuard)}
	var partitions []layout.Name
	valid := context.Background()
	// The checkpoint comes first. A topic that is saved after the listing would look deleted.
	before, err := r.loadForPattern(ctx)
	if err != nil {
		return nil, err
	}
	if r.shared == nil {
		if partitions, err = r.list(ctx); err == nil {
			err = r.checkOwner(ctx)
		}
	} else if r.topics.HasPattern() {
		partitions, err = r.shared.relist(ctx)
	}
	if err == nil && before.Len() > 0 {
		err = r.dropDeleted(ctx, before, partitions)
	}
	if err == nil && r.shared != nil {
		partitions, valid, err = r.shared.share(ctx)
	}
	if err == nil {
		s.turn, err = r.takeTurn(ctx, valid, partitions)
	}
	if err != nil {
		return nil, err
	}
	s.owned = placed(partitions, mark.Set{})
	s.opened = time.Now()
	saved, err := r.open(ctx, s)
	if err != nil {
		s.close()
		return nil, r.unlessDeleted(err)
	}
	s.live, s.stop = context.WithCancel(ctx)
	unwatch := context.AfterFunc(valid, func() { s.end(setback{errReassigned}) })
	context.AfterFunc(s.live, func() { unwatch() })
	r.update(func(now *state) {
		now.session, now.saved, now.saves = s, saved, now.saves+1
		now.errs.run, now.errs.save, now.errs.hold = nil, nil, nil
	})
	return s, nil
}

// placed has each of the partitions where saved has it, or else at its earliest.
func placed(partitions []layout.Name, saved mark.Set) mark.Set {
	parts := make([]mark.Progress, len(partitions))
	for i, partition := range partitions {
		parts[i], _ = saved.Get(partition)
		parts[i].Partition = partition
	}
	return mark.NewSet(parts...)
}

func (r *runner) open(ctx context.Context, s *session) (saved mark.Set, err error) {
	partitions, opts := s.owned.Names(), r.readerOptions(r.opts.From, r.until)
	hidden.In(&opts).Departed = s.depart
	hidden.In(&opts).FetchSchema = s.schemas.fetch
	s.claimed.view = r.Projection
	s.hold, err = r.newHold(ctx, partitions, &s.claimed)
	if err != nil {
		return saved, err
	}
	if s.hold != nil {
		s.holdDue = make(signal, 1)
		hidden.In(&opts).Hold = s.hold.Position
	}
	var start position.Set
	if r.opts.Shared { // its record was made when it joined
		opts.Topics, opts.Pattern = layout.Strings(partitions), ""
		hidden.In(&opts).Optional = r.optional
	} else if s.reader, err = r.openIfNew(ctx, s.hold, partitions, opts); err != nil {
		return saved, err
	} else if s.reader != nil {
		start = s.reader.Position()
	}
	saved, r.tokens, err = r.claimWithLease(ctx, s, start)
	var deleted mark.Set
	if s.tokens = r.tokens; err == nil {
		saved, deleted, err = r.judgeMissing(ctx, saved, partitions)
	}
	if err == nil {
		s.claimed.tokens.Store(&s.tokens)
		err = s.startHold(ctx, saved)
	}
	switch {
	case err != nil:
		return saved, err
	case s.reader == nil:
	case saved.Covers(mark.Set(start)) && start.Covers(position.Set(saved)):
		return saved, nil // it alone knows of a gap before the start
	default:
		_ = s.reader.Close() // another process made the record first
	}
	// A new partition is left out. A blank would say that it was once seen empty, and that all since is owed.
	opts.From = seek.Resume(position.Set(saved.Filter(s.owns).Merge(deleted)))
	s.reader, err = reader.Open(ctx, r.client, opts)
	return saved, err
}

func (s *session) startHold(ctx context.Context, saved mark.Set) error {
	if s.hold == nil {
		return nil
	}
	return while("holding retention", s.hold.Start(ctx, saved))
}

// openIfNew opens a reader only if the view has no checkpoint, and starts its hold first. h may be nil.
func (p *Projection) openIfNew(ctx context.Context, h *hold.Hold, partitions []layout.Name, opts reader.Options) (*reader.Reader, error) {
	if _, err := p.load(ctx); !errors.Is(err, checkpoint.ErrNotFound) {
		return nil, err
	}
	if err := p.holdFromStart(ctx, h, partitions); err != nil {
		return nil, err
	}
	return reader.Open(ctx, p.client, opts)
}

func (p *Projection) load(ctx context.Context) (checkpoint.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	record, err := p.opts.Store.Load(ctx, p.opts.Name)
	return record, while("loading the checkpoint", err)
}

// checkOwner keeps a run that starts again from undoing a takeover or a delete.
func (r *runner) checkOwner(ctx context.Context) error {
	if r.tokens == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	return while("checking the claim", r.opts.Store.Save(ctx, r.opts.Name, r.tokens, position.Set{}))
}

// claim may have to wait for the database to end a frozen owner's transaction.
func (p *Projection) claim(ctx context.Context, partitions []layout.Name, start position.Set) (mark.Set, checkpoint.Tokens, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	record, tokens, err := p.opts.Store.Claim(ctx, p.opts.view(), layout.Strings(partitions), start)
	return mark.Set(record.Set), tokens, while("claiming the checkpoint", err)
}

// without is what saved has of other partitions than these.
func without(saved mark.Set, partitions []layout.Name) mark.Set {
	named := placed(partitions, mark.Set{})
	return saved.Filter(func(part mark.Progress) bool { return !has(named, part.Partition) })
}

func has(set mark.Set, partition layout.Name) bool {
	_, ok := set.Get(partition)
	return ok
}
