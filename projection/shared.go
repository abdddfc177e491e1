package projection

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection/internal/assign"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// shared is a Shared view's way to the broker's word on who has which partition, and to the state of those that others have.
type shared struct {
	*Projection
	claim  claim
	member *assign.Member
	// directory gives heads without fetching messages, as a reader would.
	directory *topics.Directory
	// reload asks for the other processes' progress.
	reload signal
	// leaseBegins is when the last process that this one took a partition from must have stopped writing.
	// Only share.follow uses it, of which one runs at a time.
	leaseBegins time.Time
}

// join makes sure that the view has a record, which fixes Options.From once for
// every process, and then asks the broker for a share.
func (r *runner) join(ctx context.Context) error {
	partitions, err := r.list(ctx)
	if err != nil {
		return err
	}
	var start position.Set
	_, err = r.claim.load(ctx)
	if errors.Is(err, checkpoint.ErrNotFound) {
		start, err = r.holdAndResolve(ctx, partitions, r.readerOptions(r.opts.From, seek.Target{}))
	}
	if err != nil {
		return err
	}
	if _, err := r.claim.add(ctx, nil, start); err != nil {
		return err
	}
	directory, err := r.openDirectory()
	if err != nil {
		return err
	}
	sh := &shared{
		Projection: r.Projection, claim: r.claim, directory: directory, reload: make(signal, 1),
		member: assign.New(r.cursors(), topics.ShareName(r.opts.Name)),
	}
	err = retry.For(ctx, topics.OpenPatience(ctx), func() error { return sh.member.Enter(ctx, partitions) })
	if err != nil {
		sh.leave()
		return err
	}
	r.shared = sh
	r.update(func(now *state) {
		now.shared = sh
		r.claim.publish(now)
	})
	return nil
}

func (sh *shared) leave() {
	sh.update(func(now *state) { now.shared = nil })
	sh.member.Close()
	sh.directory.Close()
}

// relist gives the partitions to compete for. It leaves a topic that has been deleted to the session's reader.
func (sh *shared) relist(ctx context.Context) ([]layout.Name, error) {
	for _, topic := range sh.topics.Given() {
		sh.directory.Recheck(topic) // no stream would tell that it was created again
	}
	now, _ := sh.snapshot()
	return sh.directory.List(ctx, 0, now.saved)
}

// noteHead shows why the state of the whole view is not to be had, or that it is.
func (sh *shared) noteHead(err error) {
	sh.update(func(now *state) {
		if now.shared == sh {
			now.errs.head = while("asking the broker about the whole view", err)
		}
	})
}

// stallPatience is how long another process's partition may stand still before this one suspects that it has no owner.
func (o Options) stallPatience() time.Duration {
	const soundTakeover = 10 * time.Second
	return max(o.MaxLag, soundTakeover)
}

var errSilent = errors.New("no answer within 5s: the broker or its metadata store may be down")

// head asks for the head of the whole view, and enters partitions that are new.
// Where this process works on a partition, its own reader's word counts.
func (sh *shared) head(ctx context.Context, now state) (mark.Set, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	defer time.AfterFunc(5*time.Second, func() { sh.noteHead(errSilent) }).Stop()
	listed, err := sh.relist(ctx)
	if err != nil {
		return mark.Set{}, err
	}
	if err := sh.member.Enter(ctx, listed); err != nil {
		return mark.Set{}, err
	}
	own, err := now.session.head(ctx)
	if err != nil {
		return mark.Set{}, err
	}
	others := slices.DeleteFunc(listed, func(partition layout.Name) bool { return has(own, partition) })
	theirs, err := sh.headOfOthers(ctx, others, now)
	if err != nil {
		return mark.Set{}, err
	}
	sh.noteBehind(theirs, now.saved)
	return theirs.Merge(own), nil
}

// headOfOthers is the head of partitions that this process does not read.
func (sh *shared) headOfOthers(ctx context.Context, others []layout.Name, now state) (mark.Set, error) {
	last, err := sh.directory.Heads(ctx, others, 0)
	if err != nil {
		return mark.Set{}, err
	}
	sh.noteTerminated(last, now)
	heads := slices.Collect(last.All())
	err = topics.Each(ctx, heads, func(ctx context.Context, i int, head mark.Progress) (err error) {
		saved, _ := now.saved.Get(head.Partition)
		if head.Through.IsZero() {
			heads[i].Through, err = sh.headOfEmptied(ctx, head.Partition, saved)
		} else {
			err = sh.checkWithin(saved.Through, head.Through)
		}
		return topics.Named(head.Partition, err)
	})
	return mark.NewSet(heads...), err
}

// checkWithin refuses a checkpoint that is past the head, and so would seem to cover it. The partition's
// owner stops at that, but there may be none yet. Compaction can lower a head, which then shows nothing.
func (sh *shared) checkWithin(saved, head mark.ID) error {
	isPast := !saved.IsZero() && saved.Entry() >= 0 && saved.Compare(head) > 0
	if !isPast || sh.opts.Reader.ReadCompacted {
		return nil
	}
	return fmt.Errorf("%w: the checkpoint, %s, is past the last message, %s; check that it is from this cluster",
		reader.ErrBadTarget, saved, head)
}

// noteTerminated publishes which of the other processes' partitions will never have more.
// One partition stands for its topic, and only one that has come to rest can have been terminated.
func (sh *shared) noteTerminated(heads mark.Set, now state) {
	byTopic := map[layout.Name]bool{}
	terminated := heads.Filter(func(head mark.Progress) bool {
		topic := head.Partition.Topic()
		_, asked := byTopic[topic]
		if !asked {
			before, _ := now.head.Get(head.Partition)
			atRest := before.Through == head.Through
			byTopic[topic] = atRest && (has(now.ended, head.Partition) || sh.directory.Log(head.Partition).Terminated())
		}
		return byTopic[topic]
	})
	if terminated.Len()+now.ended.Len() > 0 {
		sh.update(func(now *state) { now.ended = terminated })
	}
}

// noteBehind tells the member where the other processes' partitions stand that have work left.
func (sh *shared) noteBehind(heads, saved mark.Set) {
	var behind []mark.Progress
	for head := range heads.All() {
		at, _ := saved.Get(head.Partition)
		if !at.Covers(head) {
			behind = append(behind, mark.Progress{Partition: head.Partition, Through: at.Through})
		}
	}
	sh.member.Behind(mark.NewSet(behind...), sh.opts.stallPatience())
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

// pollStore reads the other processes' progress on request, and for as long as that fails.
func (sh *shared) pollStore(ctx context.Context) {
	for sh.reload.wait(ctx) {
		_ = sh.claim.tracker.Watch(ctx, func(_ checkpoint.Record, err error) (done bool, _ error) {
			// A record that was deleted or rebuilt shows no progress of this view.
			if errors.Is(err, checkpoint.ErrNotFound) || errors.Is(err, checkpoint.ErrMismatch) {
				err = nil
			}
			if ctx.Err() == nil {
				sh.noteLoad(err)
			}
			return err == nil, nil
		}) // it fails only as ctx ends
	}
}

func (sh *shared) noteLoad(err error) {
	before, _ := sh.snapshot()
	if err != nil && before.errs.load == nil {
		sh.log.Warn("the progress of other processes is not known", "error", err)
	}
	sh.update(func(now *state) {
		now.errs.load = err
		sh.claim.publish(now)
	})
}
