package projection_test

import (
	"context"
	"database/sql"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/checkpoint/sqlstore"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
)

// addUp is not idempotent: a repeat makes a second row.
func addUp(ctx context.Context, tx *sql.Tx, batch []reader.Message) error {
	for _, m := range batch {
		if _, err := tx.ExecContext(ctx, `INSERT INTO seen VALUES (?)`, testbroker.Number(m)); err != nil {
			return err
		}
	}
	return nil
}

// inSQLite makes the view a table, and returns a function that lists it.
func (f *fixture) inSQLite() (rows func() []int) {
	db, err := sql.Open("sqlite", filepath.Join(f.t.TempDir(), "view.db")+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)")
	require.NoError(f.t, err)
	f.t.Cleanup(func() { assert.NoError(f.t, db.Close()) })
	_, err = db.Exec(`CREATE TABLE seen (n INTEGER)`)
	require.NoError(f.t, err)
	f.opts.Store, err = sqlstore.New(db, sqlstore.Options{Dialect: sqlstore.SQLite})
	require.NoError(f.t, err)
	f.opts.Handle, f.opts.HandleTx = nil, addUp
	return func() (numbers []int) {
		rows, err := db.Query(`SELECT n FROM seen ORDER BY n`)
		require.NoError(f.t, err)
		defer rows.Close()
		for n := 0; rows.Next(); numbers = append(numbers, n) {
			require.NoError(f.t, rows.Scan(&n))
		}
		require.NoError(f.t, rows.Err())
		return numbers
	}
}

// failAfterWriting makes a batch that holds message n fail once it is written.
func (f *fixture) failAfterWriting(n int) {
	f.opts.Retry = atOnce(2)
	f.opts.HandleTx = func(ctx context.Context, tx *sql.Tx, batch []reader.Message) error {
		if err := addUp(ctx, tx, batch); err != nil {
			return err
		}
		if slices.ContainsFunc(batch, func(m reader.Message) bool { return testbroker.Number(m) == n }) {
			panic(errBroken)
		}
		return nil
	}
}

func TestAFailedBatchLeavesNothingAndTheNextRunIsExact(t *testing.T) {
	f := setUp(t, 3)
	f.send(300)
	rows := f.inSQLite()
	f.opts.Workers, f.opts.MaxBatch = 2, 7
	f.failAfterWriting(151)
	var failed *projection.HandlerError
	require.ErrorAs(t, f.start().Result(t), &failed)
	assert.Equal(t, 151, testbroker.Number(failed.Message))
	assert.NotContains(t, rows(), 151)

	f.opts.HandleTx = addUp
	f.catchUp()
	assert.Equal(t, testbroker.Numbers(0, 300), rows())
}

func TestASkipInATransactionDropsOneMessage(t *testing.T) {
	f := setUp(t, 0)
	f.send(30)
	rows := f.inSQLite()
	f.failAfterWriting(13)
	f.opts.SkipFailed = func(*projection.HandlerError) bool { return true }
	f.opts.Filter = func(m reader.Message) bool { return testbroker.Number(m) < 20 }
	f.catchUp()
	assert.Equal(t, slices.Delete(testbroker.Numbers(0, 20), 13, 14), rows())
	assert.True(t, f.saved().Covers(f.through(29)))
}

func TestAFencedBatchIsRolledBack(t *testing.T) {
	f := setUp(t, 0)
	rows := f.inSQLite()
	stale, fresh := f.catchUp(), f.catchUp()
	f.send(10)
	require.ErrorIs(t, stale.Result(t), checkpoint.ErrFenced)
	require.NoError(t, fresh.WaitForHead(f.ctx))
	assert.Equal(t, testbroker.Numbers(0, 10), rows())
}

func TestAHandlerThatCommitsByItselfStopsTheRun(t *testing.T) {
	f := setUp(t, 0)
	f.send(1)
	f.inSQLite()
	f.opts.HandleTx = func(_ context.Context, tx *sql.Tx, _ []reader.Message) error { return tx.Commit() }
	assert.ErrorContains(t, f.start().Result(t), "leave that to the projection")
}

func TestAFailureAtCommitThatKeepsComingStopsTheRun(t *testing.T) {
	f := setUp(t, 0)
	f.send(1)
	db, err := sql.Open("sqlite", t.TempDir()+"/view.db?_pragma=busy_timeout(60000)&_pragma=foreign_keys(1)")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	_, err = db.Exec(`CREATE TABLE known (n INTEGER PRIMARY KEY);
		CREATE TABLE seen (n INTEGER REFERENCES known DEFERRABLE INITIALLY DEFERRED)`)
	require.NoError(t, err)
	f.opts.Store, err = sqlstore.New(db, sqlstore.Options{})
	require.NoError(t, err)
	var calls atomic.Int32
	f.opts.Handle, f.opts.Retry = nil, atOnce(1)
	f.opts.HandleTx = func(ctx context.Context, tx *sql.Tx, batch []reader.Message) error {
		calls.Add(1)
		return addUp(ctx, tx, batch)
	}
	f.opts.SkipFailed = func(*projection.HandlerError) bool { return true }
	assert.ErrorContains(t, f.start().Result(t), position.Of(f.sent[0]).String())
	assert.EqualValues(t, 3, calls.Load())
	assert.False(t, f.saved().Covers(f.through(0)))
}
