// Package testpg gives tests a real PostgreSQL: the one that POSTGRES_URL names,
// else a container, else a server run from local binaries. Without any, a test
// fails if CI is set and is skipped otherwise.
package testpg

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/testport"
)

const (
	// EnvURL names the variable that holds the URL of a server to use. Its role
	// must be allowed to create databases.
	EnvURL = "POSTGRES_URL"

	patience = 2 * time.Minute
)

var (
	errUnavailable = errors.New("no PostgreSQL: set " + EnvURL + ", start Docker, or install the postgresql package")
	errNoPooler    = errors.New("no PgBouncer: install the pgbouncer package")
)

// A Server is a running PostgreSQL.
type Server struct {
	admin    *url.URL
	process  process // nil for a server that is not ours
	reserved *testport.Reservation
}

// A process is a server that this package started.
type process interface {
	// restart crashes the server and starts it again on the same port and data.
	restart(ctx context.Context) error
	stop()
}

var shared struct {
	sync.Mutex
	server *Server
	err    error
}

// Main runs the tests and then calls Stop. Use it as os.Exit(testpg.Main(m)).
func Main(m *testing.M) int {
	defer Stop()
	return m.Run()
}

// Stop stops the shared server, if one was started. Should the tests die first,
// the server stops by itself.
func Stop() {
	shared.Lock()
	defer shared.Unlock()
	if shared.server != nil && shared.server.process != nil {
		shared.server.stop()
	}
	shared.server = nil
}

// URL returns the URL of a new, empty database on the server that all tests share.
func URL(t testing.TB) string {
	t.Helper()
	shared.Lock()
	if shared.server == nil && shared.err == nil {
		shared.server, shared.err = fromEnvOrStart()
	}
	server, err := shared.server, shared.err
	shared.Unlock()
	need(t, err)
	return server.URL(t)
}

// Private starts a server for one test, which may restart it. It never uses
// POSTGRES_URL, whose server is not ours to restart.
func Private(t testing.TB) *Server {
	t.Helper()
	server, err := start()
	need(t, err)
	t.Cleanup(server.stop)
	return server
}

// Open opens a database until the test ends.
func Open(t testing.TB, url string) *sql.DB {
	t.Helper()
	db, err := sql.Open("pgx", url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// URL returns the URL of a new, empty database, which lasts as long as the test.
func (s *Server) URL(t testing.TB) string {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	require.NoError(t, s.exec(t.Context(), "CREATE DATABASE "+name))
	if s.process == nil { // our own servers are thrown away whole
		t.Cleanup(func() { require.NoError(t, s.exec(context.Background(), "DROP DATABASE "+name+" WITH (FORCE)")) })
	}
	database := *s.admin
	database.Path = "/" + name
	return database.String()
}

// Restart crashes the server, starts it again at the same address, and waits
// until it has recovered.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	require.NoError(t, s.process.restart(ctx))
	require.NoError(t, s.await(ctx))
}

func need(t testing.TB, err error) {
	t.Helper()
	isMissing := errors.Is(err, errUnavailable) || errors.Is(err, errNoPooler)
	if isMissing && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	require.NoError(t, err)
}

func fromEnvOrStart() (*Server, error) {
	text := os.Getenv(EnvURL)
	if text == "" {
		return start()
	}
	admin, err := url.Parse(text)
	if err != nil || !strings.HasPrefix(admin.Scheme, "postgres") {
		return nil, errors.New(EnvURL + " is not a postgres:// URL")
	}
	return &Server{admin: admin}, nil
}

func start() (*Server, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	defer cancel()
	reserved, err := testport.Reserve(1)
	if err != nil {
		return nil, err
	}
	port, password := strconv.Itoa(reserved.Ports[0]), rand.Text()
	launch := startLocal
	if os.Getenv("TEST_DOCKER") != "off" && exec.CommandContext(ctx, "docker", "info").Run() == nil {
		launch = startContainer
	}
	p, err := launch(ctx, port, password)
	if err != nil {
		reserved.Release()
		return nil, err
	}
	server := &Server{process: p, reserved: reserved, admin: &url.URL{
		Scheme: "postgres", User: url.UserPassword("postgres", password),
		Host: "127.0.0.1:" + port, Path: "/postgres", RawQuery: "sslmode=disable",
	}}
	if err := server.await(ctx); err != nil {
		server.stop()
		return nil, err
	}
	return server, nil
}

func (s *Server) stop() {
	s.process.stop()
	s.reserved.Release()
}

func (s *Server) await(ctx context.Context) error {
	for {
		err := s.exec(ctx, "SELECT 1")
		if err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("PostgreSQL did not come up: %w", err)
		}
	}
}

func (s *Server) exec(ctx context.Context, statement string) error {
	db, err := sql.Open("pgx", s.admin.String())
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, statement)
	return errors.Join(err, db.Close())
}
