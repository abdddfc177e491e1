package stock

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// A reader that loses its connection within youth of its start, or of its last
// message, may have met the end of a terminated topic.
const youth = time.Second

// suspectDeaths of those in a row are reason to ask.
const suspectDeaths = 2

// ending is what is known of whether a partition is terminated. The broker
// announces that to a reader with no backlog, and the client answers by dropping
// its connection. So the only sign is readers that die young, again and again in
// one place.
type ending struct {
	youngDeaths int
	diedAt      mark.Cut

	terminated bool
	final      bool // terminated, and head was the same before and after that was learnt
	// deadTail says that nothing after tailFrom can be delivered to a stream that
	// begins at or after tailSince.
	deadTail            bool
	tailFrom, tailSince mark.Cut
	// tailPatience is how long a stream waits before it suspects such a tail.
	tailPatience time.Duration
}

func young(since time.Time) bool { return time.Since(since) <= youth }

// noteDeath counts an inner that failed with err, having read as far as at.
func (p *partition) noteDeath(young bool, at mark.Cut, err error) {
	if !errors.Is(err, errDisconnected) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !young:
		p.youngDeaths = 0
	case at != mark.Start && at != p.diedAt:
		p.youngDeaths, p.diedAt = 1, at
	default:
		p.youngDeaths++
	}
}

// patienceAtEnd grows with each call, so that a large message is given its time in the end.
func (p *partition) patienceAtEnd() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tailPatience = max(2*p.tailPatience, firstProbeWait)
	return p.tailPatience
}

func (p *partition) suspectTail(at mark.Cut) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.youngDeaths, p.diedAt = suspectDeaths, at
}

// checkTerminated looks into the matter once readers keep dying young, which it calls suspect.
func (p *partition) checkTerminated(ctx context.Context) (known ending, suspect bool, err error) {
	p.mu.Lock()
	known = p.ending
	p.mu.Unlock()
	if suspect = known.youngDeaths >= suspectDeaths; known.terminated || !suspect {
		return known, suspect, nil
	}
	if known.terminated, err = p.askTerminated(ctx); err != nil {
		return known, suspect, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.terminated, p.youngDeaths = p.terminated || known.terminated, 1
	return known, suspect, nil
}

// end returns where a stream that begins after from will end, if the partition is
// known to be terminated. A stream that is replaying begins before the place it has reached.
func (p *partition) end(ctx context.Context, from mark.Cut, replaying bool) (at mark.Cut, terminated bool, err error) {
	known, suspect, err := p.checkTerminated(ctx)
	if err != nil || !known.terminated {
		return at, false, err
	}
	if known.deadTail && !from.Before(known.tailSince) {
		return known.tailFrom, true, nil
	}
	last, err := p.Last(ctx)
	if err == nil && !p.Terminated() {
		return p.end(ctx, from, replaying)
	}
	if err != nil || !suspect || !known.diedAt.Before(last.After()) {
		return last.After(), true, err
	}
	if !replaying || known.diedAt.Before(from) {
		from = known.diedAt
	}
	since, dead, err := p.proveDead(ctx, from, known.diedAt, max(known.tailPatience, 2*firstProbeWait))
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.youngDeaths = 1; !dead {
		return last.After(), true, err
	}
	p.deadTail, p.tailFrom, p.tailSince = true, known.diedAt, since
	return p.tailFrom, true, nil
}

// proveDead reports whether nothing after at can reach a stream that begins after
// from, and since says how much earlier a stream may begin for that to hold.
func (p *partition) proveDead(ctx context.Context, from, at mark.Cut, limit time.Duration) (since mark.Cut, dead bool, err error) {
	for _, e := range slices.Compact([]experiment{
		{from: at},                     // the tail alone
		{from: from},                   // and the beginnings of its chunked messages
		{from: from, ackOrphans: true}, // and chunks whose beginning is out of reach
	}) {
		e.at, e.limit, e.rounds = at, limit, 3
		found, err := p.try(ctx, e)
		if found == unsure && err == nil {
			continue
		}
		if e.ackOrphans {
			return from, found == nothing, err
		}
		return mark.Start, found == nothing, err
	}
	return since, false, nil
}

// offerPatience ends the wait for an answer to a producer, which a migrated topic never gives.
const offerPatience = 5 * time.Second

// askTerminated uses the admin API if there is one. Otherwise it offers to
// produce, which a terminated topic refuses by name, and sends nothing. A role
// that may not produce is left with an experiment, as is an offer with no answer.
func (p *partition) askTerminated(ctx context.Context) (bool, error) {
	if admin := p.source.admin; admin != nil {
		storage, err := admin.Storage(ctx, p.name, false)
		if err == nil {
			return storage.Terminated, nil
		}
	}
	offer, cancel := context.WithTimeout(ctx, offerPatience)
	defer cancel()
	refusal, err := call(offer, p.source, func() (string, error) {
		producer, err := p.source.client.CreateProducer(pulsar.ProducerOptions{Topic: p.name.String(), DisableBatching: true})
		if err != nil {
			return err.Error(), nil
		}
		producer.Close()
		return "", nil
	}, nil)
	silent := offer.Err() != nil && ctx.Err() == nil
	if !silent && (err != nil || !strings.Contains(refusal, "AuthorizationError")) {
		return strings.Contains(refusal, "TopicTerminated"), err
	}
	last, err := p.Last(ctx)
	if err != nil {
		return false, err
	}
	e := experiment{at: last.After(), from: last.After(), limit: 150 * time.Millisecond, rounds: 8}
	if silent && !last.IsZero() { // a migrated topic lets in only a reader with a backlog
		e.from, e.limit = mark.Cut{Ledger: last.Ledger(), Entry: last.Entry() - 1}, time.Second
	}
	found, err := p.try(ctx, e)
	return found == nothing, err
}
