package pgxstore_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/checkpoint/pgxstore"
	"github.com/pulsarseek/pulsarseek/checkpoint/storetest"
	"github.com/pulsarseek/pulsarseek/internal/testing/testpg"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
)

func TestMain(m *testing.M) { os.Exit(testpg.Main(m)) }

func open(t *testing.T, url string) *pgxpool.Pool {
	pool, err := pgxpool.New(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func TestConformance(t *testing.T) {
	pool := open(t, testpg.URL(t)+"&default_transaction_isolation=serializable")
	storetest.Run(t, func(t *testing.T) checkpoint.Store {
		store, err := pgxstore.New(pool, pgxstore.Options{Table: `a"; $1 '.é ` + filepath.Base(t.Name())})
		require.NoError(t, err)
		return store
	})
}

func TestTheExampleCopiesEachMessageOnceAndSkipsWhatTheDatabaseRefuses(t *testing.T) {
	client, stop := viewtest.Demo("tea=3", "jam=refused", "rye=4")
	defer stop()
	pool := open(t, testpg.URL(t))
	_, err := pool.Exec(t.Context(), `CREATE TABLE prices (item text, price text CHECK (price <> 'refused'))`)
	require.NoError(t, err)
	opts, err := copyingView(pool)
	require.NoError(t, err)
	opts.Retry, opts.SkipFailed = projection.Attempts(1), func(e *projection.HandlerError) bool { return e.Message.Key() == "jam" }
	for range 2 {
		viewtest.CatchUp(t, client, opts).Stop(t)
	}
	var items string
	require.NoError(t, pool.QueryRow(t.Context(), `SELECT string_agg(item, ' ' ORDER BY item) FROM prices`).Scan(&items))
	assert.Equal(t, "rye tea", items)
}

func TestAHandlerThatEndsItsTransactionStopsTheRun(t *testing.T) {
	client, stop := viewtest.Demo("tea=3")
	defer stop()
	store, err := pgxstore.New(open(t, testpg.URL(t)), pgxstore.Options{})
	require.NoError(t, err)
	opts := viewtest.Options("prices", nil)
	opts.Store, opts.HandleIn = store, store.Handler(func(ctx context.Context, tx pgx.Tx, _ []reader.Message) error { return tx.Commit(ctx) })
	assert.ErrorContains(t, viewtest.Start(t, client, opts).Result(t), "committed or rolled back")
}

func TestAHandlerOfAnotherStoreIsRefused(t *testing.T) {
	client, stop := viewtest.Demo()
	defer stop()
	pool := open(t, testpg.URL(t))
	opts, err := copyingView(pool)
	require.NoError(t, err)
	opts.Store, err = pgxstore.New(pool, pgxstore.Options{Table: "other"})
	require.NoError(t, err)
	_, err = projection.New(client, opts)
	assert.ErrorContains(t, err, "another store than Options.Store")
}
