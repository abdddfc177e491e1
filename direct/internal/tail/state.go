package tail

import "fmt"

// A State says what the stream does next. Each is one piece of I/O, whose outcome goes to the method that is named here.
type State uint8

const (
	// Subscribing replaces the subscription, if there is one, with one after the last entry taken: Subscribed, NotMade.
	Subscribing State = iota + 1
	// Reading looks at the queue: MayTake, Drained.
	Reading
	// Granting gives the broker the permits that there is room for: Demand, then Granted.
	Granting
	// Waiting waits for an entry, a head, room, or the timer: PlanWait, then Woken or Silent.
	Waiting
	// Unwritten is Waiting with no subscription, because the broker has yet to make the partition.
	Unwritten

	// CheckingCursor asks whether the cursor was moved over the hole before the next entry: Answered.
	CheckingCursor
	// LookingIntoHole reads that hole with a second cursor: Looked.
	LookingIntoHole

	// Proving asks whether anything more will come up to a head: Answered.
	Proving
	// Confirming has a second cursor read what the first has passed and not sent: Peeked.
	Confirming
	// FindingLogEnd asks a second cursor where the original log ends: FoundLogEnd.
	FindingLogEnd
	// PassingRemoved asks whether compaction has removed all from the last entry taken to there: Answered.
	PassingRemoved
	// Terminating asks for the last message of a topic that the broker says is terminated: Answered.
	Terminating

	// MakingRoom waits for room for an entry that was refused: GotRoom.
	MakingRoom
	// Refetching is Subscribing, for that entry.
	Refetching
	// CheckingRefused asks for the head, which ends the wait for that entry if it has gone: Answered.
	CheckingRefused
	// CheckingBacklog asks whether an entry is to come, when entries are larger than the stream's share: Answered.
	CheckingBacklog
	// AwaitingTurn waits for the room that all streams have in common, for that entry: GotRoom.
	AwaitingTurn

	// Ended is final: Err.
	Ended
)

var stateNames = [...]string{
	Subscribing:     "Subscribing",
	Reading:         "Reading",
	Granting:        "Granting",
	Waiting:         "Waiting",
	Unwritten:       "Unwritten",
	CheckingCursor:  "CheckingCursor",
	LookingIntoHole: "LookingIntoHole",
	Proving:         "Proving",
	Confirming:      "Confirming",
	FindingLogEnd:   "FindingLogEnd",
	PassingRemoved:  "PassingRemoved",
	Terminating:     "Terminating",
	MakingRoom:      "MakingRoom",
	Refetching:      "Refetching",
	CheckingRefused: "CheckingRefused",
	CheckingBacklog: "CheckingBacklog",
	AwaitingTurn:    "AwaitingTurn",
	Ended:           "Ended",
}

func (s State) String() string { return stateNames[s] }

// usesSecondCursor reports whether the state's request is made on a subscription of its own.
func (s State) usesSecondCursor() bool {
	return s == LookingIntoHole || s == Confirming || s == FindingLogEnd
}

// An event is what a Tail has concluded, and so why it changes its state.
type event uint8

const (
	done           event = iota // the state has done its work
	overtaken                   // its request failed, and the subscription has ended meanwhile
	notMade                     // the broker has yet to make the partition
	cursorUnusable              // only a new cursor is sure to send all that follows the last entry taken
	holeAhead                   // entry numbers jump before the next entry
	cursorPassed                // the cursor is past entries that it has not sent
	queueEmpty                  // there is nothing to hand out or to tell
	noRoom                      // an entry came for which there was no room
	terminated                  // the broker says that the topic is
	mustWait                    // permits are out, or the reader holds all the room
	backlogUnknown              // entries are large, and none is known to be coming
	backlogKnown                // entries are large, and one is coming
	silence                     // the timer has fired, and there is no subscription
	headUnreached               // the timer has fired, and the stream is short of a head
	logEndUnknown               // the timer has fired, and compaction may have removed the last entries
	logEndKnown                 // the same, after FindingLogEnd
	eventCount
)

// transitions has every change of state but one: any state may give way to Ended.
var transitions = [Ended + 1][eventCount]State{
	Subscribing: {done: Reading, notMade: Reading},
	Reading: {
		holeAhead:      CheckingCursor,
		noRoom:         MakingRoom,
		cursorUnusable: Subscribing,
		terminated:     Terminating,
		notMade:        Unwritten,
		queueEmpty:     Granting,
	},
	Granting:  {mustWait: Waiting, backlogUnknown: CheckingBacklog, backlogKnown: AwaitingTurn, done: Reading},
	Waiting:   {done: Reading, headUnreached: Proving, logEndUnknown: FindingLogEnd, logEndKnown: PassingRemoved},
	Unwritten: {done: Reading, silence: Subscribing},

	CheckingCursor:  {done: Reading, cursorPassed: LookingIntoHole, overtaken: LookingIntoHole},
	LookingIntoHole: {done: Reading, cursorUnusable: Subscribing},

	Proving:        {done: Reading, cursorPassed: Confirming, overtaken: Reading},
	Confirming:     {done: Reading, cursorUnusable: Subscribing, overtaken: Reading},
	FindingLogEnd:  {done: PassingRemoved, overtaken: Reading},
	PassingRemoved: {done: Reading, overtaken: Reading},
	Terminating:    {done: Reading, overtaken: Reading},

	MakingRoom:      {done: Refetching},
	Refetching:      {done: CheckingRefused, notMade: Reading},
	CheckingRefused: {done: Reading, overtaken: Reading},
	CheckingBacklog: {done: Reading, backlogKnown: AwaitingTurn, overtaken: Reading},
	AwaitingTurn:    {done: Reading},
}

func (t *Tail) allows(e event) bool { return transitions[t.state][e] != 0 }

// move and end are the only ways to change the state.
func (t *Tail) move(e event) {
	if !t.allows(e) {
		t.end(fmt.Errorf("pulsarseek has a bug: a stream that is %v cannot take event %d", t.state, e))
		return
	}
	t.state = transitions[t.state][e]
}

func (t *Tail) end(err error) {
	if t.state != Ended {
		t.state, t.err = Ended, err
	}
}
