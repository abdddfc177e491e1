package sqltable

import (
	"context"
	"fmt"
	"hash/fnv"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// maxIdentifier is where PostgreSQL would silently cut a name short.
const maxIdentifier = 63

// table holds all that differs between the dialects.
type table struct {
	postgres    bool
	name        string // as given
	schema      string // quoted, with its dot; or empty
	quoted      string // with the schema
	idleTimeout time.Duration
}

func newTable(opts Options) (table, error) {
	for _, name := range []string{opts.Table, opts.Schema} {
		if len(name) > maxIdentifier || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
			return table{}, fmt.Errorf("%q cannot name a table or schema: use at most %d bytes of printable text", name, maxIdentifier)
		}
	}
	t := table{postgres: opts.Postgres, name: opts.Table, idleTimeout: opts.IdleTimeout}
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

func (t table) exists(ctx context.Context, q Querier) (bool, error) {
	query, name := "SELECT '', '' WHERE to_regclass($1::text) IS NOT NULL", t.quoted
	if !t.postgres {
		query, name = "SELECT '', '' FROM "+t.schema+"sqlite_master WHERE name = ?1 COLLATE NOCASE", t.name
	}
	found := rows{}
	err := q.Collect(ctx, found, query, name)
	return len(found) > 0, err
}

func (t table) create(ctx context.Context, q Querier) error {
	// IF NOT EXISTS alone fails when two PostgreSQL sessions run it at once.
	if err := t.lockView(ctx, q, ""); err != nil {
		return err
	}
	// Rows are locked in the order of part, which must be the order that Go sorts in.
	collation := ""
	if t.postgres {
		collation = ` COLLATE "C"`
	}
	err := q.Exec(ctx, "CREATE TABLE IF NOT EXISTS "+t.quoted+
		" (name TEXT NOT NULL, part TEXT"+collation+" NOT NULL, record TEXT NOT NULL, PRIMARY KEY (name, part))")
	if err != nil {
		return err
	}
	return q.Exec(ctx, "INSERT INTO "+t.quoted+" (name, part, record) VALUES ('', '', "+t.param(1)+") ON CONFLICT DO NOTHING",
		strconv.Itoa(tableVersion))
}

// limitIdle lasts until the transaction ends. It also reports whether that is serializable.
func (t table) limitIdle(ctx context.Context, q Querier) (serializable bool, err error) {
	if !t.postgres {
		return false, nil
	}
	milliseconds := min(max(t.idleTimeout.Milliseconds(), 1), math.MaxInt32)
	found := rows{}
	err = q.Collect(ctx, found, "SELECT current_setting('transaction_isolation'), set_config('idle_in_transaction_session_timeout', $1, true)",
		strconv.FormatInt(milliseconds, 10))
	_, serializable = found["serializable"]
	return serializable, err
}

// lockDatabase takes SQLite's one write lock, which stands in for all of
// PostgreSQL's finer ones.
func (t table) lockDatabase(ctx context.Context, q Querier) error {
	if t.postgres {
		return nil
	}
	return q.Exec(ctx, "UPDATE "+t.quoted+" SET record = record WHERE 0")
}

// lockView keeps out the view's other claims, rewinds and deletes, but not its
// saves, until the transaction ends. It works before the view has a row to lock.
// The schema is left out of the key, because one schema can be named in two ways.
func (t table) lockView(ctx context.Context, q Querier, name string) error {
	if !t.postgres {
		return nil
	}
	key := fnv.New64a()
	key.Write([]byte("pulsarseek\x00" + t.name + "\x00" + name))
	return q.Exec(ctx, "SELECT pg_advisory_xact_lock($1)", int64(key.Sum64()))
}
