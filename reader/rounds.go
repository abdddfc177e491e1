package reader

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/reader/internal/until"
)

// rounds number the questions to the broker: for the list of partitions, and for
// the head of each. A call that needs answers newer than itself opens a round. Any
// request that is sent from then on answers it, so calls share their requests.
type rounds struct {
	newest uint64
	// polled is the newest that PollInterval opened, and refused the newest with a refusal.
	polled, refused uint64
	listing         query
}

// A query is one of those questions. It has at most one request under way, and
// its failures hold up only those who wait for its answer.
type query struct {
	// request makes one attempt. It may leave something to do after the answer is in, without the lock.
	request func(ctx context.Context) (after func(), err error)
	// The newest rounds that want an answer, have got one, and were refused one.
	wanted, answered, refused uint64
	// err is why the last attempt failed, and refusal why the last was refused.
	err, refusal error
}

func (q *query) busy() bool { return q.wanted > max(q.answered, q.refused) }

// forget voids the answer. It leaves busy as it was, as that says whether a request is under way.
func (q *query) forget() {
	if !q.busy() {
		q.wanted = 0
	}
	q.answered = 0
}

// result says whether a round has its answer, or why it never will.
func (q *query) result(round uint64) (answered bool, refusal error) {
	if q.answered < round && q.refused >= round {
		return false, q.refusal
	}
	return q.answered >= round, nil
}

// ask has q answer the newest round.
func (g *generation) ask(q *query) {
	wasBusy := q.busy()
	q.wanted = g.rounds.newest
	if q.busy() && !wasBusy {
		go g.attempt(q, nil)
	}
}

// askAll opens a round for every query.
func (g *generation) askAll() uint64 {
	g.rounds.newest++
	g.ask(&g.rounds.listing)
	for _, p := range g.partitions {
		g.ask(&p.heads)
	}
	return g.rounds.newest
}

// attempt is a goroutine. backoff is set if the attempt before it failed.
func (g *generation) attempt(q *query, backoff *retry.Backoff) {
	if backoff != nil && !backoff.Wait(g.lifetime) {
		return
	}
	r := g.reader
	r.mu.Lock()
	defer r.mu.Unlock()
	round := g.rounds.newest
	pending := true
	overdue := time.AfterFunc(answerPatience, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if pending {
			q.err = cmp.Or(q.err, g.silence(q))
		}
	})
	after, err := q.request(g.lifetime)
	overdue.Stop()
	pending = false
	if g.lifetime.Err() != nil {
		return
	}
	q.err = err
	switch {
	case err == nil:
		q.answered = round
		backoff = nil
	case source.Lasting(err):
		q.refused = round
		q.refusal = err
		g.rounds.refused = max(g.rounds.refused, round)
		backoff = nil
	case backoff == nil:
		backoff = retry.Broker()
	}
	if q.busy() {
		go g.attempt(q, backoff)
	}
	r.wakeAll()
	if after != nil {
		r.unlocked(after)
	}
}

// answerPatience is how long a request may take before Status shows it. It goes on, as a large listing is slow.
const answerPatience = 5 * time.Second

func (g *generation) silence(q *query) error {
	if q == &g.rounds.listing {
		return fmt.Errorf("the partitions have not been listed within %v: the broker or its metadata store may be down", answerPatience)
	}
	return fmt.Errorf("the broker has not given the head within %v", answerPatience)
}

// A round is one caller's wait for answers that are newer than it.
type round struct {
	gen    *generation
	number uint64
	// rest are the partitions still to hear from, or nil before the listing has come.
	rest []*partition
}

// needsHead reports whether a round is to wait for p's head. That includes a terminated topic that a pattern may find created anew.
func needsHead(p *partition) bool {
	if p.life.Asked(p.cursor.Ended()) {
		return true
	}
	return p.life.Complete() && !p.cursor.Ended() && !p.gen.reader.topics.Names(p.name)
}

// answered reports whether the listing has come, and the head of each partition
// that is needed. Its first call on a generation opens the round.
func (w *round) answered(g *generation, needed func(*partition) bool) (bool, error) {
	if w.gen != g {
		*w = round{gen: g, number: g.askAll()}
	}
	if w.rest == nil {
		if listed, err := g.rounds.listing.result(w.number); !listed {
			return false, err
		}
		w.rest = g.partitions
	}
	for ; len(w.rest) > 0; w.rest = w.rest[1:] {
		p := w.rest[0]
		answered, err := p.heads.result(w.number)
		// One that is listed again while its deletion is being told is asked once it is back.
		returning := p.life.Leaving() && !p.feed.listedAs.IsZero()
		if (!answered || returning) && needed(p) {
			return false, err
		}
	}
	return true, nil
}

// settled is answered, but opens another round for as long as an end is due.
func (w *round) settled(g *generation, needed func(*partition) bool) (bool, error) {
	answered, err := w.answered(g, needed)
	if !answered || !g.endIsDue() {
		return answered, err
	}
	*w = round{}
	return w.answered(g, needed)
}

// poll is a goroutine. It opens a round at each PollInterval, and as each time of
// Until falls due after asked.
func (g *generation) poll(ends until.Range, asked time.Time) {
	r := g.reader
	for polled := time.Now(); ; {
		wait := r.opts.PollInterval - time.Since(polled)
		due := ends.NextDue(asked)
		if !due.IsZero() {
			wait = min(wait, time.Until(due))
		}
		if !retry.Sleep(g.lifetime, wait) {
			return
		}
		r.mu.Lock()
		asked = time.Now()
		round := g.askAll()
		if asked.Sub(polled) >= r.opts.PollInterval {
			polled, g.rounds.polled = asked, round
		}
		r.mu.Unlock()
	}
}
