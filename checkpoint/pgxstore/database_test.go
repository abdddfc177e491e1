package pgxstore_test

import (
	"context"
	"database/sql"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/checkpoint/pgxstore"
	"github.com/pulsarseek/pulsarseek/checkpoint/sqlstore"
	"github.com/pulsarseek/pulsarseek/checkpoint/storetest"
	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/testpg"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
)

// These tests are of how a database is set up, and run through both stores for PostgreSQL.

// An exec runs a statement in a batch's transaction.
type exec func(statement string, args ...any) error

// A driver gives opts a store in a table of the database at url, and a handler that calls handle.
type driver func(t *testing.T, opts *projection.Options, url, table string, handle func(exec, []reader.Message) error) checkpoint.Store

func withSQL(t *testing.T, opts *projection.Options, url, table string, handle func(exec, []reader.Message) error) checkpoint.Store {
	store, err := sqlstore.New(testpg.Open(t, url), sqlstore.Options{Table: table})
	require.NoError(t, err)
	opts.Store = store
	opts.HandleTx = func(ctx context.Context, tx *sql.Tx, batch []reader.Message) error {
		return handle(func(statement string, args ...any) error {
			_, err := tx.ExecContext(ctx, statement, args...)
			return err
		}, batch)
	}
	return store
}

func withPgx(t *testing.T, opts *projection.Options, url, table string, handle func(exec, []reader.Message) error) checkpoint.Store {
	store, err := pgxstore.New(open(t, url+"&pool_max_conns=10"), pgxstore.Options{Table: table})
	require.NoError(t, err)
	opts.HandleIn = store.Handler(func(ctx context.Context, tx pgx.Tx, batch []reader.Message) error {
		return handle(func(statement string, args ...any) error {
			_, err := tx.Exec(ctx, statement, args...)
			return err
		}, batch)
	})
	return store
}

func onBothDrivers(t *testing.T, test func(*testing.T, driver)) {
	t.Run("sqlstore", func(t *testing.T) { test(t, withSQL) })
	t.Run("pgxstore", func(t *testing.T) { test(t, withPgx) })
}

// A copying is a view of 8 partitions and as many workers, that makes a row of each message.
type copying struct {
	t      *testing.T
	broker *testbroker.Broker
	db     *sql.DB
	opts   projection.Options
	// failures counts the saves that have failed, of which so many are allowed.
	failures atomic.Int32
	allowed  int32
}

const copied = 800

func newCopying(t *testing.T, url string) *copying {
	c := &copying{t: t, broker: scenario.InMemory(pulsartest.New(t, pulsartest.Options{})), db: testpg.Open(t, url)}
	_, err := c.db.ExecContext(t.Context(), "CREATE TABLE seen (n integer)")
	require.NoError(t, err)
	c.broker.CreateTopic(t, "orders", 8)
	c.broker.Send(t, "orders", testbroker.Messages{Count: copied})
	c.opts = projection.Options{Name: "copy", Topics: []string{"orders"}, Workers: 8, MaxBatch: 5}
	c.opts.Hooks.Saved = func(err error) {
		if err != nil {
			t.Log(err)
			c.failures.Add(1)
		}
	}
	return c
}

// insert has no argument, so that pgx prepares nothing for it.
func insert(run exec, batch []reader.Message) error {
	for _, m := range batch {
		if err := run("INSERT INTO seen VALUES (" + strconv.Itoa(testbroker.Number(m)) + ")"); err != nil {
			return err
		}
	}
	return nil
}

// requireExact runs the view until it is caught up.
func (c *copying) requireExact() {
	view := viewtest.Start(c.t, c.broker.Client(c.t), c.opts)
	viewtest.Await(c.t, "the view has caught up", func() bool { return view.Status().CaughtUp || c.failures.Load() > c.allowed })
	require.LessOrEqual(c.t, c.failures.Load(), c.allowed)
	view.Stop(c.t)
	var rows, distinct int
	require.NoError(c.t, c.db.QueryRowContext(c.t.Context(), "SELECT count(*), count(DISTINCT n) FROM seen").Scan(&rows, &distinct))
	assert.Equal(c.t, copied, rows)
	assert.Equal(c.t, copied, distinct)
}

func TestWorkersDoNotConflictWhereTheDefaultIsolationIsSerializable(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, use driver) {
		url := testpg.URL(t)
		c := newCopying(t, url)
		c.opts.SaveEvery = 1
		use(t, &c.opts, url+"&default_transaction_isolation=serializable", "", func(run exec, batch []reader.Message) error {
			const stillSerializable = "DO $$ BEGIN ASSERT current_setting('transaction_isolation') = 'serializable'; END $$"
			assert.NoError(t, run(stillSerializable))
			return insert(run, batch)
		})
		c.requireExact()
	})
}

func TestTheStoresWorkBehindPgBouncer(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, use driver) {
		url := testpg.URL(t)
		pooled := testpg.Pooled(t, url)
		storetest.Run(t, func(t *testing.T) checkpoint.Store {
			return use(t, new(projection.Options), pooled, filepath.Base(t.Name()), nil)
		})
		c := newCopying(t, url)
		for range 2 {
			store := use(t, &c.opts, pooled, "", insert)
			_, learnsByFailing := store.(*sqlstore.Store)
			if learnsByFailing {
				c.allowed += int32(c.opts.Workers) // the batches that are under way then
			}
			c.requireExact()
		}
	})
}

func TestAHandlersStatementThatPgBouncerBreaksNamesTheRemedy(t *testing.T) {
	insertPrepared := func(run exec, batch []reader.Message) error {
		for _, m := range batch {
			if err := run("INSERT INTO seen VALUES ($1)", testbroker.Number(m)); err != nil {
				return err
			}
		}
		return nil
	}
	onBothDrivers(t, func(t *testing.T, use driver) {
		url := testpg.URL(t)
		pooled := testpg.Pooled(t, url)
		c := newCopying(t, url)
		const remedy = "default_query_exec_mode=exec"

		broken := c.opts
		broken.Hooks, broken.Retry = projection.Hooks{}, projection.Attempts(1)
		broken.SkipFailed = func(*projection.HandlerError) bool { return true }
		use(t, &broken, pooled, "", insertPrepared)
		err := viewtest.Start(t, c.broker.Client(t), broken).Result(t)
		require.ErrorAs(t, err, new(*pgconn.PgError))
		require.ErrorContains(t, err, remedy)

		use(t, &c.opts, pooled+"&"+remedy, "", insertPrepared)
		c.requireExact()
	})
}
