package feed

import (
	"github.com/pulsarseek/pulsarseek/direct/internal/tail"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

const runBytes = 256 << 10

// takeRun unpacks the first entry of the queue, and those that may go with it.
func (s *stream) takeRun(run *source.Run) error {
	sub := s.sub // a chunk may replace it, and so end the run
	var (
		entries []source.Entry
		total   charge
		weight  int64
	)
	for e := sub.pop(); e != nil; e = sub.pop() {
		if s.tail.IsRepeat(e.at) {
			s.account.refund(e.charge)
		} else {
			taken, cost, err := s.take(e)
			if err != nil {
				return err
			}
			entries = append(entries, taken)
			total = total.plus(cost)
			weight += int64(taken.Bytes)
		}
		if !s.joinsRun(sub.front(), weight) {
			break
		}
	}
	run.Entries = entries
	if s.tail.IsProbe() {
		s.account.refund(total)
		return nil
	}
	run.Release = s.lend(total)
	s.obey(s.tail.TopUp(s.measure()))
	return nil
}

// joinsRun reports whether e may be added to a run of that weight. A chunk may have to wait, so it only ever begins one.
func (s *stream) joinsRun(e *entry, weight int64) bool {
	if e == nil || e.isChunk() {
		return false
	}
	return weight+e.weight <= runBytes && !s.tail.FollowsUncheckedHole(e.at)
}

// lend moves a charge to the reader, and returns the Run's Release.
func (s *stream) lend(total charge) func() {
	lent := s.account.lend(total)
	if lent == (charge{}) {
		return nil
	}
	account, wake := s.account, s.wake
	return func() {
		account.repay(lent)
		wake.raise()
	}
}

// take turns the next entry into what the reader sees, and returns what that is charged.
func (s *stream) take(e *entry) (source.Entry, charge, error) {
	taken := s.tail.Take(tail.Entry{At: e.at, Weight: e.weight, Slots: e.slots, Sparse: e.TxnMost.Set || e.Marker.Set})
	s.expireChunks(e)
	out := source.Entry{
		ID:          s.id(e.at),
		Published:   int64(e.PublishTime),
		Index:       e.Broker.Index.Value,
		Indexed:     e.Broker.Index.Set,
		Starved:     e.starved,
		Sparse:      taken.Sparse,
		Missed:      taken.Missed,
		HoleChecked: taken.HoleChecked,
	}
	discarded, err := s.decrypter.open(s.life, e)
	if err != nil {
		return out, charge{}, err
	}
	if discarded || e.sealed {
		out.Sealed = int(e.slots)
	}
	deliver := !e.Marker.Set && !discarded
	if deliver && e.isChunk() {
		first, err := s.join(e)
		if err != nil {
			return out, charge{}, err
		}
		deliver = first != tail.Start
		if deliver {
			out.ID = out.ID.WithFirstChunk(first.Ledger, first.Entry)
		}
	}
	out.Err = e.err
	if deliver && out.Err == nil {
		s.addMessages(&out, e)
	}
	s.addSequence(&out, e)
	out.Replay = s.id(s.chunks.oldest())
	if out.Messages == nil {
		s.account.refund(e.charge)
		return out, charge{}, nil
	}
	out.Bytes = int(e.weight)
	return out, e.charge, nil
}

// addMessages gives out the entry's messages, or the reason why they cannot be read.
func (s *stream) addMessages(out *source.Entry, e *entry) {
	out.Messages, out.Err = e.unpack()
	if s.feedsViewFromCopy() && e.Encrypted() && mixesKeys(out.Messages) {
		out.Messages, out.Err = nil, errCompactedBlind
	}
	if out.Err == nil && e.hasSlots() {
		out.ID = out.ID.WithSlot(0, e.slots)
	}
}
