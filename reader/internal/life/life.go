// Package life holds the states that a partition goes through in a reader, what each
// of them means, and the events that lead from one to the next. It is pure.
//
// The reader cannot see states. It reports events with [Life.On], and asks the other methods.
// docs/design.md draws the states, and says how to add one.
package life

import "github.com/pulsarseek/pulsarseek/internal/layout"

type state int

const (
	// starting lasts until the start is resolved, and a gap there has been told.
	starting state = iota
	// reading lasts across reconnects, and past the end of the range.
	reading
	// terminated has received all of a topic that takes no more messages.
	terminated
	// leaving no longer exists, and the gap that this makes has yet to be told.
	leaving
	// deleted no longer exists, and that has been told. The layout ends it once all that it had is processed.
	deleted
	// failed has met an error that only a seek clears.
	failed
)

// An Event is something that has happened to a partition.
type Event int

const (
	// Started says that the start is resolved, and that any gap there has been told.
	Started Event = iota
	// Terminated says that the last message of a terminated topic has been received.
	Terminated
	// NotFound says that the partition's broker does not have it.
	NotFound
	// DeletionTold says that the gap of a partition that was not found has been told.
	DeletionTold
	// Unlisted says that a terminated topic, which has no stream to notice that, has left the listing.
	Unlisted
	// CameBack says that there is a new topic of the same name.
	CameBack
	// Failed says that the partition has met an error that no retry mends.
	Failed
)

// A row says what a state means, and what follows it.
type row struct {
	name string
	// standing is the state's when nothing is in hand. Where it is Level, the queue has a say too.
	standing Standing
	// stage is the state as the layout sees it.
	stage layout.Stage
	// pumped says that a pump is at work. The reader stops and starts one as this changes.
	pumped bool
	// watchesLog says that a head which shows an emptied log is judged for a gap, and moves the position.
	watchesLog bool
	// mayTell says that a gap at the start, or a deletion, may have yet to be told. Open and Seek wait for that.
	mayTell bool
	// next has the events that lead out of the state. Any other changes nothing.
	next map[Event]state
}

var states = [...]row{
	starting: {
		name: "starting", standing: Coming, stage: layout.Open, pumped: true, mayTell: true,
		next: map[Event]state{Started: reading, NotFound: leaving, Failed: failed},
	},
	reading: {
		name: "reading", standing: Level, stage: layout.Open, pumped: true, watchesLog: true,
		next: map[Event]state{Terminated: terminated, NotFound: leaving, Failed: failed},
	},
	terminated: {
		name: "terminated", standing: Final, stage: layout.Finished,
		next: map[Event]state{Unlisted: deleted, CameBack: reading, Failed: failed},
	},
	leaving: {
		name: "leaving", standing: Coming, stage: layout.Missing, pumped: true, mayTell: true,
		next: map[Event]state{DeletionTold: deleted, Failed: failed},
	},
	deleted: {
		name: "deleted", standing: Finished, stage: layout.Deleted,
		next: map[Event]state{CameBack: reading},
	},
	failed: {
		name: "failed", standing: Finished, stage: layout.Open,
	},
}

// A Life is one partition's state. The zero Life is starting.
type Life struct{ state state }

func (l Life) row() *row { return &states[l.state] }

func (l Life) String() string { return l.row().name }

// On follows an event, and reports whether it has led to another state. A partition has
// several goroutines, so an event may come late, when the state has no use for it any more.
func (l *Life) On(event Event) (moved bool) {
	next, moved := l.row().next[event]
	if moved {
		l.state = next
	}
	return moved
}

// Accepts reports whether an event would lead to another state.
func (l Life) Accepts(event Event) bool {
	_, ok := l.row().next[event]
	return ok
}

// Stage is the state as the layout sees it.
func (l Life) Stage() layout.Stage { return l.row().stage }

// Pumped reports whether the partition is to have a pump, which opens its streams and tells of its gaps.
func (l Life) Pumped() bool { return l.row().pumped }

// WatchesLog reports whether a head that shows an emptied log is to be judged, and followed.
func (l Life) WatchesLog() bool { return l.row().watchesLog }

// MayTell reports whether a gap at the start, or a deletion, may have yet to be told.
func (l Life) MayTell() bool { return l.row().mayTell }

// Complete reports whether all that the topic will ever have has been received.
func (l Life) Complete() bool { return l.Stage() == layout.Finished }

// Missing reports whether the partition is known not to exist. A head of that name would be a new topic's.
func (l Life) Missing() bool { return l.Leaving() || l.Deleted() }

// Leaving reports whether the partition is Missing, and that has yet to be told.
func (l Life) Leaving() bool { return l.Stage() == layout.Missing }

// Deleted reports whether the partition is Missing, and that has been told.
func (l Life) Deleted() bool { return l.Stage() == layout.Deleted }

// Over reports whether nothing more will join the queue. rangeEnded says that all before Until has been received.
func (l Life) Over(rangeEnded bool) bool {
	return !standings[l.Standing(rangeEnded, false)].open
}

// Asked reports whether HasNext and Head want a fresh head of the partition.
func (l Life) Asked(rangeEnded bool) bool {
	return standings[l.Standing(rangeEnded, false)].asked
}

// Standing is what the partition has to offer when nothing is in hand.
// behind says that more is known to be on its way.
func (l Life) Standing(rangeEnded, behind bool) Standing {
	standing := l.row().standing
	switch {
	case standing != Level:
		return standing
	case rangeEnded:
		return Finished
	case behind:
		return Coming
	}
	return Level
}
