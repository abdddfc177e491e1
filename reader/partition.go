package reader

import (
	"sync"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/watermark"
)

// A partition is one partition's part of a generation.
type partition struct {
	// These never change.
	name   string
	reader *Reader
	done   *watermark.Watermark[point, string] // nil without TrackDone
	room   chan struct{}                       // wakes a pump that waits for the queue to shrink

	// examining keeps a pump and a survey from both reporting one gap. It is taken before reader.mu.
	examining sync.Mutex

	// The rest is guarded by reader.mu.
	markers
	stream source.Stream // nil between streams
	ready  bool          // it is in generation.ready
	paused bool          // the pump waits on room
	slow   bool          // it has had a backlog since it was last found level with its head
	// stopped says that the pump is over for a reason other than the range's end.
	stopped stop
	err     error // why there is no stream, or no answer about the head

	lastAnswer mark.ID   // the broker's latest word on the head, which may be below lastInBroker
	askedAt    time.Time // when it was asked for
	storage    storage
	// surveyed is how far the partition was stored by the last finished survey,
	// so that the other partitions' heads are no older than that.
	surveyed mark.Cut

	doubt
	unknownGaps, lostGaps int
}

type stop int

const (
	running stop = iota
	terminated
	deleted // and matched by the pattern alone, so it may come back
	failed
)

// doubt is what must be kept in mind until the next entry comes.
type doubt struct {
	// unwatched says that time has passed with no stream open. That matters when
	// there is no position to look for, or no entry to look from.
	unwatched bool
	// wasEmpty says that the partition was empty before that time.
	wasEmpty bool
	// oldest is the first entry that was stored when a time before it became the start.
	oldest mark.ID
	// unproven says that the start could not be checked against an end, for want of one.
	unproven bool
	// openGap says that a gap with no end yet has been reported here.
	openGap bool
}

func (r *Reader) newPartition(start mark.Progress, b bounds) *partition {
	p := &partition{name: start.Partition, reader: r, room: make(chan struct{}, 1), surveyed: mark.Start, slow: true, markers: newMarkers(start, b)}
	if r.opts.TrackDone {
		p.done = watermark.New[point, string](comparePoints)
		p.done.Reset(p.lastDequeued)
	}
	return p
}

// processed is the watermark's point.
func (p *partition) processed() point {
	if p.done == nil {
		return p.lastDequeued
	}
	return p.done.State().Floor
}

// forgotten reports whether a deleted partition is done with, and so has no place in a Set.
func (p *partition) forgotten() bool {
	return p.stopped == deleted && !p.inHand() && !p.processed().cut.Before(p.lastDequeued.cut)
}

// over reports whether nothing more will join the queue.
func (p *partition) over() bool { return p.ended() || p.stopped != running }

// waiting reports whether something is known to be on its way.
func (p *partition) waiting() bool { return p.stopped == running && p.behind() }

// answered records the broker's word on the head, and has the stream get there.
func (p *partition) answered(head mark.ID, askedAt time.Time) {
	p.lastAnswer, p.askedAt = head, askedAt
	p.forgetWitnesses(p.processed().cut)
	missed := p.behind()
	p.sawHead(head)
	p.slow = missed || p.slow && (p.paused || p.behind())
	if p.stream != nil && p.behind() {
		p.stream.Await(p.lastInBroker)
	}
}
