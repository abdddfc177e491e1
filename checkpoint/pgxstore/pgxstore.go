// Package pgxstore keeps checkpoints in PostgreSQL through a *pgxpool.Pool, and
// gives a projection's handler a pgx.Tx, for CopyFrom and batches.
//
// The table and its rules are those of package sqlstore, so either can take over
// from the other, and the pulsarseek command reads both.
//
// Its own statements work behind PgBouncer in transaction mode. For your handler's to
// work there, add default_query_exec_mode=exec to the pool's URL.
package pgxstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/checkpoint/internal/sqltable"
	"github.com/pulsarseek/pulsarseek/position"
)

// Options mean what they do in sqlstore.Options. The zero value works.
type Options struct {
	Table       string
	Schema      string
	IdleTimeout time.Duration
}

// Store is a checkpoint.Store in a PostgreSQL table. It is safe for concurrent use.
type Store struct {
	methods
	db    database
	table *sqltable.Store[transaction]
}

// methods embeds those of a checkpoint.Store without exporting a field.
type methods = checkpoint.Store

// New returns a store in pool, which stays the caller's to close. It only checks
// opts, and does not touch the database.
func New(pool *pgxpool.Pool, opts Options) (*Store, error) {
	if pool == nil {
		return nil, errors.New("pgxstore: the pool is nil: pass the result of pgxpool.New")
	}
	db := database{querier[*pgxpool.Pool]{pool, new(route)}}
	table, err := sqltable.New(db,
		sqltable.Options{Postgres: true, Table: opts.Table, Schema: opts.Schema, IdleTimeout: opts.IdleTimeout})
	if err != nil {
		return nil, fmt.Errorf("pgxstore: %w", err)
	}
	return &Store{table, db, table}, nil
}

// In returns the store as seen from inside tx, as sqlstore's In does.
func (s *Store) In(tx pgx.Tx) checkpoint.Store { return s.table.In(s.db.wrap(tx)) }

// Handler returns the value for projection.Options.HandleIn. It brings s along, so
// Options.Store need not be set. A position.Message is a reader.Message.
//
// What handle writes through tx commits together with the checkpoint. It must not
// end tx, and must close the rows and batch results that it opens.
func (s *Store) Handler(handle func(ctx context.Context, tx pgx.Tx, batch []position.Message) error) *checkpoint.TxHandler {
	if handle == nil {
		return nil
	}
	begin := func(ctx context.Context) (checkpoint.Tx, error) {
		tx, err := s.table.Begin(ctx)
		return batchTransaction{tx, s, handle}, err
	}
	return &checkpoint.TxHandler{Store: s, Begin: begin, ErrEnded: pgx.ErrTxClosed}
}
