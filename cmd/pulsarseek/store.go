package main

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/spf13/pflag"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/checkpoint/sqlstore"
	"github.com/pulsarseek/pulsarseek/internal/layout"
)

// storeFlags say where a checkpoint is.
type storeFlags struct {
	location, name, table, schema string
}

const storeUsage = "the checkpoint's file or PostgreSQL URL (`PATH`), if it is not the argument"

func (f *storeFlags) addFlags(flags *pflag.FlagSet, usage string) {
	flags.SortFlags = false
	flags.StringVar(&f.location, "checkpoint", "", usage)
	flags.StringVar(&f.name, "name", "", "the `NAME` of the view, where a database holds several")
	flags.StringVar(&f.table, "table", "", "the database's `TABLE` (default "+sqlstore.DefaultTable+")")
	flags.StringVar(&f.schema, "db-schema", "", "the database `SCHEMA` that holds the table")
}

// openArgument opens the checkpoint that is given as the argument or as --checkpoint.
func (f *storeFlags) openArgument(args []string) (*store, error) {
	switch {
	case len(args) > 1 || len(args) == 1 && f.location != "":
		return nil, usagef("give one checkpoint and no other argument; it says which topics it is for")
	case len(args) == 1:
		f.location = args[0]
	}
	return f.open()
}

// A store is an open file or database.
type store struct {
	listingStore
	label  string // for messages: it has no password
	isFile bool
	close  func()
}

type listingStore interface {
	checkpoint.Store
	Names(ctx context.Context) ([]string, error)
}

var (
	postgresURL = regexp.MustCompile(`^postgres(ql)?://`)
	// otherDatabase must not be taken for a path, or its password would name a file.
	otherDatabase = regexp.MustCompile(`(?i)^\s*["']?([a-z][a-z0-9+:.-]+://|(host|user|password|dbname|port)\s*=)`)
	// schemeless has credentials and no scheme. A file of such a name is given as ./NAME.
	schemeless = regexp.MustCompile(`(?i):[^/\\]*@|^[^/\\:]{2,}:.*@|[?&;]password=`)
	// strayAt is an @ after the host, which means that a password was not escaped
	// and part of it would be taken for a host or a database.
	strayAt = regexp.MustCompile(`^\w+://([^/?#]*[/#][^?]*@|[^/?#@]*\?[^=]*@|[^/?#]*@[^/?#]*@)`)
)

func (f *storeFlags) open() (*store, error) {
	switch {
	case f.location == "":
		return nil, usagef("give the checkpoint: a file's path or a postgres:// URL")
	case postgresURL.MatchString(f.location):
		return f.openPostgres()
	case otherDatabase.MatchString(f.location), schemeless.MatchString(f.location) && !strings.HasPrefix(f.location, "./"):
		return nil, usagef("a checkpoint is a file's path, or a URL such as postgres://user@host/database")
	case f.table != "" || f.schema != "":
		return nil, usagef("--table and --db-schema are for a postgres:// URL, not a file")
	}
	file := checkpoint.NewFile(f.location)
	return &store{listingStore: file, label: f.location, isFile: true, close: func() { _ = file.Close() }}, nil
}

func (f *storeFlags) openPostgres() (*store, error) {
	errBadURL := usagef("the PostgreSQL URL is not valid: write postgres://user@host:5432/database, " +
		"percent-encode any @ / ? # or %% in a password, and check the parameters and the files that they name")
	if strayAt.MatchString(f.location) {
		return nil, errBadURL
	}
	config, err := pgx.ParseConfig(f.location)
	if err != nil {
		return nil, errBadURL // pgx's own may quote the password
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 10 * time.Second
	}
	db := stdlib.OpenDB(*config)
	table, err := sqlstore.New(db, sqlstore.Options{Dialect: sqlstore.PostgreSQL, Table: f.table, Schema: f.schema})
	if err != nil {
		return nil, usageError{err}
	}
	label := fmt.Sprintf("postgres://%s:%d/%s", config.Host, config.Port, config.Database)
	return &store{listingStore: table, label: label, close: func() { _ = db.Close() }}, nil
}

// find loads the named view's record or, with no name, the only one.
func (s *store) find(ctx context.Context, name string) (checkpoint.Record, error) {
	if name != "" {
		return s.Load(ctx, name)
	}
	names, err := s.Names(ctx)
	switch {
	case err != nil:
		return checkpoint.Record{}, err
	case len(names) == 0:
		return checkpoint.Record{}, fmt.Errorf("%w is saved in %s", checkpoint.ErrNotFound, s.label)
	case len(names) > 1:
		return checkpoint.Record{}, usagef("%s holds several views, so choose one with --name: %s", s.label, strings.Join(names, ", "))
	}
	return s.Load(ctx, names[0])
}

func topicsOf(record checkpoint.Record) topics { return topics{record.Topics, record.Pattern} }

// readingOf is all false for a record that does not say.
func readingOf(record checkpoint.Record) checkpoint.Reading {
	if record.Reading == nil {
		return checkpoint.Reading{}
	}
	return *record.Reading
}

// reads reports whether a topic or partition is one of the record's.
func reads(record checkpoint.Record, name layout.Name) bool {
	selection, err := layout.Select(record.Topics, record.Pattern)
	return err == nil && selection.Covers(name)
}
