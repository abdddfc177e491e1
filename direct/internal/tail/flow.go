package tail

import "time"

// maxAhead is how many entries are asked for before any has been weighed.
const maxAhead = 32

// flow is what a stream goes by when it grants permits.
type flow struct {
	pace   Pace
	window window
	busy   bool  // it has used up its permits, and has not been idle since
	ahead  int64 // how many more entries are sure to be wanted
}

// Room is a stream's memory at one moment, in bytes.
type Room struct {
	// Held is the weight of its entries, whether in the queue or with the reader.
	Held int64
	// Empty says that it holds nothing but unfinished chunks.
	Empty bool
	// Share is how much it may hold.
	Share int64
}

// FirstPermits is what to grant when the stream opens.
func (t *Tail) FirstPermits() int64 { return min(max(t.flow.ahead, 1), maxAhead) }

// EntryWeight is what the next entry is expected to weigh.
func (t *Tail) EntryWeight() int64 { return t.flow.pace.perEntry }

// Demand comes before TopUp and Granted. consumed is how much the reader has finished with, in all.
// It returns how much a stream with a backlog would like as its share, or 0 if an equal one will do.
func (t *Tail) Demand(sub Status, consumed int64, roundTrip time.Duration) int64 {
	if sub.Permits <= 0 {
		t.suspectRemoved()
		t.flow.busy = true
	}
	if t.config.Probe {
		return 0
	}
	t.flow.window.grow(consumed, t.flow.pace.perEntry, roundTrip)
	if !t.flow.busy {
		return 0
	}
	return t.wish()
}

// wish is how much the stream would like to have on its way and in hand.
func (t *Tail) wish() int64 {
	pace := &t.flow.pace
	if t.config.Probe {
		return max(pace.taken, t.flow.ahead*pace.perEntry)
	}
	return max(t.flow.window.bytes, pace.perEntry)
}

// TopUp grants the permits that there is room for, in steps large enough to be worth a command.
func (t *Tail) TopUp(sub Status, room Room) Orders {
	limit := min(t.wish(), room.Share)
	want := t.flow.pace.Permits(limit - room.Held)
	if t.config.QueueSize > 0 {
		want = min(want, t.config.QueueSize-sub.Queued)
	}
	if room.Empty && t.flow.pace.perEntry <= room.Share {
		want = max(want, 1)
	}

	halfUsed := want > 0 && sub.Permits <= want/2
	quarterFree := room.Empty || room.Held <= limit-limit/4
	if !halfUsed || !quarterFree {
		return Orders{}
	}
	if t.config.Probe {
		return Orders{Permits: want}
	}
	return t.grant(want)
}

// grant acknowledges too, all but the last entry: holes.go says why.
func (t *Tail) grant(permits int64) Orders {
	orders := t.acknowledge(t.progress.previous)
	orders.Permits = permits
	return orders
}

// Granted is TopUp for a stream with nothing in its queue, and decides what it waits for.
func (t *Tail) Granted(sub Status, room Room) Orders {
	orders := t.TopUp(sub, room)
	switch {
	case orders.Permits > 0 || sub.Permits > 0:
		t.move(mustWait)
	case !room.Empty:
		t.proof.goal = Start // nothing has been asked for, so silence means nothing
		t.move(mustWait)

	// The stream holds nothing, and its share is too small for one entry.
	case t.config.OneEach:
		t.move(done)
		return t.grant(1)
	case t.progress.last.Before(t.proof.head):
		return t.askForLarge(sub)
	default:
		t.move(backlogUnknown)
	}
	return orders
}

// askForLarge asks for one entry that is larger than the stream's share. It takes a turn at the
// common room only if there is an entry to come: an idle partition must not keep the others waiting.
func (t *Tail) askForLarge(sub Status) Orders {
	if !t.hasReached(t.proof.head) {
		t.move(backlogKnown)
		return Orders{}
	}
	return t.askForOne(sub)
}

func (t *Tail) askForOne(sub Status) Orders {
	t.move(done)
	if sub.Queued > 0 {
		return Orders{} // one was still on its way: a broker sends an entry for each permit, whatever it holds
	}
	return t.grant(1)
}

func (t *Tail) noteRefused(sub Status) {
	isRepeat := t.config.Repeat != nil && *t.config.Repeat == sub.RefusedAt
	if isRepeat {
		t.progress.interrupted = true // nothing is lost with this entry, but others may come and go meanwhile
	} else if t.progress.refused == Start {
		t.progress.refused = sub.RefusedAt
	}
	t.flow.pace.expect(sub.Refused, 1)
}

// GotRoom says that the next entry is sure to be admitted.
func (t *Tail) GotRoom(sub Status) Orders {
	if t.state == MakingRoom {
		t.replaceCursor(done)
		return Orders{}
	}
	return t.askForOne(sub)
}
