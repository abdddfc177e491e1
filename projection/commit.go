package projection

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/pooler"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection/internal/dispatch"
	"github.com/pulsarseek/pulsarseek/reader"
)

var errTxEnded = retry.NewPermanent("HandleTx committed or rolled back its transaction, so the view may differ from its checkpoint: " +
	"leave that to the projection, and rebuild the view")

// blameHandler turns the error of a transaction that the handler has ended into one that says so.
func (s *session) blameHandler(err error) error {
	if err != nil && errors.Is(err, s.opts.HandleIn.ErrEnded) {
		return errTxEnded
	}
	return err
}

// commit applies a batch and saves its partitions as of through, in one transaction.
//
// Only a handler's error is retried here, because then no commit was sent. Any
// failure of the database ends the session: the next claim waits out a commit
// that is in doubt, and so reads whether it took effect.
func (s *session) commit(ctx context.Context, batch []reader.Message, through mark.Set) error {
	through = touchedBy(batch, through)
	first := batch[0]
	perCall := len(batch)
	failures := make([]int, len(batch)) // by where the failed call began
	for {
		tx, err := s.claim.tracker.Begin(ctx, s.opts.HandleIn, position.Set(through))
		if err != nil {
			return s.concludeCommit(ctx, err, nil)
		}
		at, failure, err := s.transact(ctx, tx, batch, perCall)
		if failure == nil {
			err = s.concludeCommit(ctx, err, &first)
			if err == nil {
				tell(s.opts.Hooks.Handled, len(batch))
			}
			return err
		}
		failures[at]++
		again, abandoned := s.retry(failures[at], failure)
		switch {
		case abandoned != nil:
			return abandoned
		case again:
		case pooler.Broke(failure): // no message is to blame, so none may be skipped
			return while("handling a batch", failure)
		case perCall > 1: // find the message at fault
			perCall = 1
			failures[at] = 0
		default:
			if err := s.giveUp(batch[at], failures[at], failure); err != nil {
				return err
			}
			batch = slices.Concat(batch[:at], batch[at+1:])
			failures = slices.Delete(failures, at, at+1)
		}
	}
}

// touchedBy is what set has of the batch's partitions.
func touchedBy(batch []reader.Message, set mark.Set) mark.Set {
	touched := map[layout.Name]bool{}
	previous := ""
	for _, m := range batch {
		if m.Topic() != previous {
			previous = m.Topic()
			touched[layout.Of(previous).Key()] = true
		}
	}
	return set.Filter(func(part mark.Progress) bool { return touched[part.Partition.Key()] })
}

// transact makes one attempt, calling the handler with perCall messages at a time.
// It returns the handler's failure and where in batch that was, or else the
// database's error.
func (s *session) transact(ctx context.Context, tx checkpoint.Tx, batch []reader.Message, perCall int) (at int, failure, err error) {
	handle := func(batch []reader.Message) (err error) {
		defer catch(&err)
		return tx.Handle(ctx, batch)
	}
	defer tx.Rollback(ctx) //nolint:errcheck // the outcome is known by then
	for ; at < len(batch); at += perCall {
		failure = handle(slices.Clip(batch[at : at+perCall]))
		if failure == nil {
			continue
		}
		if err := s.blameHandler(tx.Rollback(ctx)); err != nil {
			// The connection is gone, so the message is not to blame, and must not be skipped.
			return 0, nil, fmt.Errorf("%w, after the handler's error: %v", err, failure)
		}
		return at, pooler.Explain(failure), nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return 0, nil, s.blameHandler(tx.Commit(ctx))
}

// concludeCommit takes the database's word. first is the batch's, if a transaction began.
func (s *session) concludeCommit(ctx context.Context, err error, first *reader.Message) error {
	if err != nil && ctx.Err() != nil {
		return dispatch.ErrAbandoned
	}
	s.noteSave(err)
	if err == nil {
		return nil
	}
	if first != nil && !retry.Permanent(err) {
		err = refusal{error: err, partition: layout.Of(first.Topic()), at: first.Position()}
	}
	return s.classify(while("committing a batch", err))
}

// minRefusals is how often a batch may be refused whatever the RetryPolicy says,
// as one restart of the database looks the same.
const minRefusals = 3

// A refusal is a transaction that the database began and then failed. count is for
// batches that start at one message. Once one commits, batches start elsewhere.
type refusal struct {
	error
	partition layout.Name
	at        position.Position
	count     int
}

func (r refusal) Unwrap() error { return r.error }

// countRefusal turns a session's setback into a failure once the batch itself seems to be
// the cause, as with a deferred constraint. No message can be blamed, so none is skipped.
func (r *runner) countRefusal(err error) error {
	var now refusal
	if !isSetback(err) || !errors.As(err, &now) {
		return err
	}
	before := r.refusals[now.partition]
	if before.at.Compare(now.at) == 0 {
		now.count = before.count
	}
	now.count++
	r.refusals[now.partition] = now
	_, again := r.opts.Retry(now.count, now.error)
	if again || now.count < minRefusals {
		return err
	}
	return fmt.Errorf("%s: the batch that begins at message %s has failed to commit %d times: %w; "+
		"look for a deferred constraint, an SQL error that the handler ignores, or a timeout", now.partition, now.at, now.count, now.error)
}
