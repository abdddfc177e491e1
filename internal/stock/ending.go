package stock

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// An inner that loses its connection within youth may have met the end of a terminated topic.
const youth = time.Second

// ending is what is known of whether a partition is terminated. The broker
// announces that to a reader with no backlog, and the client answers by dropping
// its connection. So the only sign is readers that die young, again and again in
// one place.
type ending struct {
	youngDeaths int
	diedAt      mark.Cut

	terminated bool
	final      bool // terminated, and head was fetched since
	// deadTail says that nothing after tailFrom can be delivered.
	deadTail bool
	tailFrom mark.Cut
	// tailPatience is how long a stream waits before it suspects such a tail.
	tailPatience time.Duration
}

func (in *inner) young() bool { return time.Since(in.opened) <= youth }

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
	p.youngDeaths, p.diedAt = 2, at
}

// end returns where a partition ends, if it is known to be terminated. It looks
// into the matter once readers keep dying young.
func (p *partition) end(ctx context.Context) (at mark.Cut, terminated bool, err error) {
	p.mu.Lock()
	known := p.ending
	p.mu.Unlock()
	suspect := known.youngDeaths >= 2
	if !known.terminated && suspect {
		if known.terminated, err = p.askTerminated(ctx); err != nil {
			return at, false, err
		}
		p.mu.Lock()
		p.terminated, p.youngDeaths = p.terminated || known.terminated, 1
		p.mu.Unlock()
	}
	if !known.terminated || known.deadTail {
		return known.tailFrom, known.terminated, nil
	}
	last, err := p.Last(ctx)
	if err != nil || !suspect || !known.diedAt.Before(last.After()) {
		return last.After(), true, err
	}
	dead, err := p.announcesEnd(ctx, known.diedAt, 3, 2*firstProbeWait)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.youngDeaths = 1; !dead {
		return last.After(), true, err
	}
	p.deadTail, p.tailFrom = true, known.diedAt
	return p.tailFrom, true, nil
}

// askTerminated uses the admin API if there is one. Otherwise it offers to
// produce, which a terminated topic refuses by name, and sends nothing. A role
// that may not produce is left with an experiment.
func (p *partition) askTerminated(ctx context.Context) (bool, error) {
	if ask := p.source.config.Terminated; ask != nil {
		if terminated, err := ask(ctx, p.name); err == nil {
			return terminated, nil
		}
	}
	refusal, err := call(ctx, p.source, func() (string, error) {
		producer, err := p.source.client.CreateProducer(pulsar.ProducerOptions{Topic: p.name, DisableBatching: true})
		if err != nil {
			return err.Error(), nil
		}
		producer.Close()
		return "", nil
	}, nil)
	if err != nil || !strings.Contains(refusal, "AuthorizationError") {
		return strings.Contains(refusal, "TopicTerminated"), err
	}
	last, err := p.Last(ctx)
	if err != nil {
		return false, err
	}
	return p.announcesEnd(ctx, last.After(), 8, 150*time.Millisecond)
}

// announcesEnd reports whether, in each of several rounds, a reader with a
// backlog keeps its connection for a random while, and one that starts after at
// then loses it within limit, having delivered nothing. A bad network would have
// to hit the one and miss the other every time.
func (p *partition) announcesEnd(ctx context.Context, at mark.Cut, rounds int, limit time.Duration) (bool, error) {
	// Partitions share the connection, so one's experiment would spoil another's.
	select {
	case p.source.experiment <- struct{}{}:
		defer func() { <-p.source.experiment }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	after := pulsar.NewMessageID(at.Ledger, at.Entry+1, -1, 0)
	if at == mark.Start {
		after = startAt(mark.ID{})
	}
	for range rounds {
		behind, err := p.openInner(ctx, innerOptions{start: startAt(mark.ID{})})
		if err != nil {
			return false, err
		}
		select {
		case <-time.After(150*time.Millisecond + rand.N(300*time.Millisecond)):
		case <-ctx.Done():
		}
		_, err = behind.last(ctx, p.index)
		if behind.close(); err != nil {
			return false, ctx.Err()
		}
		ahead, err := p.openInner(ctx, innerOptions{start: after, inclusive: true, chunkExpiry: limit / 4})
		if err != nil {
			return false, err
		}
		_, err = ahead.peek(ctx, limit)
		if ahead.close(); !errors.Is(err, errDisconnected) {
			return false, ctx.Err()
		}
	}
	return true, nil
}
