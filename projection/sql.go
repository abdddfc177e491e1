package projection

import (
	"context"
	"database/sql"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/reader"
)

// sqlStore is what HandleTx needs of a Store.
type sqlStore interface {
	checkpoint.Store
	Begin(ctx context.Context) (*sql.Tx, error)
	In(tx *sql.Tx) checkpoint.Store
}

// A sqlTransaction is a checkpoint.Tx of database/sql.
type sqlTransaction struct {
	tx     *sql.Tx
	store  sqlStore
	handle func(context.Context, *sql.Tx, []reader.Message) error
}

// sqlHandler is HandleTx in the form of HandleIn.
func sqlHandler(store sqlStore, handle func(context.Context, *sql.Tx, []reader.Message) error) *checkpoint.TxHandler {
	begin := func(ctx context.Context) (checkpoint.Tx, error) {
		tx, err := store.Begin(ctx)
		return sqlTransaction{tx, store, handle}, err
	}
	return &checkpoint.TxHandler{Store: store, Begin: begin, ErrEnded: sql.ErrTxDone}
}

func (t sqlTransaction) Handle(ctx context.Context, batch []reader.Message) error {
	return t.handle(ctx, t.tx, batch)
}

func (t sqlTransaction) Store() checkpoint.Store          { return t.store.In(t.tx) }
func (t sqlTransaction) Commit(ctx context.Context) error { return retry.Detach(ctx, t.tx.Commit) }
func (t sqlTransaction) Rollback(context.Context) error   { return t.tx.Rollback() }
