package projection

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
)

var errTxEnded = errors.New("HandleTx committed or rolled back its transaction, so the view may differ from its checkpoint: " +
	"leave that to the projection, and rebuild the view")

// commit applies a batch and saves its partitions as of through, in one transaction.
//
// Only a handler's error is retried here, because then no commit was sent. Any
// failure of the database ends the session: the next claim waits out a commit
// that is in doubt, and so reads whether it took effect.
func (s *session) commit(ctx context.Context, batch []reader.Message, through mark.Set) error {
	touched := map[string]bool{}
	for _, m := range batch {
		touched[mark.Key(m.Topic())] = true
	}
	through = subset(through, func(part mark.Progress) bool { return touched[mark.Key(part.Partition)] })

	first, step := batch[0], len(batch)
	failures := make([]int, len(batch)) // by where the failed call began
	for {
		tx, err := s.opts.Store.(txStore).Begin(ctx)
		if err != nil {
			return s.concludeCommit(ctx, 0, through, err)
		}
		at, failure, err := s.transact(ctx, tx, batch, step, through)
		if failure == nil {
			if err != nil && ctx.Err() == nil && !permanent(err) {
				if err := s.p.noteRefusal(first, err); err != nil {
					return err
				}
			}
			return s.concludeCommit(ctx, len(batch), through, err)
		}
		failures[at]++
		again, abandoned := s.retry(failures[at], failure)
		switch {
		case abandoned != nil:
			return abandoned
		case again:
			continue
		case step == 1:
			if err := s.giveUp(batch[at], failures[at], failure); err != nil {
				return err
			}
			batch, failures = slices.Concat(batch[:at], batch[at+1:]), slices.Delete(failures, at, at+1)
		default:
			step, failures[at] = 1, 0
		}
	}
}

// minRefusals is how often a batch may be refused whatever the RetryPolicy says,
// as one restart of the database looks the same.
const minRefusals = 3

// A refusal counts the transactions that the database began and then failed, for
// batches that start at one message. Once one commits, batches start elsewhere.
type refusal struct {
	at    position.Position
	count int
}

// noteRefusal returns an error once the batch itself seems to be the cause, as
// with a deferred constraint. No message can be blamed, so none is skipped.
func (p *Projection) noteRefusal(first reader.Message, cause error) error {
	var r refusal
	p.update(func() {
		if r = p.refusals[first.Topic()]; r.at.Compare(first.Position()) != 0 {
			r = refusal{at: first.Position()}
		}
		r.count++
		p.refusals[first.Topic()] = r
	})
	if _, again := p.opts.Retry(r.count, cause); again || r.count < minRefusals {
		return nil
	}
	return fmt.Errorf("%s: the batch that begins at message %s has failed to commit %d times: %w; "+
		"look for a deferred constraint, an SQL error that the handler ignores, or a timeout", first.Topic(), r.at, r.count, cause)
}

func (s *session) concludeCommit(ctx context.Context, messages int, through mark.Set, err error) error {
	if err != nil && ctx.Err() != nil {
		return errAbandoned
	}
	s.noteSave(through, err)
	switch {
	case errors.Is(err, sql.ErrTxDone):
		return errTxEnded
	case err != nil:
		return s.p.classify(fmt.Errorf("committing a batch: %w", err))
	}
	s.noteHandled(messages)
	return nil
}

// transact makes one attempt, calling the handler with step messages at a time.
// It returns the handler's failure and where in batch that was, or else the
// database's error.
func (s *session) transact(ctx context.Context, tx *sql.Tx, batch []reader.Message, step int, through mark.Set) (at int, failure, err error) {
	defer tx.Rollback() //nolint:errcheck // the outcome is known by then
	for ; at < len(batch); at += step {
		if failure := s.callTx(ctx, tx, batch[at:at+step:at+step]); failure != nil {
			if err := tx.Rollback(); err != nil {
				// The connection is gone, so the message is not to blame, and must not be skipped.
				return 0, nil, fmt.Errorf("%w, after the handler's error: %v", err, failure)
			}
			return at, failure, nil
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := s.opts.Store.(txStore).In(tx).Save(ctx, s.opts.Name, s.tokensOf(through), position.Set(through)); err != nil {
		return 0, nil, err
	}
	return 0, nil, detach(ctx, tx.Commit)
}

func (s *session) callTx(ctx context.Context, tx *sql.Tx, batch []reader.Message) (err error) {
	defer catch(&err)
	return s.opts.HandleTx(ctx, tx, batch)
}
