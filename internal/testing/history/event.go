// Package history records what a reader or a projection did in one run, beside
// what was done to the broker, and checks the record against the promises.
//
// It imports nothing but the standard library, so a fault in the product's
// positions or sets cannot hide in the checker too. Time is a counter: one event
// precedes another only if it ended before the other began.
package history

import (
	"cmp"
	"math"
	"slices"
	"sync"
)

// A Place is where a message is in its partition.
type Place struct {
	Ledger, Entry int64
	Slot          int32
}

// Whole is the slot that comes after all others of an entry.
const Whole = math.MaxInt32

// None comes before every message.
var None = Place{-1, -1, 0}

func (p Place) compare(q Place) int {
	return cmp.Or(cmp.Compare(p.Ledger, q.Ledger), cmp.Compare(p.Entry, q.Entry), cmp.Compare(p.Slot, q.Slot))
}

func (p Place) before(q Place) bool { return p.compare(q) < 0 }

// A Set holds, by partition index, the place that something has got through.
type Set map[int]Place

func (s Set) get(partition int) Place {
	if place, ok := s[partition]; ok {
		return place
	}
	return None
}

// A Message is one that was sent or received. Only a Send fills in every field.
type Message struct {
	// At is the place of its last chunk, and First that of its first.
	At, First Place
	// Body is the payload, which no two messages share unless it is empty.
	Body string
	Key  string
	// Published is in milliseconds, and never goes back within a run.
	Published int64
}

// A Target is where a reader was told to start or stop.
type Target struct {
	Kind TargetKind
	// Place is for At and After, which need a topic with one partition.
	Place Place
	// N is the count of Last, or the milliseconds of Time.
	N int64
	// From is the Begin of the Position or Watermark whose set is resumed. That
	// event must not overlap a Seek.
	From Tick
}

// A TargetKind is a kind of Target. The zero value is "not given".
type TargetKind string

// The kinds of target.
const (
	Earliest TargetKind = "earliest"
	Latest   TargetKind = "latest"
	At       TargetKind = "at"
	After    TargetKind = "after"
	Time     TargetKind = "time"
	Last     TargetKind = "last"
	Resume   TargetKind = "resume"
)

// A Kind is a kind of Event.
type Kind string

// What is done to the broker.
const (
	// Send stored Messages, in log order, and entries that are no messages:
	// Markers and Abandoned chunks.
	Send Kind = "send"
	// Trim removed the ledgers through that of After.
	Trim Kind = "trim"
	// Grow added the Partition.
	Grow Kind = "grow"
	// Fault is anything else. The checker does not need to know what.
	Fault Kind = "fault"
)

// What a reader does. One goroutine makes these calls, except that one Seek at
// a time may run beside it.
const (
	Open      Kind = "open"
	Seek      Kind = "seek"
	HasNext   Kind = "has-next"
	Next      Kind = "next"
	Done      Kind = "done" // of the message of the Next that began at Ref
	Position  Kind = "position"
	Watermark Kind = "watermark"
	Head      Kind = "head"
	WaitFor   Kind = "wait-for"
)

// Gap is a report, by a reader or a projection, of missing data between After and Before.
const Gap Kind = "gap"

// What a projection does. It starts at the earliest, and keeps the order of each key.
const (
	Run      Kind = "run"
	Claim    Kind = "claim"     // reading begins at the checkpoint; OK if all before stopped cleanly
	Handle   Kind = "handle"    // a call of the handler that succeeded
	Durable  Kind = "durable"   // the effect of Messages would now survive a crash
	Save     Kind = "save"      // Failed if the store did not take it
	CaughtUp Kind = "caught-up" // to the head in Set
	WaitHead Kind = "wait-head" // for all that the topic held when it began
	Compare  Kind = "compare"   // of a key-value view with what was sent; recorded only if they differ
	WaitUp   Kind = "wait-caught-up"
)

// An Outcome is how a call ended. The zero value is success, or true.
type Outcome string

// The outcomes.
const (
	OK         Outcome = ""
	False      Outcome = "false"
	EOF        Outcome = "EOF"
	Lost       Outcome = "lost"   // a gap that is certain, or the error for one
	Failed     Outcome = "failed" // in a way that the faults explain, such as by its deadline
	Unexpected Outcome = "unexpected"
)

// A Tick is a moment of a run.
type Tick int

// An Event is one call, report or fault. Its Kind says which fields are set.
type Event struct {
	Kind       Kind
	Begin, End Tick
	Outcome    Outcome
	// Patient says that the call had all the time it could need, so must not fail.
	Patient bool
	Note    string

	Partition          int
	Messages           []Message
	Markers, Abandoned []Place
	After, Before      Place
	Target, Until      Target
	// Tracked says that an Open's watermark waits for Done.
	Tracked bool
	Set     Set
	Ref     Tick
}

// Limits say which of the stated exceptions apply to a run.
type Limits struct {
	// Indexed says that the broker's entry index is on.
	Indexed bool
	// HidesChunks says that the reader is on a stock client.
	HidesChunks bool
}

// A History is the record of one run. Its methods may be called concurrently.
type History struct {
	Limits

	mu     sync.Mutex
	now    Tick
	events []Event
}

// Begin returns a new moment, for the Begin of an event.
func (h *History) Begin() Tick {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.now++
	return h.now
}

// Add records an event that has just ended. With no Begin, it took no time.
func (h *History) Add(e Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.now++
	e.Begin, e.End = cmp.Or(e.Begin, h.now), h.now
	h.events = append(h.events, e)
}

// Events returns the events in the order in which they began.
func (h *History) Events() []Event {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.SortedFunc(slices.Values(h.events), func(a, b Event) int { return cmp.Compare(a.Begin, b.Begin) })
}
