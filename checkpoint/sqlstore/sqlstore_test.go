package sqlstore_test

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/checkpoint/sqlstore"
	"github.com/pulsarseek/pulsarseek/checkpoint/storetest"
	"github.com/pulsarseek/pulsarseek/internal/testing/testpg"
	"github.com/pulsarseek/pulsarseek/position"
)

func TestMain(m *testing.M) { os.Exit(testpg.Main(m)) }

const (
	p0 = "persistent://public/default/orders-partition-0"
	p1 = "persistent://public/default/orders-partition-1"
)

var view = checkpoint.View{Name: "totals", Topics: []string{"orders"}, Definition: "1"}

func openSQLite(t *testing.T, parameters string) *sql.DB {
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "view.db")+"?_pragma=synchronous(off)"+parameters)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return db
}

func openPostgres(t *testing.T) *sql.DB { return testpg.Open(t, testpg.URL(t)) }

func onBoth(t *testing.T, test func(t *testing.T, db *sql.DB)) {
	t.Run("PostgreSQL", func(t *testing.T) { test(t, openPostgres(t)) })
	t.Run("SQLite", func(t *testing.T) { test(t, openSQLite(t, "")) })
}

func newStore(t *testing.T, db *sql.DB, opts sqlstore.Options) *sqlstore.Store {
	store, err := sqlstore.New(db, opts)
	require.NoError(t, err)
	return store
}

func through(t *testing.T, partition string, entry int64) position.Set {
	set, err := position.SetOf(partition, pulsar.NewMessageID(7, entry, -1, -1))
	require.NoError(t, err)
	return set
}

func claim(t *testing.T, store checkpoint.Store, partitions ...string) checkpoint.Tokens {
	_, tokens, err := store.Claim(t.Context(), view, partitions, position.Set{})
	require.NoError(t, err)
	return tokens
}

func execute(t *testing.T, db *sql.DB, statement string) {
	_, err := db.ExecContext(t.Context(), statement)
	require.NoError(t, err)
}

func TestConformance(t *testing.T) {
	// Each check gets a table of its own, whose name must be quoted to work.
	suite := func(db *sql.DB, schema string) func(*testing.T) {
		return func(t *testing.T) {
			storetest.Run(t, func(t *testing.T) checkpoint.Store {
				return newStore(t, db, sqlstore.Options{Schema: schema, Table: `a"; $1 ?1 '.é ` + filepath.Base(t.Name())})
			})
		}
	}
	t.Run("PostgreSQL", func(t *testing.T) {
		db := testpg.Open(t, testpg.URL(t)+"&default_transaction_isolation=serializable")
		execute(t, db, `CREATE SCHEMA "My ""views"""`)
		suite(db, `My "views"`)(t)
	})
	t.Run("SQLite", suite(openSQLite(t, ""), ""))
	t.Run("SQLite WAL", suite(openSQLite(t, "&_pragma=journal_mode(wal)"), "main"))
	single := openSQLite(t, "")
	single.SetMaxOpenConns(1)
	t.Run("SQLite one connection", suite(single, ""))
}

func TestReadersCreateNoTable(t *testing.T) {
	onBoth(t, func(t *testing.T, db *sql.DB) {
		store := newStore(t, db, sqlstore.Options{})
		_, err := store.Load(t.Context(), view.Name)
		require.ErrorIs(t, err, checkpoint.ErrNotFound)
		names, err := store.Names(t.Context())
		require.NoError(t, err)
		require.Empty(t, names)
		require.NoError(t, store.Delete(t.Context(), view.Name))
		_, err = db.ExecContext(t.Context(), "SELECT 1 FROM "+sqlstore.DefaultTable)
		require.Error(t, err)
	})
}

func TestReadOnlyConnectionCanLoad(t *testing.T) {
	url := testpg.URL(t)
	claim(t, newStore(t, testpg.Open(t, url), sqlstore.Options{}), p0)
	store := newStore(t, testpg.Open(t, url+"&default_transaction_read_only=on"), sqlstore.Options{})
	_, err := store.Load(t.Context(), view.Name)
	require.NoError(t, err)
	names, err := store.Names(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{view.Name}, names)
}

func TestManyStartAtOnceOnAnEmptyDatabase(t *testing.T) {
	onBoth(t, func(t *testing.T, db *sql.DB) {
		for range 5 {
			var group sync.WaitGroup
			for _, name := range []string{"a", "b", "c", "a", "b", "c"} {
				store := newStore(t, db, sqlstore.Options{})
				group.Go(func() {
					_, _, err := store.Claim(t.Context(), checkpoint.View{Name: name, Topics: view.Topics}, []string{p0}, position.Set{})
					assert.NoError(t, err)
				})
			}
			group.Wait()
			names, err := newStore(t, db, sqlstore.Options{}).Names(t.Context())
			require.NoError(t, err)
			require.Equal(t, []string{"a", "b", "c"}, names)
			execute(t, db, "DROP TABLE "+sqlstore.DefaultTable)
		}
	})
}

func TestTamperedTableIsNeverAFreshStart(t *testing.T) {
	onBoth(t, func(t *testing.T, db *sql.DB) {
		store := newStore(t, db, sqlstore.Options{})
		for statement, want := range map[string]error{
			"UPDATE @ SET record = '2' WHERE name = ''":                                           checkpoint.ErrNewerFormat,
			"DELETE FROM @ WHERE name = ''":                                                       checkpoint.ErrDamaged,
			"DELETE FROM @ WHERE name <> '' AND part = ''":                                        checkpoint.ErrDamaged,
			"DELETE FROM @ WHERE part LIKE '%-1'":                                                 checkpoint.ErrDamaged,
			"UPDATE @ SET record = '' WHERE part LIKE '%-1'":                                      checkpoint.ErrDamaged,
			"UPDATE @ SET record = replace(record, '7:5', '7:6')":                                 checkpoint.ErrDamaged,
			"UPDATE @ SET record = (SELECT record FROM @ WHERE part LIKE '%-1') WHERE part <> ''": checkpoint.ErrDamaged,
		} {
			require.NoError(t, store.Save(t.Context(), view.Name, claim(t, store, p0, p1), through(t, p1, 5)))
			execute(t, db, strings.ReplaceAll(statement, "@", sqlstore.DefaultTable))
			_, err := store.Load(t.Context(), view.Name)
			require.ErrorIs(t, err, want, statement)
			_, _, err = store.Claim(t.Context(), view, []string{p0}, position.Set{})
			require.ErrorIs(t, err, want, statement)
			require.ErrorIs(t, store.Rewind(t.Context(), view, position.Set{}), want, statement)
			if !strings.Contains(statement, "name = ''") {
				require.NoError(t, store.Delete(t.Context(), view.Name))
				claim(t, store, p0)
			}
			execute(t, db, "DROP TABLE "+sqlstore.DefaultTable)
		}
	})
}

func TestSomeoneElsesTableIsLeftAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, db *sql.DB) {
		execute(t, db, "CREATE TABLE customers (id INTEGER)")
		_, _, err := newStore(t, db, sqlstore.Options{Table: "customers"}).Claim(t.Context(), view, nil, position.Set{})
		require.ErrorContains(t, err, `reading "customers" as a table of checkpoints`)
	})
}

func TestBadOptionsAreRefused(t *testing.T) {
	_, err := sqlstore.New(nil, sqlstore.Options{})
	require.ErrorContains(t, err, "nil")
	for want, opts := range map[string]sqlstore.Options{
		"unknown dialect": {Dialect: "mysql"},
		"63 bytes":        {Table: strings.Repeat("t", 64)},
		"printable":       {Schema: "a\x00"},
		"IdleTimeout":     {IdleTimeout: -time.Second},
	} {
		_, err := sqlstore.New(openSQLite(t, ""), opts)
		require.ErrorContains(t, err, want)
	}
}

func TestWaitForALockObeysTheContext(t *testing.T) {
	onBoth(t, func(t *testing.T, db *sql.DB) {
		store := newStore(t, db, sqlstore.Options{})
		tx := count(t, store, prepareCounter(t, db, store, p0), through(t, p0, 1))
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, _, err := store.Claim(ctx, view, []string{p0}, position.Set{})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NoError(t, tx.Rollback())
	})
}

// The golden tables are never regenerated: tables like them are in users' databases.
func TestGoldenTablesOpenWhole(t *testing.T) {
	holds := &checkpoint.Reading{Holds: true}
	for file, reading := range map[string]*checkpoint.Reading{"table1.sql": nil, "table1-reading.sql": holds} {
		t.Run(file, func(t *testing.T) {
			onBoth(t, func(t *testing.T, db *sql.DB) {
				statements, err := os.ReadFile(filepath.Join("testdata", file))
				require.NoError(t, err)
				execute(t, db, string(statements))
				store := newStore(t, db, sqlstore.Options{})
				r, err := store.Load(t.Context(), view.Name)
				require.NoError(t, err)
				require.NoError(t, r.Check(view))
				require.Equal(t, reading, r.Reading)
				require.Equal(t, through(t, p0, 5).Merge(through(t, p1, 6)).String(), r.Set.String())
				require.NoError(t, store.Save(t.Context(), view.Name, r.Tokens, through(t, p1, 7)))

				holding := view
				holding.Reading = holds
				r, _, err = store.Claim(t.Context(), holding, []string{p0}, position.Set{})
				require.NoError(t, err)
				require.Equal(t, holds, r.Reading)
				require.Equal(t, through(t, p0, 5).Merge(through(t, p1, 7)).String(), r.Set.String())
			})
		})
	}
}
