// Package sqltable is the table of checkpoints, over any way to reach a database.
// Packages sqlstore and pgxstore are its adaptors, and document what it does.
package sqltable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/pooler"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/position"
)

// DefaultName is the table's when Options gives none.
const DefaultName = "pulsarseek_checkpoints"

// A Querier is a database or a transaction.
type Querier interface {
	Exec(ctx context.Context, statement string, args ...any) error
	// Collect adds the two columns of each row to into.
	Collect(ctx context.Context, into map[string]string, query string, args ...any) error
}

// A Tx is a transaction. Rollback may follow Commit.
type Tx interface {
	Querier
	Commit(ctx context.Context) error
	Rollback(ctx context.Context) error
}

// A DB is a database whose transactions are of type T.
type DB[T Tx] interface {
	Querier
	// Begin starts a transaction at the default level, or else at one where each statement
	// sees what was committed while the one before it waited for a lock.
	Begin(ctx context.Context, readCommitted bool) (T, error)
}

// Options are those of sqlstore.
type Options struct {
	Postgres      bool // or else SQLite
	Table, Schema string
	IdleTimeout   time.Duration
}

// A Store is safe for concurrent use.
type Store[T Tx] struct {
	db DB[T]
	known
}

// known is what sessions share.
type known struct {
	table table
	// checked says that the table was seen to exist in the right version. Any
	// failure clears it, so a table that was dropped is created again.
	checked atomic.Bool
}

// New does not touch the database.
func New[T Tx](db DB[T], opts Options) (*Store[T], error) {
	if opts.IdleTimeout < 0 {
		return nil, fmt.Errorf("IdleTimeout is %v: use a positive time, or zero for the default", opts.IdleTimeout)
	}
	opts.Table, opts.IdleTimeout = cmp.Or(opts.Table, DefaultName), cmp.Or(opts.IdleTimeout, 30*time.Second)
	t, err := newTable(opts)
	return &Store[T]{db: db, known: known{table: t}}, err
}

func (s *Store[T]) on(q Querier) session { return session{&s.known, q} }

// In is the store as seen from inside tx.
func (s *Store[T]) In(tx T) checkpoint.Store { return s.on(tx) }

func (s *Store[T]) Names(ctx context.Context) (names []string, err error) {
	err = s.read(ctx, func(in session) error {
		names, err = in.names(ctx)
		return err
	})
	return names, err
}

func (s *Store[T]) Load(ctx context.Context, name string) (r checkpoint.Record, err error) {
	err = s.read(ctx, func(in session) error {
		r, err = in.Load(ctx, name)
		return err
	})
	return r, err
}

func (s *Store[T]) Claim(ctx context.Context, view checkpoint.View, partitions []string, start position.Set) (
	r checkpoint.Record, tokens checkpoint.Tokens, err error,
) {
	err = s.transact(ctx, func(in session) error {
		r, tokens, err = in.Claim(ctx, view, partitions, start)
		return err
	})
	if err != nil {
		return checkpoint.Record{}, nil, err
	}
	return r, tokens, nil
}

func (s *Store[T]) Save(ctx context.Context, name string, tokens checkpoint.Tokens, set position.Set) error {
	return s.transact(ctx, func(in session) error { return in.Save(ctx, name, tokens, set) })
}

func (s *Store[T]) Update(ctx context.Context, name string, change func(*checkpoint.Record) error) (r checkpoint.Record, err error) {
	err = s.transact(ctx, func(in session) error {
		r, err = in.Update(ctx, name, change)
		return err
	})
	if err != nil {
		return checkpoint.Record{}, err
	}
	return r, nil
}

func (*Store[T]) Durable() bool { return true }

func (s *Store[T]) Rewind(ctx context.Context, view checkpoint.View, to position.Set) error {
	return s.transact(ctx, func(in session) error { return in.Rewind(ctx, view, to) })
}

func (s *Store[T]) Delete(ctx context.Context, name string) error {
	return s.transact(ctx, func(in session) error { return in.Delete(ctx, name) })
}

// Begin starts a transaction for a view's writes and their checkpoint.
func (s *Store[T]) Begin(ctx context.Context) (begun T, err error) {
	if s.table.postgres && !s.checked.Load() {
		// A check inside a serializable transaction would make it conflict with every save.
		if err := s.transact(ctx, func(in session) error { return in.prepare(ctx) }); err != nil {
			return begun, err
		}
		s.checked.Store(true)
	}
	err = s.retry(ctx, func() error {
		tx, err := s.db.Begin(ctx, false)
		if err != nil {
			return err
		}
		if err := s.on(tx).prepare(ctx); err != nil {
			_ = tx.Rollback(ctx)
			return err
		}
		begun = tx
		return nil
	})
	return begun, err
}

// read takes no lock. On PostgreSQL it uses a transaction at read committed, as a read
// at a default of serializable can fail others' writes.
func (s *Store[T]) read(ctx context.Context, work func(session) error) error {
	if s.table.postgres {
		return s.transact(ctx, work)
	}
	return s.retry(ctx, func() error { return work(s.on(s.db)) })
}

func (s *Store[T]) transact(ctx context.Context, work func(session) error) error {
	return s.retry(ctx, func() error {
		tx, err := s.db.Begin(ctx, s.table.postgres)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback(ctx) }()
		if err := work(s.on(tx)); err != nil {
			return err
		}
		return tx.Commit(ctx)
	})
}

// retry waits out SQLite's lock, whether or not the connection has a busy timeout. It tries
// once more after a pooler has broken a statement, which the adaptor has learnt from.
func (s *Store[T]) retry(ctx context.Context, work func() error) error {
	backoff := retry.Backoff{Min: time.Millisecond, Max: 20 * time.Millisecond}
	for {
		err := work()
		if pooler.Broke(err) {
			err = work()
		}
		if err == nil {
			return nil
		}
		if s.table.busy(err) && backoff.Wait(ctx) {
			continue
		}
		// Drivers differ in how they report a context that has ended.
		cause := ctx.Err()
		if cause != nil && !errors.Is(err, cause) {
			return fmt.Errorf("%w: %w", cause, err)
		}
		return err
	}
}
