package pgxstore

import (
	"context"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/pooler"
	"github.com/pulsarseek/pulsarseek/position"
)

// A querier is a pool or a transaction, as package sqltable wants it.
type querier[Q interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}] struct {
	inner Q
	route *route
}

func (q querier[Q]) Exec(ctx context.Context, statement string, args ...any) error {
	_, err := q.inner.Exec(ctx, statement, q.route.withMode(args)...)
	return pooler.Explain(err)
}

func (q querier[Q]) Collect(ctx context.Context, into map[string]string, query string, args ...any) error {
	rows, err := q.inner.Query(ctx, query, q.route.withMode(args)...)
	if err != nil {
		return pooler.Explain(err)
	}
	var key, value string
	_, err = pgx.ForEachRow(rows, []any{&key, &value}, func() error {
		into[key] = value
		return nil
	})
	return pooler.Explain(err)
}

// A route says whether the pool's connections lead straight to PostgreSQL. Only then may
// pgx keep our statements prepared, which is faster, but which a pooler breaks.
type route struct{ isKnown, isDirect atomic.Bool }

// learn goes by the process ID that a connection was greeted with. A pooler makes one up.
func (r *route) learn(ctx context.Context, tx pgx.Tx) error {
	if r.isKnown.Load() {
		return nil
	}
	var pid uint32
	if err := tx.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeExec).Scan(&pid); err != nil {
		return err
	}
	r.isDirect.Store(pid == tx.Conn().PgConn().PID())
	r.isKnown.Store(true)
	return nil
}

func (r *route) withMode(args []any) []any {
	if r.isDirect.Load() {
		return args
	}
	return append([]any{pgx.QueryExecModeExec}, args...)
}

type database struct{ querier[*pgxpool.Pool] }

func (d database) Begin(ctx context.Context, readCommitted bool) (transaction, error) {
	var opts pgx.TxOptions
	if readCommitted {
		opts.IsoLevel = pgx.ReadCommitted
	}
	tx, err := d.inner.BeginTx(ctx, opts)
	if err != nil {
		return transaction{}, err
	}
	if err := d.route.learn(ctx, tx); err != nil {
		_ = tx.Rollback(ctx)
		return transaction{}, err
	}
	return d.wrap(tx), nil
}

func (d database) wrap(tx pgx.Tx) transaction { return transaction{querier[pgx.Tx]{tx, d.route}} }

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
