package projection

import (
	"context"
	"database/sql"
	"errors"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
)

var errTxEnded = retry.NewPermanent("HandleTx committed or rolled back its transaction, so the view may differ from its checkpoint: " +
	"leave that to the projection, and rebuild the view")

// sqlStore is what HandleTx needs of a Store.
type sqlStore interface {
	Begin(ctx context.Context) (*sql.Tx, error)
	In(tx *sql.Tx) checkpoint.Store
}

// A sqlTransaction is a transaction of database/sql.
type sqlTransaction struct {
	tx   *sql.Tx
	opts *Options
}

func beginSQL(ctx context.Context, opts *Options) (transaction, error) {
	tx, err := opts.Store.(sqlStore).Begin(ctx)
	return sqlTransaction{tx, opts}, err
}

func (t sqlTransaction) Handle(ctx context.Context, batch []reader.Message) (err error) {
	defer catch(&err)
	return t.opts.HandleTx(ctx, t.tx, batch)
}

func (t sqlTransaction) Commit(ctx context.Context, tokens checkpoint.Tokens, set position.Set) error {
	err := t.opts.Store.(sqlStore).In(t.tx).Save(ctx, t.opts.Name, tokens, set)
	if err == nil {
		err = retry.Detach(ctx, t.tx.Commit)
	}
	return blameHandler(err)
}

func (t sqlTransaction) Rollback() error { return blameHandler(t.tx.Rollback()) }

func blameHandler(err error) error {
	if errors.Is(err, sql.ErrTxDone) {
		return errTxEnded
	}
	return err
}
