package feed

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/direct/internal/tail"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

const (
	// sendAllowance is how long a producer's thread is taken to hold a message at
	// most, between giving it a time and sending it.
	sendAllowance = 10 * time.Minute
	maxGivenUp    = 1000
	// maxUnfinished bounds the messages whose beginning a stream keeps track of, with or without their data.
	maxUnfinished = 10_000
)

var errFirstChunkGone = errors.New("it ends a chunked message whose first chunk is no longer stored")

// A partial is a chunked message whose last chunk is yet to come.
type partial struct {
	uuid      string
	first     tail.Place // Start if its first chunk is gone
	next      int32      // the chunk that is due
	published uint64
	// data is nil if there was no room, or if the stream met the message halfway.
	// The chunks are then read again when the last one comes.
	data   []byte
	charge charge
}

// add takes a chunk and reports whether that ends the message. Producers send
// chunks again after a reconnect, so any but the one that is due is passed over.
func (p *partial) add(e *entry) bool {
	if e.Chunk.Value != p.next {
		return false
	}
	p.next++
	if p.data != nil {
		// One byte too many is enough to show that the stated size is wrong.
		p.data = append(p.data, e.Body[:min(len(e.Body), cap(p.data)-len(p.data))]...)
	}
	return p.next == e.Chunks
}

func (p *partial) keep(e *entry) { p.data = make([]byte, 0, int(e.ChunkedSize)+1) }

// chunks is what a stream knows of chunked messages.
type chunks struct {
	unfinished []*partial // in the order in which it met them
	givenUp    []string   // the latest that were taken for abandoned
	newest     uint64     // the latest publish time of the entries taken
	resumed    bool       // the stream is no probe, and began at a given entry
}

// oldest is the first chunk of all that are unfinished, or Start.
func (c *chunks) oldest() tail.Place {
	oldest := tail.Start
	for _, p := range c.unfinished {
		if p.first != tail.Start && (oldest == tail.Start || p.first.Before(oldest)) {
			oldest = p.first
		}
	}
	return oldest
}

func (s *stream) forget(abandoned func(*partial) bool) {
	s.chunks.unfinished = slices.DeleteFunc(s.chunks.unfinished, func(p *partial) bool {
		if !abandoned(p) {
			return false
		}
		s.account.refund(p.charge)
		return true
	})
}

// giveUp is forget for messages that may yet be finished. Entry.Replay no longer
// speaks for them, so it falls to join to say if their beginning is gone by then.
func (s *stream) giveUp(abandoned func(*partial) bool) {
	s.forget(func(p *partial) bool {
		if abandoned(p) && p.first != tail.Start {
			s.chunks.givenUp = append(s.chunks.givenUp[max(len(s.chunks.givenUp)-maxGivenUp, 0):], p.uuid)
		}
		return abandoned(p)
	})
}

// expireChunks gives up on a message once the log has moved on by ChunkExpiry.
// That loses nothing: should it be finished after all, join goes back for it.
func (s *stream) expireChunks(e *entry) {
	s.chunks.newest = max(s.chunks.newest, e.PublishTime)
	if len(s.chunks.unfinished) > 0 && e.err == nil {
		s.giveUp(func(p *partial) bool {
			return int64(e.PublishTime-p.published) > s.config.ChunkExpiry.Milliseconds()
		})
	}
}

// joinedWeight is what a chunked message will weigh. It is an error if that is over the limit.
func joinedWeight(e *entry) (int64, error) {
	size := int64(e.ChunkedSize)
	if size < 0 || size > maxUnpacked {
		return 0, fmt.Errorf("a chunked message of %d bytes is %w of %d", size, wire.ErrTooLarge, maxUnpacked)
	}
	if e.Compression != wire.Uncompressed && e.UncompressedSize <= maxUnpacked {
		size += int64(e.UncompressedSize)
	}
	return size + entryOverhead, nil
}

// join takes a chunk. If that ends a message, e becomes the whole message, or
// the reason why it cannot be read, and join returns its first chunk. Otherwise
// it returns Start.
func (s *stream) join(e *entry) (tail.Place, error) {
	weight, tooLarge := joinedWeight(e)
	p, err := s.partialOf(e)
	if err != nil {
		return tail.Start, err
	}
	if e.Chunk.Value == 0 && tooLarge == nil {
		cost, admitted := s.account.admitChunks(weight)
		if admitted {
			p.charge = cost
			p.keep(e)
		}
	}
	if !p.add(e) {
		return tail.Start, nil
	}
	cost := p.charge
	p.charge = charge{}
	s.forget(func(other *partial) bool { return other == p })
	if p.first == tail.Start || tooLarge != nil {
		if p.first != tail.Start {
			e.err = tooLarge
		} else if s.compacted || s.wasGivenUp(p) {
			e.err = errFirstChunkGone
		}
		s.account.refund(cost)
		return p.first, nil
	}

	s.account.refund(e.charge)
	e.charge, e.weight, e.Body = cost, weight, nil
	if p.data == nil {
		e.charge, err = s.roomFor(weight)
		if err != nil {
			return tail.Start, err
		}
		p, err = s.reread(e, p.first)
		if p == nil {
			return tail.Start, err
		}
	}
	e.Body = p.data
	if e.err == nil && len(p.data) != int(e.ChunkedSize) {
		e.err = fmt.Errorf("%w: the chunks do not come to the %d bytes stated", wire.ErrMalformed, e.ChunkedSize)
	}
	return p.first, nil
}

// partialOf returns the message that a chunk belongs to.
func (s *stream) partialOf(e *entry) (*partial, error) {
	same := func(p *partial) bool { return p.uuid == string(e.UUID) }
	p := &partial{uuid: string(e.UUID), first: e.at, next: e.Chunk.Value, published: e.PublishTime}
	known := slices.IndexFunc(s.chunks.unfinished, same)
	switch {
	case e.Chunk.Value == 0:
		s.forget(same)
	case known >= 0:
		return s.chunks.unfinished[known], nil
	default:
		first, err := s.findFirstChunk(e)
		if err != nil {
			return nil, err
		}
		p.first = first
	}
	if len(s.chunks.unfinished) >= s.config.MaxPendingChunks {
		s.dropData(s.chunks.unfinished[len(s.chunks.unfinished)-s.config.MaxPendingChunks])
	}
	if len(s.chunks.unfinished) >= max(s.config.MaxPendingChunks, maxUnfinished) {
		oldest := s.chunks.unfinished[0]
		s.giveUp(func(p *partial) bool { return p == oldest })
	}
	s.chunks.unfinished = append(s.chunks.unfinished, p)
	return p, nil
}

// dropData frees an unfinished message's chunks, which are read again if it is finished.
func (s *stream) dropData(p *partial) {
	s.account.refund(p.charge)
	p.data, p.charge = nil, charge{}
}

// wasGivenUp reports whether this stream has taken a message for abandoned, or an earlier one of
// the reader would have. If not, and its beginning is gone, the reader either began after
// that or finds the gap by Entry.Replay.
func (s *stream) wasGivenUp(p *partial) bool {
	expired := int64(s.chunks.newest-p.published) > s.config.ChunkExpiry.Milliseconds()
	return s.chunks.resumed && expired || slices.Contains(s.chunks.givenUp, p.uuid)
}

// roomFor charges for a message that has to be read again. If it must wait, it
// first lets go of the entries behind it, which may hold the very room it needs.
func (s *stream) roomFor(weight int64) (charge, error) {
	cost, admitted := s.account.admitChunks(weight)
	if !admitted {
		cost, admitted = s.account.admit(weight)
	}
	if admitted {
		return cost, nil
	}
	s.tail.Replace()
	s.unsubscribe()
	if err := s.awaitEmpty(); err != nil {
		return charge{}, err
	}
	if err := s.account.awaitTicket(s.life, weight); err != nil {
		return charge{}, err
	}
	cost, _ = s.account.admit(weight) // it fails only once the stream is closed
	return cost, s.resubscribe(s.life)
}

// reread returns the message whose last chunk is last, or nil if it had already
// ended at an earlier copy of that chunk. If the chunks have gone meanwhile it
// ends the stream, so that the reader goes back to Entry.Replay and finds the gap.
func (s *stream) reread(last *entry, first tail.Place) (*partial, error) {
	again, err := s.scan(s.life, first, false)
	if err != nil {
		return nil, err
	}
	defer again.close()
	p := &partial{first: first}
	p.keep(last)
	for {
		e, err := again.next(s.life, last.at)
		if err != nil {
			return nil, err
		}
		if e == nil || last.at.Before(e.at) {
			// Trimming may have overtaken the scan. Only if the beginning is
			// still there now did the producer leave a chunk out.
			again.close()
			e, err = s.peek(s.life, first, first, false)
			if e != nil || err != nil {
				return nil, err
			}
			return nil, source.ErrReplace
		}
		if !e.isChunk() || !bytes.Equal(e.UUID, last.UUID) {
			continue
		}
		discarded, err := s.decrypter.open(s.life, e)
		if err != nil || discarded {
			return nil, err
		}
		if !e.isChunk() {
			// The last chunk could be decrypted, so the message is neither whole nor left as it was stored.
			last.err = cmp.Or(e.err, errStillEncrypted)
			return p, nil
		}
		if p.add(e) {
			if e.at != last.at {
				return nil, nil
			}
			return p, nil
		}
	}
}

// findFirstChunk looks for the beginning of the message that e belongs to, in
// ever longer stretches before it. It returns Start if that is gone. It looks in
// the original log, as compaction keeps only a message's last chunk.
func (s *stream) findFirstChunk(e *entry) (tail.Place, error) {
	searched := e.at // nothing from here on is the first chunk
	entries, ledgers := 2*int64(max(e.Chunk.Value, 1)), int64(1)
	for from := e.at; from != tail.Start; {
		switch {
		case from.Entry > 0:
			from.Entry, entries = max(from.Entry-entries, 0), entries*4
		case from.Ledger > 0:
			// A ledger that is not this partition's stands for the next one that is.
			from.Ledger, ledgers = max(from.Ledger-ledgers, 0), ledgers*2
		default:
			from = tail.Start
		}
		stretch, err := s.searchChunks(e, from, searched)
		if err != nil || stretch.first != tail.Start || stretch.older {
			return stretch.first, err
		}
		searched = stretch.begins
	}
	return tail.Start, nil
}

type stretch struct {
	begins tail.Place
	first  tail.Place // the last first chunk of the message in it, or Start
	older  bool       // whether it holds what the same producer sent well before the message
}

func (s *stream) searchChunks(of *entry, from, until tail.Place) (stretch, error) {
	found := stretch{begins: until, first: tail.Start}
	again, err := s.scan(s.life, from, false)
	if err != nil {
		return found, err
	}
	defer again.close()
	for {
		e, err := again.next(s.life, until)
		if e == nil || !e.at.Before(until) {
			return found, err
		}
		if found.begins == until {
			found.begins = e.at
		}
		// Another producer's times say nothing: its clock may be slow, or it may be a replicator.
		sameProducer := e.err == nil && bytes.Equal(e.Producer, of.Producer)
		wellBefore := e.SequenceID < of.SequenceID && int64(of.PublishTime-e.PublishTime) > sendAllowance.Milliseconds()
		if sameProducer && wellBefore {
			found.older = true
		}
		if e.isChunk() && e.Chunk.Value == 0 && bytes.Equal(e.UUID, of.UUID) {
			found.first = e.at
		}
	}
}
