package projection

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection/internal/assign"
	"github.com/pulsarseek/pulsarseek/seek"
)

// shared is a Shared view's way to its share, and to the state of the partitions that others have.
type shared struct {
	*Projection
	member *assign.Member
	// directory gives heads without fetching messages, as a reader would.
	directory *topics.Directory
	// absent is the checkpoint of the partitions that did not exist when it joined.
	absent mark.Set
	// reload asks for the other processes' progress.
	reload signal
}

// join makes sure that the view has a record, which fixes Options.From once for
// every process, and then asks the broker for a share.
func (r *runner) join(ctx context.Context) error {
	partitions, err := r.list(ctx)
	if err != nil {
		return err
	}
	start, err := r.startIfNew(ctx, partitions)
	if err != nil {
		return r.unlessDeleted(err)
	}
	saved, _, err := r.claim(ctx, nil, start)
	if err == nil {
		saved, err = r.passGone(ctx, saved, without(saved, partitions))
	}
	if err != nil {
		return err
	}
	sh := &shared{Projection: r.Projection, member: assign.New(r.cursors(), topics.ShareName(r.opts.Name)), reload: make(signal, 1)}
	sh.absent = without(saved, partitions).Filter(func(part mark.Progress) bool { return !r.optional(part.Partition) })
	if sh.directory, err = r.openDirectory(); err != nil {
		return err
	}
	err = retry.For(ctx, topics.OpenPatience(ctx), func() error { return sh.member.Enter(ctx, partitions) })
	if err != nil {
		sh.leave()
		return r.unlessDeleted(err)
	}
	r.shared = sh
	r.update(func(now *state) { now.shared, now.saved = sh, saved })
	return nil
}

// startIfNew resolves Options.From, if the view has no checkpoint.
func (r *runner) startIfNew(ctx context.Context, partitions []layout.Name) (position.Set, error) {
	h, err := r.newHold(ctx, partitions, nil)
	if err != nil {
		return position.Set{}, err
	}
	if h != nil {
		defer h.Detach()
	}
	first, err := r.openIfNew(ctx, h, partitions, r.readerOptions(r.opts.From, seek.Target{}))
	if first == nil {
		return position.Set{}, err
	}
	defer first.Close()
	return first.Position(), nil
}

func (sh *shared) leave() {
	sh.update(func(now *state) { now.shared = nil })
	sh.member.Close()
	sh.directory.Close()
}

// share is assign.Member.Share, for a share that is not empty.
func (sh *shared) share(ctx context.Context) (partitions []layout.Name, valid context.Context, err error) {
	for {
		if partitions, valid, err = sh.member.Share(ctx); err != nil {
			return nil, nil, err
		} else if len(partitions) > 0 {
			sh.log.Info("taking a share", "partitions", partitions)
			return partitions, valid, nil
		}
		sh.update(func(now *state) { now.errs.run, now.errs.save, now.errs.hold = nil, nil, nil }) // a standby retries nothing
		if now, _ := sh.snapshot(); sh.hasDeleted(now.saved, now.head.Names()) {
			return nil, nil, setback{errReassigned}
		}
	}
}

// hasDeleted reports whether saved has a partition of the pattern's that is not listed.
func (sh *shared) hasDeleted(saved mark.Set, listed []layout.Name) bool {
	return sh.topics.HasPattern() && slices.ContainsFunc(without(saved, listed).Names(), sh.optional)
}

// relist fails for a topic that has been deleted during this Run, as a start has to judge what was lost with it.
func (sh *shared) relist(ctx context.Context) ([]layout.Name, error) {
	for _, topic := range sh.topics.Given() {
		sh.directory.Recheck(topic) // no stream would tell that it was created again
	}
	return sh.directory.List(ctx, 0, sh.absent)
}

// noteHead shows why the state of the whole view is not to be had, or that it is.
func (sh *shared) noteHead(err error) {
	sh.update(func(now *state) {
		if now.shared == sh {
			now.errs.head = while("asking the broker about the whole view", err)
		}
	})
}

// minStall is longer than a sound change of owner takes.
const minStall = 10 * time.Second

var errSilent = errors.New("no answer within 5s: the broker or its metadata store may be down")

// head asks for the head of the whole view, and enters partitions that are new.
// Where this process works on a partition, its own reader's word counts.
func (sh *shared) head(ctx context.Context, now state) (mark.Set, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	defer time.AfterFunc(5*time.Second, func() { sh.noteHead(errSilent) }).Stop()
	others, err := sh.relist(ctx)
	if err == nil {
		err = sh.member.Enter(ctx, others)
	}
	var own position.Set
	if err == nil && now.session != nil {
		if sh.hasDeleted(now.saved, others) {
			now.session.end(setback{errReassigned})
		}
		own, err = now.session.reader.Head(ctx)
		others = slices.DeleteFunc(others, func(partition layout.Name) bool { return has(now.session.owned, partition) })
	}
	if err != nil {
		return mark.Set{}, err
	}
	theirs, err := sh.directory.Heads(ctx, others, 0)
	if err != nil {
		return mark.Set{}, err
	}
	// One partition stands for its topic, and only one that has come to rest can have ended.
	byTopic := map[layout.Name]bool{}
	ended := theirs.Filter(func(head mark.Progress) bool {
		topic := head.Partition.Topic()
		if _, asked := byTopic[topic]; !asked {
			before, _ := now.head.Get(head.Partition)
			byTopic[topic] = before.Through == head.Through && (has(now.ended, head.Partition) || sh.directory.Log(head.Partition).Terminated())
		}
		return byTopic[topic]
	})
	if ended.Len()+now.ended.Len() > 0 {
		sh.update(func(now *state) { now.ended = ended })
	}
	heads := slices.Collect(theirs.All())
	err = topics.Each(ctx, heads, func(ctx context.Context, i int, head mark.Progress) (err error) {
		if head.Through.IsZero() {
			saved, _ := now.saved.Get(head.Partition)
			heads[i].Through, err = sh.headOfEmptied(ctx, head.Partition, saved)
		}
		return topics.Named(head.Partition, err)
	})
	if err != nil {
		return mark.Set{}, err
	}
	var behind []mark.Progress
	for _, head := range heads {
		if saved, _ := now.saved.Get(head.Partition); !saved.Covers(head) {
			behind = append(behind, mark.Progress{Partition: head.Partition, Through: saved.Through})
		}
	}
	sh.member.Behind(mark.NewSet(behind...), max(sh.opts.MaxLag, minStall))
	return mark.NewSet(slices.AppendSeq(heads, mark.Set(own).All())...), nil
}

// headOfEmptied is what the checkpoint must cover in a partition that holds no message. Messages may have come
// and gone there. The owner's checkpoint gets to the end of the log only once it has processed them, or told of the gap.
func (sh *shared) headOfEmptied(ctx context.Context, partition layout.Name, saved mark.Progress) (mark.ID, error) {
	start, lastWritten, err := sh.directory.Log(partition).Ends(ctx)
	if err != nil {
		return mark.ID{}, err
	}
	// An owner that has had no message has no position. It saves the start of the empty log as the head.
	if saved.Through.IsZero() && saved.Head.Entry() < 0 && saved.Head.Compare(start) >= 0 {
		return mark.ID{}, nil
	}
	head := mark.Earlier(start, lastWritten)
	if saved.Head.Entry() >= 0 && saved.Through.Compare(saved.Head) < 0 {
		head = mark.Later(head, saved.Head) // the owner has work in hand, though the partition may have been deleted since
	}
	return head, nil
}

// pollStore reads the other processes' progress on request, and for as long as that
// fails: at most once in pollInterval, however many callers wait.
func (sh *shared) pollStore(ctx context.Context) {
	for ; sh.reload.wait(ctx); retry.Sleep(ctx, pollInterval) {
		before, _ := sh.snapshot()
		record, err := sh.load(ctx)
		switch {
		case errors.Is(err, checkpoint.ErrNotFound), err == nil && record.Check(sh.opts.view()) != nil:
			record.Set, err = position.Set{}, nil // deleted or rebuilt: what is there is not our view's progress
		case ctx.Err() != nil:
			return
		case err != nil:
			if sh.reload.send(); before.errs.load == nil {
				sh.log.Warn("the progress of other processes is not known", "error", err)
			}
		}
		sh.update(func(now *state) {
			switch now.errs.load = err; {
			case err != nil:
			case now.saves == before.saves:
				now.saved = mark.Set(record.Set) // which is behind only after a rewind
			default:
				now.saved = advanced(now.saved, mark.Set(record.Set))
			}
		})
	}
}
