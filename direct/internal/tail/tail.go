// Package tail makes the decisions of a direct stream: how many permits to grant, what to
// acknowledge, whether a hole may be passed, and when it is proved that nothing more will come.
//
// It is pure. Package feed does the one piece of I/O that the [State] names, tells the Tail
// what came of it, and sends the [Orders] that it gets back.
package tail

import (
	"fmt"
	"io"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// Config is what does not change in a stream's life.
type Config struct {
	// Probe marks a short read. It fetches little ahead, and checks no holes.
	Probe     bool
	Compacted bool
	// OneEach says that a stream which holds nothing may always take one entry.
	OneEach bool
	// QueueSize, if set, is the most messages to prefetch.
	QueueSize int64
	// Repeat, if set, is the first entry, which the reader has had already.
	Repeat *Place
}

// A Tail is what one stream knows. It outlasts the stream's subscriptions.
type Tail struct {
	config Config
	state  State
	err    error // why it has Ended

	progress progress
	holes    holes
	proof    proof
	flow     flow
	timer    timer
}

// progress is how far a stream has got.
type progress struct {
	last     Place // the last entry taken, or else the one before the first wanted
	previous Place // what last was before that
	begun    bool  // whether any entry has been taken
	acked    Place // on the present subscription
	refused  Place // the first entry that found no room and is to come again, or Start
	received Place // the furthest entry that an earlier subscription was sent
	// sparse says that the partition has entries which no stream is sent.
	sparse bool
	// interrupted says that the subscription has given way to another since Interrupted was called.
	interrupted bool
}

// New returns a Tail that is Subscribing. from is the first entry wanted, and ahead how many are sure to be.
func New(config Config, from Place, ahead int) Tail {
	return Tail{
		config:   config,
		state:    Subscribing,
		progress: progress{last: from.Previous(), previous: Start, acked: Start, refused: Start, received: Start},
		holes:    holes{cleared: Start, doubted: Start},
		proof:    proof{goal: Start, head: Start, proved: Start, reported: Start},
		flow:     flow{ahead: int64(ahead)},
		timer:    timer{patience: FirstPatience},
	}
}

// A Status is the stream's subscription at one moment. It is zero if there is none.
type Status struct {
	Attached bool
	// Permits are granted and not yet used. They are negative after a large batch.
	Permits int64
	// Queued counts the messages in the queue. If there are any, Front and Back are its first and last entry.
	Queued      int64
	Front, Back Place
	// Refused is the weight of the entry at RefusedAt, for which there was no room.
	// The subscription has closed itself then, and the queue ends before that entry.
	Refused   int64
	RefusedAt Place
	// Miscounted says that an entry was too damaged to show how many permits it used.
	// The broker may be waiting for any number, so only a new cursor is sure to go on.
	Miscounted bool
	// GaveWay says that it has closed itself for the sake of another.
	GaveWay bool
	// Terminated says that the broker has told of the topic's end.
	Terminated bool
	// Closed says that this side has closed it, for whatever reason.
	Closed bool
	// Err is why the broker or the connection has dropped it.
	Err error
	// Unloaded says that the broker dropped it and kept the connection.
	Unloaded bool
	// Over says that it is Closed or dropped, or that its connection has failed.
	Over bool
}

// An Answer is what the broker says of the end of the log, and of a cursor.
type Answer struct {
	Last Place // the entry of the last message, or Start if there is none
	Slot int32 // of that message
	// Passed is the mark-delete position: the cursor will read nothing up to it.
	// It is Start if the broker is too old to say.
	Passed Place
}

// LastID names the last message, on the partition with that index.
func (a Answer) LastID(partition int32) mark.ID {
	if a.Last == Start {
		return mark.ID{}
	}
	return a.Last.ID(partition).WithSlot(a.Slot, a.Slot+1)
}

// Orders are what the stream is to do at once, in this order. The zero value is nothing.
type Orders struct {
	// Ack says to acknowledge all up to and including Through.
	Ack     bool
	Through Place
	// Permits, if set, is what to raise the outstanding permits to.
	Permits int64
	// DropDemand says to withdraw what Demand asked for.
	DropDemand bool
}

func (t *Tail) State() State { return t.state }

// Err is why the stream has Ended. It is io.EOF after the last entry of a terminated topic.
func (t *Tail) Err() error { return t.err }

// IsProbe returns Config.Probe.
func (t *Tail) IsProbe() bool { return t.config.Probe }

// Last is the last entry taken, or else the one before the first wanted.
func (t *Tail) Last() Place { return t.progress.last }

// Unsubscribed notes the furthest entry that was sent to a subscription which the stream has left.
func (t *Tail) Unsubscribed(received Place) {
	t.progress.received = Later(t.progress.received, received)
}

// Subscribed says that the broker has accepted a new cursor after Last.
func (t *Tail) Subscribed() {
	t.progress.acked = t.progress.last
	t.suspectRemoved()
	t.move(done)
}

// NotMade says that the topic exists and this partition of it does not. err is for a stream that has read from it.
func (t *Tail) NotMade(err error) {
	if t.progress.begun {
		t.end(err)
		return
	}
	t.proof.proved = Later(t.proof.proved, t.proof.goal)
	t.move(notMade)
}

// Replace says that the stream lets go of its queue while Reading, and so needs a new subscription.
func (t *Tail) Replace() { t.replaceCursor(cursorUnusable) }

// replaceCursor moves towards a new subscription, and forgets what held only for the old one.
func (t *Tail) replaceCursor(why event) {
	t.holes.cleared = Start
	t.proof.goal = Start
	t.move(why)
}

// Failed says that the state's I/O has failed, which as a rule ends the stream.
//
// But a request is not to blame if the subscription has ended meanwhile. An unload fails the requests
// of all the topic's cursors, and a subscription that closes itself fails its own. The stream then
// hands out its queue first, and Drained tells of the unload or subscribes again. That is not
// possible where the queue waits behind a hole, so transitions says in which states it holds.
func (t *Tail) Failed(err error, sub Status) {
	closedItself := sub.Closed && !t.state.usesSecondCursor()
	subscriptionEnded := sub.Unloaded || closedItself
	if subscriptionEnded && t.allows(overtaken) {
		t.move(overtaken)
		return
	}
	t.end(err)
}

// Answered takes the broker's answer to the question that the state asks of the stream's own cursor.
func (t *Tail) Answered(answer Answer, sub Status) Orders {
	switch t.state {
	case CheckingCursor:
		t.checkCursor(answer)
	case Proving:
		t.prove(answer, sub)
	case PassingRemoved:
		return t.passRemoved(answer)
	case Terminating:
		t.learnHead(answer)
		t.proof.final = !sub.Over
		t.move(done)
	case CheckingRefused:
		t.learnHead(answer)
		t.move(done)
		return Orders{Permits: 1}
	case CheckingBacklog:
		t.learnHead(answer)
		return t.askForLarge(sub)
	default:
		t.end(fmt.Errorf("pulsarseek has a bug: a stream that is %v has asked nothing", t.state))
	}
	return Orders{}
}

// MayTake is for a queue with entries. It reports whether the first may be taken now.
func (t *Tail) MayTake(sub Status, now time.Time) bool {
	t.timer.reset()
	if t.FollowsUncheckedHole(sub.Front) {
		t.holes.check = holeCheck{entry: sub.Front, back: sub.Back}
		t.move(holeAhead)
		return false
	}
	t.holes.lastTaken = now
	return true
}

// IsRepeat reports whether an entry has been taken already. It comes again if the broker rewinds the cursor.
func (t *Tail) IsRepeat(at Place) bool {
	return t.progress.begun && !t.progress.last.Before(at)
}

// An Entry is what a Tail needs to know of one.
type Entry struct {
	At     Place
	Weight int64
	Slots  int32
	// Sparse says that it is a marker, or was written in a transaction.
	Sparse bool
}

// Taken is what is known of an entry from those before it. The fields are those of source.Entry.
type Taken struct{ Sparse, Missed, HoleChecked bool }

// Take notes that the stream hands out its next entry.
func (t *Tail) Take(e Entry) Taken {
	p := &t.progress
	missed := p.refused != Start && p.refused.Before(e.At)
	p.refused = Start
	p.previous = p.last
	p.last = e.At
	p.begun = true
	p.sparse = p.sparse || e.Sparse
	t.flow.pace.Observe(e.Weight, e.Slots)
	t.flow.ahead--
	return Taken{
		Sparse:      p.sparse,
		Missed:      missed,
		HoleChecked: !t.config.Probe && t.holes.doubted.Before(e.At),
	}
}

// Interrupted reports whether the stream has given way to another subscription since the last call.
func (t *Tail) Interrupted() bool {
	was := t.progress.interrupted
	t.progress.interrupted = false
	return was
}

// A Report is what the reader is to hear of the head that it awaits. The fields are those of source.Run.
type Report struct{ Passed, Missed bool }

// Drained is for an empty queue. awaited is the furthest head that the reader waits for, and
// joining says that the stream holds the beginning of a chunked message.
func (t *Tail) Drained(sub Status, awaited Place, joining bool) Report {
	switch {
	case t.hasPassed(awaited):
		return t.report(awaited)
	case t.proof.final && t.hasReached(t.proof.head):
		t.end(io.EOF)
	case sub.Err != nil:
		t.end(t.explainDrop(sub, joining))
	case sub.Refused > 0:
		t.noteRefused(sub)
		t.move(noRoom)
	case sub.GaveWay:
		t.progress.interrupted = true
		t.replaceCursor(cursorUnusable)
	case sub.Miscounted:
		t.replaceCursor(cursorUnusable)
	case sub.Terminated && !t.proof.final:
		// The broker judges this by acknowledgements, and is early if the cursor was moved.
		t.move(terminated)
	case !sub.Attached:
		t.proof.goal = Later(awaited, t.proof.head)
		t.move(notMade)
	default:
		t.proof.goal = Later(awaited, t.proof.head)
		t.move(queueEmpty)
	}
	return Report{}
}

// explainDrop returns the error of a stream whose subscription was dropped and whose queue is empty.
// It is source.ErrUnloaded only if the stream has handed out all that the broker ever sent.
func (t *Tail) explainDrop(sub Status, joining bool) error {
	discarded := joining || t.progress.last.Before(t.progress.received)
	if discarded || !sub.Unloaded {
		return sub.Err
	}
	return fmt.Errorf("%w, as it does when a topic is unloaded, moved or deleted", source.ErrUnloaded)
}

// acknowledge keeps the cursor's backlog true, and lets the broker say when a terminated topic has been read.
func (t *Tail) acknowledge(through Place) Orders {
	if !t.progress.acked.Before(through) {
		return Orders{}
	}
	t.progress.acked = through
	return Orders{Ack: true, Through: through}
}
