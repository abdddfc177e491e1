package entries

import "github.com/pulsarseek/pulsarseek/internal/mark"

// A Tally remembers how many messages the entries of a Set hold. Entries never change,
// so as the Set loses some and gains a tail, only the tail has to be read.
// The zero Tally knows nothing.
type Tally struct {
	// set is the one being counted, and all of it before next has been read.
	set  Set
	next ID
	// replay is where a chunked message that is unfinished at next may have begun.
	replay mark.ID
	runs   []run
}

// A run is entries of one size, with only entries between them that are not in the Set.
// An entry with no message, such as a marker or an early chunk, is in none.
type run struct {
	span
	// began is the first chunk if the run is one chunked message, and otherwise Start.
	began ID
	size  int32
}

// runBytes is what a run weighs.
const runBytes = 48

// Unreadable is the size of an entry that holds one message or more.
const Unreadable = -1

// Follow makes set the one to count. If that has entries again which it had lost, as after a reset, all is forgotten.
func (t *Tally) Follow(set Set) {
	if first, _ := set.Next(Start); !first.Before(t.next) || len(set.Within(Start, t.next.Plus(-1)).Minus(t.set)) > 0 {
		*t = Tally{}
	}
	t.set = set
	kept := t.runs[:0]
	for _, r := range t.runs {
		if next, found := set.Next(r.start()); found && !r.end().Before(next) {
			kept = append(kept, r)
		}
	}
	t.runs = kept
}

// Unread says where reading has to go on, if it does.
func (t *Tally) Unread() (from ID, replay mark.ID, found bool) {
	from, found = t.set.Next(t.next)
	return from, t.replay, found
}

// Add takes the next entry that has messages, by the ID of one of them.
func (t *Tally) Add(id mark.ID, size int32) {
	at := Of(id)
	if at.Before(t.next) {
		return
	}
	t.next = at.Plus(1)
	r := run{span{at.Ledger, at.Entry, at.Entry}, Of(id.FirstChunk()), size}
	if n := len(t.runs); n > 0 {
		last := &t.runs[n-1]
		if follower, _ := t.set.Next(last.end().Plus(1)); follower == at && last.ledger == at.Ledger && last.size == size && last.began == r.began {
			last.last = at.Entry
			return
		}
	}
	t.runs = append(t.runs, r)
}

// Pause records that reading has stopped, at the end of the Set if done.
func (t *Tally) Pause(replay mark.ID, done bool) {
	if t.replay = replay; done {
		t.next = t.set.Last().Plus(1)
	}
}

// Bytes is about what t weighs, besides the Set.
func (t *Tally) Bytes() int64 { return int64(len(t.runs)) * runBytes }

// A Sum is what is known of the messages in a Set.
type Sum struct {
	Messages int64
	// Complete says that there are no more.
	Complete bool
	// First is the first entry that has one, and FirstBatch the first that has several. Each is End if none is known.
	First, FirstBatch ID
}

// Sum leaves out a chunked message whose first chunk is not in the Set, as no consumer would get it.
func (t *Tally) Sum() Sum {
	_, _, unread := t.Unread()
	sum := Sum{Complete: !unread, First: End, FirstBatch: End}
	for _, r := range t.runs {
		if r.began != Start && !t.set.Has(r.began) {
			continue
		}
		sum.Messages += int64(max(r.size, 1)) * t.set.Count(r.start(), r.end())
		sum.Complete = sum.Complete && r.size != Unreadable
		if sum.First == End {
			sum.First, _ = t.set.Next(r.start())
		}
		if sum.FirstBatch == End && r.size > 1 {
			sum.FirstBatch, _ = t.set.Next(r.start())
		}
	}
	return sum
}
