package pgxstore

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/position"
)

// A querier is a pool or a transaction, as package sqltable wants it.
type querier[Q interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}] struct{ inner Q }

func (q querier[Q]) Exec(ctx context.Context, statement string, args ...any) error {
	_, err := q.inner.Exec(ctx, statement, args...)
	return err
}

func (q querier[Q]) Collect(ctx context.Context, into map[string]string, query string, args ...any) error {
	rows, err := q.inner.Query(ctx, query, args...)
	if err != nil {
		return err
	}
	var key, value string
	_, err = pgx.ForEachRow(rows, []any{&key, &value}, func() error {
		into[key] = value
		return nil
	})
	return err
}

type database struct{ querier[*pgxpool.Pool] }

func (d database) Begin(ctx context.Context, readCommitted bool) (transaction, error) {
	var opts pgx.TxOptions
	if readCommitted {
		opts.IsoLevel = pgx.ReadCommitted
	}
	tx, err := d.inner.BeginTx(ctx, opts)
	return transaction{querier[pgx.Tx]{tx}}, err
}

type transaction struct{ querier[pgx.Tx] }

func (t transaction) Commit(ctx context.Context) error   { return t.inner.Commit(ctx) }
func (t transaction) Rollback(ctx context.Context) error { return t.inner.Rollback(ctx) }

// A batchTransaction is a checkpoint.Tx.
type batchTransaction struct {
	transaction
	store  *Store
	handle func(context.Context, pgx.Tx, []position.Message) error
}

func (t batchTransaction) Handle(ctx context.Context, batch []position.Message) error {
	return t.handle(ctx, t.inner, batch)
}

func (t batchTransaction) Store() checkpoint.Store { return t.store.In(t.inner) }
