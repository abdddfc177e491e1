package sqlstore

import (
	"context"
	"crypto/rand"
	"database/sql"
	"sync/atomic"

	"github.com/pulsarseek/pulsarseek/internal/pooler"
)

// A querier is a *sql.DB or a *sql.Tx, as package sqltable wants it.
//
// A driver may keep the statements that it has prepared, which a pooler breaks, and database/sql
// has no way to forbid that. So once it has happened, each statement is prepared and closed
// again within its transaction.
type querier[Q interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}] struct {
	inner        Q
	behindPooler *atomic.Bool // shared by all of a store's queriers
}

func (q querier[Q]) Exec(ctx context.Context, statement string, args ...any) error {
	if q.behindPooler.Load() {
		return q.prepared(ctx, statement, func(prepared *sql.Stmt) error {
			_, err := prepared.ExecContext(ctx, args...)
			return err
		})
	}
	_, err := q.inner.ExecContext(ctx, statement, args...)
	return q.noting(err)
}

func (q querier[Q]) Collect(ctx context.Context, into map[string]string, query string, args ...any) error {
	if q.behindPooler.Load() {
		return q.prepared(ctx, query, func(prepared *sql.Stmt) error {
			rows, err := prepared.QueryContext(ctx, args...)
			if err != nil {
				return err
			}
			return collect(rows, into)
		})
	}
	rows, err := q.inner.QueryContext(ctx, query, args...)
	if err == nil {
		err = collect(rows, into)
	}
	return q.noting(err)
}

func (q querier[Q]) prepared(ctx context.Context, statement string, use func(*sql.Stmt) error) error {
	// pgx names a statement by its text. The comment keeps it from meeting one that a cancelled transaction has left.
	prepared, err := q.inner.PrepareContext(ctx, statement+" /* "+rand.Text()+" */")
	if err != nil {
		return q.noting(err)
	}
	defer func() { _ = prepared.Close() }()
	return q.noting(use(prepared))
}

func (q querier[Q]) noting(err error) error {
	if pooler.Broke(err) {
		q.behindPooler.Store(true)
	}
	return pooler.Explain(err)
}

func collect(rows *sql.Rows, into map[string]string) error {
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var key, value string
		if err := rows.Scan(&key, &value); err != nil {
			return err
		}
		into[key] = value
	}
	return rows.Err()
}

type database struct{ querier[*sql.DB] }

func (d database) Begin(ctx context.Context, readCommitted bool) (transaction, error) {
	var opts sql.TxOptions
	if readCommitted {
		opts.Isolation = sql.LevelReadCommitted
	}
	tx, err := d.inner.BeginTx(ctx, &opts)
	return d.wrap(tx), err
}

func (d database) wrap(tx *sql.Tx) transaction {
	return transaction{querier[*sql.Tx]{tx, d.behindPooler}}
}

type transaction struct{ querier[*sql.Tx] }

func (t transaction) Commit(context.Context) error   { return t.inner.Commit() }
func (t transaction) Rollback(context.Context) error { return t.inner.Rollback() }
