package checkpoint

import (
	"context"
	"slices"
	"sync"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
)

// A TxHandler is a handler of messages that writes in the transactions of a store's
// database, so that its work and the checkpoint commit together. Package pgxstore
// makes one. Fill one in yourself for another driver.
type TxHandler struct {
	// Store is the store whose transactions these are.
	Store Store
	// Begin starts a transaction.
	Begin func(ctx context.Context) (Tx, error)
	// ErrEnded is the error by which the driver says that a transaction has ended already.
	ErrEnded error
}

// A Tx is one attempt to apply a batch together with its checkpoint.
type Tx interface {
	// Handle calls the handler within the transaction, and returns its error.
	Handle(ctx context.Context, batch []position.Message) error
	// Store is the store as seen from inside the transaction.
	Store() Store
	// Commit makes the handler's work and the saves durable, or neither.
	Commit(ctx context.Context) error
	// Rollback fails if the transaction is lost or has ended.
	Rollback(ctx context.Context) error
}

// Begin starts a transaction of h, whose Store must be t's. Its Commit first saves set, all
// of which t must own. The caller must call Rollback in the end, also after Commit.
func (t *Tracker) Begin(ctx context.Context, h *TxHandler, set position.Set) (Tx, error) {
	t.mu.Lock()
	t.transactions.begin(mark.Set(set))
	t.mu.Unlock()
	end := sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.transactions.end(mark.Set(set))
	})

	if err := t.awaitSaves(ctx, mark.Set(set).Names()); err != nil {
		end()
		return nil, err
	}
	tx, err := h.Begin(ctx)
	if err != nil {
		end()
		return nil, err
	}
	return trackedTx{Tx: tx, tracker: t, set: mark.Set(set), end: end}, nil
}

// awaitSaves returns once no Save of the partitions is under way. A transaction at repeatable read
// or above could not write a row that such a Save had changed since the transaction began.
func (t *Tracker) awaitSaves(ctx context.Context, partitions []layout.Name) error {
	for {
		t.mu.Lock()
		isSaving := slices.ContainsFunc(partitions, t.saves.has)
		saveEnded := t.saveEnded
		t.mu.Unlock()
		if !isSaving {
			return nil
		}
		select {
		case <-saveEnded:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A trackedTx is a Tx that saves set as it commits.
type trackedTx struct {
	Tx
	tracker *Tracker
	set     mark.Set
	end     func()
}

func (tx trackedTx) Commit(ctx context.Context) error {
	defer tx.end()
	t := tx.tracker
	tokens := t.tokensOf(tx.set)
	if err := tx.Store().Save(ctx, t.view.Name, tokens, position.Set(tx.set)); err != nil {
		return err
	}
	if err := tx.Tx.Commit(ctx); err != nil {
		return err
	}
	t.noteSaved(tx.set, tokens)
	return nil
}

func (tx trackedTx) Rollback(ctx context.Context) error {
	defer tx.end()
	return tx.Tx.Rollback(ctx)
}

// underWay counts some kind of write for each partition, by its Key.
type underWay map[layout.Name]int

func (u underWay) has(partition layout.Name) bool { return u[partition.Key()] > 0 }

func (u underWay) begin(set mark.Set) {
	for part := range set.All() {
		u[part.Partition.Key()]++
	}
}

func (u underWay) end(set mark.Set) {
	for part := range set.All() {
		key := part.Partition.Key()
		u[key]--
		if u[key] == 0 {
			delete(u, key)
		}
	}
}
