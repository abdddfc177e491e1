package sqlstore_test

import (
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/checkpoint/sqlstore"
	"github.com/pulsarseek/pulsarseek/internal/testing/testpg"
	"github.com/pulsarseek/pulsarseek/position"
)

func prepareCounter(t *testing.T, db *sql.DB, store *sqlstore.Store, partitions ...string) checkpoint.Tokens {
	execute(t, db, "CREATE TABLE counted (n INTEGER)")
	return claim(t, store, partitions...)
}

// count adds a row and saves set, and leaves the transaction open.
func count(t *testing.T, store *sqlstore.Store, tokens checkpoint.Tokens, set position.Set) *sql.Tx {
	tx, err := store.Begin(t.Context())
	require.NoError(t, err)
	_, err = tx.ExecContext(t.Context(), "INSERT INTO counted VALUES (1)")
	require.NoError(t, err)
	require.NoError(t, store.In(tx).Save(t.Context(), view.Name, tokens, set))
	return tx
}

func requireState(t *testing.T, db *sql.DB, rows int, set position.Set) {
	t.Helper()
	var n int
	require.NoError(t, db.QueryRowContext(t.Context(), "SELECT count(*) FROM counted").Scan(&n))
	require.Equal(t, rows, n)
	r, err := newStore(t, db, sqlstore.Options{}).Load(t.Context(), view.Name)
	require.NoError(t, err)
	require.True(t, r.Set.Covers(set) && set.Covers(r.Set), "saved %v, want %v", r.Set, set)
}

func awaitBlockedSession(t *testing.T, db *sql.DB) {
	require.Eventually(t, func() bool {
		var blocked bool
		err := db.QueryRowContext(t.Context(),
			"SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'").Scan(&blocked)
		return err == nil && blocked
	}, time.Minute, 5*time.Millisecond)
}

func TestWritesAndCheckpointCommitTogether(t *testing.T) {
	onBoth(t, func(t *testing.T, db *sql.DB) {
		store := newStore(t, db, sqlstore.Options{})
		tokens := prepareCounter(t, db, store, p0)
		require.NoError(t, count(t, store, tokens, through(t, p0, 1)).Commit())
		tx := count(t, store, tokens, through(t, p0, 2))
		requireState(t, db, 1, through(t, p0, 1))
		require.NoError(t, tx.Rollback())
		requireState(t, db, 1, through(t, p0, 1))

		claim(t, store, p0)
		tx, err := store.Begin(t.Context())
		require.NoError(t, err)
		require.ErrorIs(t, store.In(tx).Save(t.Context(), view.Name, tokens, through(t, p0, 2)), checkpoint.ErrFenced)
		require.NoError(t, tx.Rollback())
	})
}

func TestRebuildIsOneTransaction(t *testing.T) {
	onBoth(t, func(t *testing.T, db *sql.DB) {
		db.SetMaxOpenConns(1)
		store := newStore(t, db, sqlstore.Options{})
		require.NoError(t, count(t, store, prepareCounter(t, db, store, p0), through(t, p0, 1)).Commit())
		rebuild := func() *sql.Tx {
			tx, err := db.BeginTx(t.Context(), nil)
			require.NoError(t, err)
			require.NoError(t, store.In(tx).Rewind(t.Context(), view, position.Set{}))
			_, err = tx.ExecContext(t.Context(), "DELETE FROM counted")
			require.NoError(t, err)
			return tx
		}
		require.NoError(t, rebuild().Rollback())
		requireState(t, db, 1, through(t, p0, 1))
		require.NoError(t, rebuild().Commit())
		requireState(t, db, 0, position.Set{})
	})
}

func TestTransactionInDoubtIsWaitedFor(t *testing.T) {
	for _, commits := range []bool{true, false} {
		db := openPostgres(t)
		store := newStore(t, db, sqlstore.Options{IdleTimeout: time.Hour})
		tokens := prepareCounter(t, db, store, p0)
		tx := count(t, store, tokens, through(t, p0, 1))
		found := make(chan position.Set, 1)
		go func() {
			r, _, err := store.Claim(t.Context(), view, []string{p0}, position.Set{})
			assert.NoError(t, err)
			found <- r.Set
		}()
		awaitBlockedSession(t, db)
		if commits {
			require.NoError(t, tx.Commit())
		} else {
			require.NoError(t, tx.Rollback())
		}
		require.Equal(t, commits, (<-found).Covers(through(t, p0, 1)))
	}
}

func TestOpenTransactionHoldsUpNoOtherPartition(t *testing.T) {
	db := openPostgres(t)
	store := newStore(t, db, sqlstore.Options{IdleTimeout: time.Hour})
	tx := count(t, store, prepareCounter(t, db, store, p0), through(t, p0, 1))
	require.NoError(t, count(t, store, claim(t, store, p1), through(t, p1, 2)).Commit())
	require.NoError(t, tx.Commit())
	requireState(t, db, 2, through(t, p0, 1).Merge(through(t, p1, 2)))
}

func TestFrozenOwnerLosesItsLocksAndItsTransaction(t *testing.T) {
	db := openPostgres(t)
	store := newStore(t, db, sqlstore.Options{})
	tokens := prepareCounter(t, db, store, p0)
	frozen := count(t, newStore(t, db, sqlstore.Options{IdleTimeout: 2 * time.Second}), tokens, through(t, p0, 1))
	claim(t, store, p0)
	require.Error(t, frozen.Commit())
	requireState(t, db, 0, position.Set{})
}

func TestOldSnapshotCannotHideAClaim(t *testing.T) {
	db := openPostgres(t)
	store := newStore(t, db, sqlstore.Options{})
	tokens := prepareCounter(t, db, store, p0)
	tx, err := db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	require.NoError(t, err)
	_, err = tx.ExecContext(t.Context(), "INSERT INTO counted VALUES (1)")
	require.NoError(t, err)
	claim(t, store, p0)
	require.ErrorContains(t, store.In(tx).Save(t.Context(), view.Name, tokens, through(t, p0, 1)), "could not serialize")
	require.NoError(t, tx.Rollback())
}

func TestTokensAndCheckpointSurviveADatabaseCrash(t *testing.T) {
	server := testpg.Private(t)
	db := testpg.Open(t, server.URL(t))
	db.SetMaxIdleConns(0)
	store := newStore(t, db, sqlstore.Options{})
	tokens := prepareCounter(t, db, store, p0)
	require.NoError(t, count(t, store, tokens, through(t, p0, 1)).Commit())
	tx := count(t, store, tokens, through(t, p0, 2))
	server.Restart(t)
	require.Error(t, tx.Commit())

	require.NoError(t, count(t, store, tokens, through(t, p0, 2)).Rollback(), "the tokens still hold")
	record, tokens, err := store.Claim(t.Context(), view, []string{p0}, position.Set{})
	require.NoError(t, err)
	require.False(t, record.Set.Covers(through(t, p0, 2)))
	require.NoError(t, count(t, store, tokens, through(t, p0, 2)).Commit())
	requireState(t, db, 2, through(t, p0, 2))
}

func TestSerializableSavesOfDifferentPartitionsDoNotConflict(t *testing.T) {
	db := testpg.Open(t, testpg.URL(t)+"&default_transaction_isolation=serializable")
	store := newStore(t, db, sqlstore.Options{})
	tokens := prepareCounter(t, db, store, p0, p1)
	first := count(t, store, checkpoint.Tokens{p0: tokens[p0]}, through(t, p0, 1))
	second := count(t, store, checkpoint.Tokens{p1: tokens[p1]}, through(t, p1, 2))
	require.NoError(t, first.Commit())
	require.NoError(t, second.Commit())
	requireState(t, db, 2, through(t, p0, 1).Merge(through(t, p1, 2)))
}

func TestAFencedSerializableSaveLeavesNoRow(t *testing.T) {
	db := testpg.Open(t, testpg.URL(t)+"&default_transaction_isolation=serializable")
	store := newStore(t, db, sqlstore.Options{})
	tokens := prepareCounter(t, db, store, p0)
	tokens[p1] = tokens[p0]
	tx, err := store.Begin(t.Context())
	require.NoError(t, err)
	require.ErrorIs(t, store.In(tx).Save(t.Context(), view.Name, tokens, through(t, p1, 1)), checkpoint.ErrFenced)
	require.NoError(t, tx.Commit())
	requireState(t, db, 0, position.Set{})
}
