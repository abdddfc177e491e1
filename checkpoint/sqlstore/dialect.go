package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"hash/fnv"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// A Dialect is a kind of database.
type Dialect string

// The dialects.
const (
	PostgreSQL Dialect = "postgresql"
	SQLite     Dialect = "sqlite"
)

// maxIdentifier is where PostgreSQL would silently cut a name short.
const maxIdentifier = 63

func detect(db *sql.DB) Dialect {
	if strings.Contains(strings.ToLower(fmt.Sprintf("%T", db.Driver())), "sqlite") {
		return SQLite
	}
	return PostgreSQL
}

// querier is a *sql.DB or a *sql.Tx.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// table holds all that differs between the dialects.
type table struct {
	postgres    bool
	name        string // as given
	schema      string // quoted, with its dot; or empty
	quoted      string // with the schema
	idleTimeout time.Duration
}

func newTable(opts Options) (table, error) {
	if opts.Dialect != PostgreSQL && opts.Dialect != SQLite {
		return table{}, fmt.Errorf("unknown dialect %q: use sqlstore.PostgreSQL or sqlstore.SQLite", opts.Dialect)
	}
	for _, name := range []string{opts.Table, opts.Schema} {
		if len(name) > maxIdentifier || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
			return table{}, fmt.Errorf("%q cannot name a table or schema: use at most %d bytes of printable text", name, maxIdentifier)
		}
	}
	t := table{postgres: opts.Dialect == PostgreSQL, name: opts.Table, idleTimeout: opts.IdleTimeout}
	if opts.Schema != "" {
		t.schema = quote(opts.Schema) + "."
	}
	t.quoted = t.schema + quote(opts.Table)
	return t, nil
}

func quote(identifier string) string {
	return `"` + strings.ReplaceAll(identifier, `"`, `""`) + `"`
}

// param is the placeholder of the nth argument, from 1.
func (t table) param(n int) string {
	if t.postgres {
		return "$" + strconv.Itoa(n)
	}
	return "?" + strconv.Itoa(n)
}

// txOptions make each statement see what was committed while the one before it
// waited for a lock, whatever the database's default.
func (t table) txOptions() *sql.TxOptions {
	if t.postgres {
		return &sql.TxOptions{Isolation: sql.LevelReadCommitted}
	}
	return nil
}

// busy goes by SQLite's own text, which every driver passes on.
func (t table) busy(err error) bool {
	return !t.postgres && strings.Contains(err.Error(), "database is locked")
}

func (t table) forUpdate() string {
	if t.postgres {
		return " FOR UPDATE"
	}
	return ""
}

func (t table) exists(ctx context.Context, q querier) (exists bool, err error) {
	query, name := "SELECT to_regclass($1::text) IS NOT NULL", t.quoted
	if !t.postgres {
		query, name = "SELECT count(*) > 0 FROM "+t.schema+"sqlite_master WHERE name = ?1 COLLATE NOCASE", t.name
	}
	err = q.QueryRowContext(ctx, query, name).Scan(&exists)
	return exists, err
}

func (t table) create(ctx context.Context, q querier) error {
	// IF NOT EXISTS alone fails when two PostgreSQL sessions run it at once.
	if err := t.lockView(ctx, q, ""); err != nil {
		return err
	}
	// Rows are locked in the order of part, which must be the order that Go sorts in.
	collation := ""
	if t.postgres {
		collation = ` COLLATE "C"`
	}
	_, err := q.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+t.quoted+
		" (name TEXT NOT NULL, part TEXT"+collation+" NOT NULL, record TEXT NOT NULL, PRIMARY KEY (name, part))")
	if err != nil {
		return err
	}
	_, err = q.ExecContext(ctx, "INSERT INTO "+t.quoted+" (name, part, record) VALUES ('', '', "+t.param(1)+") ON CONFLICT DO NOTHING",
		strconv.Itoa(tableVersion))
	return err
}

// limitIdle lasts until the transaction ends.
func (t table) limitIdle(ctx context.Context, q querier) error {
	if !t.postgres {
		return nil
	}
	milliseconds := min(max(t.idleTimeout.Milliseconds(), 1), math.MaxInt32)
	_, err := q.ExecContext(ctx, "SELECT set_config('idle_in_transaction_session_timeout', $1, true)", strconv.FormatInt(milliseconds, 10))
	return err
}

// lockDatabase takes SQLite's one write lock, which stands in for all of
// PostgreSQL's finer ones.
func (t table) lockDatabase(ctx context.Context, q querier) error {
	if t.postgres {
		return nil
	}
	_, err := q.ExecContext(ctx, "UPDATE "+t.quoted+" SET record = record WHERE 0")
	return err
}

// lockView keeps out the view's other claims, rewinds and deletes, but not its
// saves, until the transaction ends. It works before the view has a row to lock.
// The schema is left out of the key, because one schema can be named in two ways.
func (t table) lockView(ctx context.Context, q querier, name string) error {
	if !t.postgres {
		return nil
	}
	key := fnv.New64a()
	key.Write([]byte("pulsarseek\x00" + t.name + "\x00" + name))
	_, err := q.ExecContext(ctx, "SELECT pg_advisory_xact_lock($1)", int64(key.Sum64()))
	return err
}
