// Package txn is what a projection needs of a database to handle each message exactly once.
package txn

import (
	"context"
	"errors"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/reader"
)

// A Transaction is one attempt to apply a batch together with its checkpoint.
type Transaction interface {
	// Handle returns the handler's error.
	Handle(ctx context.Context, batch []reader.Message) error
	// Store saves within the transaction.
	Store() checkpoint.Store
	// Commit makes the save and the handler's work durable, or neither.
	Commit(ctx context.Context) error
	// Rollback fails if the transaction is lost or has ended.
	Rollback(ctx context.Context) error
}

// A Handler is the inside of a projection.TxHandler.
type Handler struct {
	begin func(ctx context.Context) (Transaction, error)
	ended error
}

// NewHandler takes the error by which the driver says that a transaction has ended already.
func NewHandler(begin func(ctx context.Context) (Transaction, error), ended error) *Handler {
	return &Handler{begin, ended}
}

// Begin starts a Transaction.
func (h *Handler) Begin(ctx context.Context) (Transaction, error) { return h.begin(ctx) }

var errEnded = retry.NewPermanent("HandleTx committed or rolled back its transaction, so the view may differ from its checkpoint: " +
	"leave that to the projection, and rebuild the view")

// Blame turns the error of a transaction that the handler has ended into one that says so.
func (h *Handler) Blame(err error) error {
	if errors.Is(err, h.ended) {
		return errEnded
	}
	return err
}
