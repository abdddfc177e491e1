package life

// A Standing is what a partition has to offer to Next.
type Standing int

const (
	// Absent is not in the reader.
	Absent Standing = iota
	// InHand has a message, or an error.
	InHand
	// Coming is known to have more on its way. HasNext waits for it.
	Coming
	// Level has received the last head that was seen. HasNext is false if a fresh head shows no more.
	Level
	// Finished has ended its range, has failed, or was deleted. Nothing waits for it.
	Finished
	// Final is at the end of a terminated topic. Next returns io.EOF once all partitions are.
	Final
)

// A meaning is what a Standing asks of the whole reader.
type meaning struct {
	// expected says that HasNext is true, or waits for a message.
	expected bool
	// open says that more may come, so that the read has not ended.
	open bool
	// asked says that HasNext and Head want a fresh head of the partition.
	asked bool
}

var standings = [...]meaning{
	Absent:   {},
	InHand:   {expected: true, open: true, asked: true},
	Coming:   {expected: true, open: true, asked: true},
	Level:    {open: true, asked: true},
	Finished: {},
	Final:    {},
}

// A Tally counts a reader's partitions by standing.
type Tally struct {
	count          [len(standings)]int
	expected, open int
}

// Move counts a partition anew. One that is added comes from Absent, and one that is dropped goes there.
func (t *Tally) Move(from, to Standing) {
	t.add(from, -1)
	t.add(to, 1)
}

func (t *Tally) add(s Standing, n int) {
	t.count[s] += n
	if standings[s].expected {
		t.expected += n
	}
	if standings[s].open {
		t.open += n
	}
}

// Any reports whether some partition has the standing.
func (t *Tally) Any(s Standing) bool { return t.count[s] > 0 }

// Expecting reports whether something is in hand, or known to be on its way.
func (t *Tally) Expecting() bool { return t.expected > 0 }

// Open reports whether more may come from some partition.
func (t *Tally) Open() bool { return t.open > 0 }

// AllFinal reports whether there are partitions, and all are at the end of a terminated topic.
func (t *Tally) AllFinal() bool { return t.Any(Final) && !t.Any(Finished) && !t.Open() }
