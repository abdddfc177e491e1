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

	step := len(batch)
	failures := make([]int, len(batch)) // by where the failed call began
	for {
		at, failure, err := s.transact(ctx, batch, step, through)
		if failure == nil {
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
func (s *session) transact(ctx context.Context, batch []reader.Message, step int, through mark.Set) (at int, failure, err error) {
	store := s.opts.Store.(txStore)
	tx, err := store.Begin(ctx)
	if err != nil {
		return 0, nil, err
	}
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
	if err := store.In(tx).Save(ctx, s.opts.Name, s.tokensOf(through), position.Set(through)); err != nil {
		return 0, nil, err
	}
	return 0, nil, detach(ctx, tx.Commit)
}

func (s *session) callTx(ctx context.Context, tx *sql.Tx, batch []reader.Message) (err error) {
	defer catch(&err)
	return s.opts.HandleTx(ctx, tx, batch)
}
