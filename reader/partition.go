package reader

import (
	"cmp"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/reader/internal/cursor"
	"github.com/pulsarseek/pulsarseek/reader/internal/life"
	"github.com/pulsarseek/pulsarseek/reader/internal/loss"
	"github.com/pulsarseek/pulsarseek/reader/internal/until"
)

// A partition is one partition's part of a generation.
type partition struct {
	gen *generation
	// name changes if a plain topic comes back with partitions, or the other way round.
	name layout.Name
	done *tracker // nil without TrackDone

	life life.Life
	// placed says that the cursor stands at a saved position or a resolved start, and not at a guess.
	placed bool
	// endsFirst is that of layout.Known. View.Admit took the partition as gone, or View.OnEnd
	// has heard of its end. The view has then given no leave to read a new one.
	endsFirst bool
	cursor    *cursor.Cursor
	watch     loss.Watch
	feed      feed
	turn      turn

	heads   query
	answer  answer
	storage source.Storage
}

// A feed is the state of a partition's pump.
type feed struct {
	pump   *pump         // nil if none is at work
	stream source.Stream // nil between streams
	inCopy bool          // of the stream
	// taking says that the pump has entries which are not in the queue yet, as it may be judging a gap before them.
	taking bool
	// awaitsFingerprint says that the start is to get its fingerprint from the stream's first entry.
	awaitsFingerprint bool
	// expectsEntry says that the start has just found a message as the head, so that the stream will bring one.
	expectsEntry bool
	err          error         // why there is no stream
	room         chan struct{} // set while the pump waits for the queue to shrink
	// listedAs is the partition's name in the last listing, if that has it and came during the pump's attempt.
	listedAs layout.Name
}

// An answer is the broker's latest word on the head, which may be below an earlier one.
type answer struct {
	head    mark.ID
	askedAt time.Time
	// emptyLog is set if the log holds no message, on a path that can tell.
	emptyLog loss.Ends
}

// moveTo puts the partition at from, which the plan resolved to when the head was as given.
func (p *partition) moveTo(plan *plan, from mark.Progress, bound until.Bound, head mark.ID) {
	opts := p.gen.reader.opts
	p.cursor = cursor.New(from, bound, opts.rule(p.gen.budget.Partitions()))
	p.watch = loss.NewWatch(plan.from, from, head, plan.appeared, opts.mode)
	if p.done != nil {
		p.done.entries.Reset(p.cursor.Dequeued())
	}
}

// on is the only way in which the partition's state changes. It stops or starts the pump, as the new state has it.
func (p *partition) on(event life.Event) {
	wasPumped := p.life.Pumped()
	p.life.On(event)
	switch {
	case !p.life.Pumped() && p.feed.pump != nil:
		p.feed.pump.interrupt()
	case p.life.Pumped() && !wasPumped && p.feed.pump == nil:
		next := p.newPump(nil)
		next.isResuming = true
		go next.run()
	}
	p.gen.changed(p)
}

// over reports whether nothing more will join the queue.
func (p *partition) over() bool { return p.life.Over(p.cursor.Ended()) }

func (p *partition) standing() life.Standing {
	if p.cursor.InHand() {
		return life.InHand
	}
	return p.life.Standing(p.cursor.Ended(), p.feed.taking || p.cursor.Behind())
}

// processed is the watermark's point.
func (p *partition) processed() cursor.Point {
	if p.done == nil {
		return p.cursor.Dequeued()
	}
	return p.done.progress().floor
}

// isProcessed reports whether all that has been received is processed, and each gap skipped.
func (p *partition) isProcessed() bool {
	return !p.cursor.InHand() && cursor.Compare(p.processed(), p.cursor.Dequeued()) >= 0
}

// err is why there is no stream, or no answer about the head.
func (p *partition) err() error { return cmp.Or(p.feed.err, p.heads.err) }

// answered records the broker's word on the head, and has the stream get there.
func (p *partition) answered(a answer) {
	if !a.askedAt.Before(p.answer.askedAt) {
		p.answer = a
	}
	p.cursor.SawHead(a.head, a.askedAt)
	p.watch.SawHead(a.head, p.processed().Cut())
	// An empty log shows the reader level only if it has lost nothing after the reader's place.
	hasHead := !a.head.IsZero() || p.watch.IsKeptBy(p.cursor.Received(), a.emptyLog.Start)
	taken := !p.cursor.Behind() && !p.cursor.InHand() // what is in hand may leave the stream no room to ask for more
	hasRightStream := p.feed.stream != nil && p.feed.inCopy == p.inCopy()
	if hasHead && taken && hasRightStream {
		p.watch.Level(a.askedAt)
	}
	p.awaitHead()
}

func (p *partition) awaitHead() {
	switch {
	case p.feed.stream == nil:
	case p.gen.reader.opts.mode.View && p.feed.inCopy:
		p.feed.stream.Await(p.cursor.Received().Snapshot)
	case p.cursor.Behind():
		p.feed.stream.Await(p.cursor.InBroker())
	}
}

// fail ends the partition with an error, behind what is in hand.
func (p *partition) fail(err error) {
	if !p.life.Accepts(life.Failed) {
		return
	}
	p.feed.err = topics.Named(p.name, err)
	p.cursor.Fail(p.feed.err)
	p.on(life.Failed)
}
