package sqlstore

import (
	"context"
	"database/sql"
)

// A querier is a *sql.DB or a *sql.Tx, as package sqltable wants it.
type querier[Q interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}] struct{ inner Q }

func (q querier[Q]) Exec(ctx context.Context, statement string, args ...any) error {
	_, err := q.inner.ExecContext(ctx, statement, args...)
	return err
}

func (q querier[Q]) Collect(ctx context.Context, into map[string]string, query string, args ...any) error {
	rows, err := q.inner.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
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
	return transaction{querier[*sql.Tx]{tx}}, err
}

type transaction struct{ querier[*sql.Tx] }

func (t transaction) Commit(context.Context) error   { return t.inner.Commit() }
func (t transaction) Rollback(context.Context) error { return t.inner.Rollback() }
