// Package sqlstore keeps checkpoints in PostgreSQL or SQLite, through
// database/sql. It imports no driver: open the database with the one you use.
//
// The first claim or rewind creates the table. Each partition has a row of its
// own, so on PostgreSQL the owners of different partitions never wait for each
// other's saves.
//
// # Exactly once
//
// When the view is in the same database, write a batch and its checkpoint in one
// transaction: [Store.Begin], your writes, Save through [Store.In], Commit. If
// Save fails, roll back.
//
// If Commit fails, the transaction may still have committed. Call [Store.Claim]
// again: it waits until that transaction has ended one way or the other, which
// Load does not. Go on from the checkpoint that it returns, with the new tokens.
// Like any claim, this fences whoever has claimed the partitions meanwhile.
// Package projection does all this for you.
//
// # Isolation and poolers
//
// Your transactions run at the database's default isolation, and the store's own at read
// committed. Under serializable, saves of different partitions do not conflict.
//
// The store works behind PgBouncer in transaction mode. It notices when a statement that
// the driver has kept goes wrong, and keeps none from then on. That may cost the batches
// that are under way one more attempt. With pgx, your own statements need
// default_query_exec_mode=exec in the URL, which also spares the store that.
package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/checkpoint/internal/sqltable"
	"github.com/pulsarseek/pulsarseek/position"
)

// DefaultTable is the table's name when Options gives none.
const DefaultTable = sqltable.DefaultName

// A Dialect is a kind of database.
type Dialect string

// The dialects.
const (
	PostgreSQL Dialect = "postgresql"
	SQLite     Dialect = "sqlite"
)

func detect(db *sql.DB) Dialect {
	if strings.Contains(strings.ToLower(fmt.Sprintf("%T", db.Driver())), "sqlite") {
		return SQLite
	}
	return PostgreSQL
}

// Options say where the checkpoints are kept. The zero value works.
type Options struct {
	// Dialect is the kind of database. Zero means SQLite if the driver's type has
	// that in its name, and otherwise PostgreSQL. Set it if you wrap the driver.
	Dialect Dialect
	// Table is any name of up to 63 bytes; it is quoted. Zero means DefaultTable.
	Table string
	// Schema is a PostgreSQL schema, or an attached SQLite database, that exists.
	// Zero means the connection's default.
	Schema string
	// IdleTimeout is how long PostgreSQL lets a transaction that the store began or
	// wrote in wait for its next statement. It bounds the time for which a frozen or
	// vanished process keeps its locks. Zero means 30 seconds.
	IdleTimeout time.Duration
}

// Store is a checkpoint.Store in a SQL table. It is safe for concurrent use.
type Store struct {
	db    database
	table *sqltable.Store[transaction]
}

var _ checkpoint.Store = (*Store)(nil)

// New returns a store in db, which stays the caller's to close. It only checks
// opts, and does not touch the database.
func New(db *sql.DB, opts Options) (*Store, error) {
	if db == nil {
		return nil, errors.New("sqlstore: the database is nil: pass the result of sql.Open")
	}
	dialect := cmp.Or(opts.Dialect, detect(db))
	if dialect != PostgreSQL && dialect != SQLite {
		return nil, fmt.Errorf("sqlstore: unknown dialect %q: use sqlstore.PostgreSQL or sqlstore.SQLite", dialect)
	}
	adapted := database{querier[*sql.DB]{db, new(atomic.Bool)}}
	table, err := sqltable.New(adapted,
		sqltable.Options{Postgres: dialect == PostgreSQL, Table: opts.Table, Schema: opts.Schema, IdleTimeout: opts.IdleTimeout})
	if err != nil {
		return nil, fmt.Errorf("sqlstore: %w", err)
	}
	return &Store{adapted, table}, nil
}

// Names returns the names of the views in the table, sorted. It creates nothing.
func (s *Store) Names(ctx context.Context) (names []string, err error) {
	return s.table.Names(ctx)
}

// Load implements checkpoint.Store. It needs only the right to SELECT.
func (s *Store) Load(ctx context.Context, name string) (r checkpoint.Record, err error) {
	return s.table.Load(ctx, name)
}

// Claim implements checkpoint.Store. It waits for any open transaction that has
// saved one of the partitions, so the checkpoint that it returns is final. That
// settles a commit in doubt: its writes are there if the checkpoint covers them.
func (s *Store) Claim(ctx context.Context, view checkpoint.View, partitions []string, start position.Set) (
	r checkpoint.Record, tokens checkpoint.Tokens, err error,
) {
	return s.table.Claim(ctx, view, partitions, start)
}

// Save implements checkpoint.Store.
func (s *Store) Save(ctx context.Context, name string, tokens checkpoint.Tokens, set position.Set) error {
	return s.table.Save(ctx, name, tokens, set)
}

// Update implements checkpoint.Store. It waits for every open transaction that has saved for the view.
func (s *Store) Update(ctx context.Context, name string, change func(*checkpoint.Record) error) (checkpoint.Record, error) {
	return s.table.Update(ctx, name, change)
}

// Durable implements checkpoint.Store. It is true.
func (*Store) Durable() bool { return true }

// Rewind implements checkpoint.Store.
func (s *Store) Rewind(ctx context.Context, view checkpoint.View, to position.Set) error {
	return s.table.Rewind(ctx, view, to)
}

// Delete implements checkpoint.Store.
func (s *Store) Delete(ctx context.Context, name string) error {
	return s.table.Delete(ctx, name)
}

// Begin starts a transaction for a view's writes and their checkpoint. On
// PostgreSQL it is subject to Options.IdleTimeout from the start. On SQLite it
// waits for the write lock, so that no later statement fails for want of it.
func (s *Store) Begin(ctx context.Context) (tx *sql.Tx, err error) {
	begun, err := s.table.Begin(ctx)
	return begun.inner, err
}

// In returns the store as seen from inside tx, a transaction on the same
// database. Its changes commit or roll back with tx, and the partitions involved
// cannot be claimed until then. After any error, a fenced Save above all, roll
// tx back. Like tx, the result is for one goroutine at a time.
func (s *Store) In(tx *sql.Tx) checkpoint.Store { return s.table.In(s.db.wrap(tx)) }
