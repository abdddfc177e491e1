package testbroker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsaradmin"
	"github.com/stretchr/testify/require"
)

// Version is the Apache Pulsar that is started. TEST_PULSAR_VERSION chooses another.
var Version = cmp.Or(os.Getenv("TEST_PULSAR_VERSION"), "4.2.4")

// startTimeout leaves room for the first download of the jars or the image.
const startTimeout = 10 * time.Minute

// stopTimeout is how long a broker may take to shut down before it is killed.
const stopTimeout = 30 * time.Second

// ErrUnavailable means that this machine has no way to run a real broker.
var ErrUnavailable = errors.New("no real Pulsar is available: install Docker, or Java 17 and Maven")

// Real is a real Apache Pulsar.
type Real struct {
	Broker
	// AdminURL is the plain URL of the admin REST API.
	AdminURL string
	// Admin has every permission.
	Admin pulsaradmin.Client
	// Security is nil unless Config.Secure was set.
	Security *Security

	rest   *rest
	site   *site // nil, like server, for a cluster that someone else runs
	server server
}

// A server runs one broker, always on the same ports and data.
type server interface {
	start(ctx context.Context) error
	stop(kill bool) error
	// failure is nil while the broker runs, and otherwise holds the end of its log.
	failure() error
	// remove kills the broker for good.
	remove() error
}

// Connect returns the cluster at PULSAR_URL and PULSAR_ADMIN_URL if those are set,
// and otherwise starts a broker with these Config.Settings. The caller closes it.
func Connect(ctx context.Context, settings ...string) (*Real, error) {
	url, adminURL := os.Getenv("PULSAR_URL"), os.Getenv("PULSAR_ADMIN_URL")
	if url == "" && adminURL == "" {
		return Start(ctx, Config{Settings: settings})
	}
	if url == "" || adminURL == "" {
		return nil, errors.New("set both PULSAR_URL and PULSAR_ADMIN_URL, or neither")
	}
	b, err := newReal(url, adminURL, "")
	if err != nil {
		return nil, err
	}
	if err := b.rest.call(ctx, http.MethodGet, "namespaces/public", nil, nil); err != nil {
		return nil, fmt.Errorf("the cluster at PULSAR_ADMIN_URL does not answer: %w", err)
	}
	return b, nil
}

// Start starts a broker of the caller's own, who closes it. It takes about 15
// seconds, and the first time a minute more. The error may be ErrUnavailable.
func Start(ctx context.Context, cfg Config) (*Real, error) {
	newServer := newJavaServer
	if dockerRuns(ctx) {
		newServer = newContainerServer
	}
	site, err := newSite(cfg)
	if err != nil {
		return nil, err
	}
	b, err := newReal(site.url, site.adminURL, site.token)
	if err == nil {
		b.Security, b.site = site.security, site
		b.server, err = newServer(ctx, site)
	}
	if err != nil {
		return nil, errors.Join(err, site.remove())
	}
	if err := b.Restart(ctx); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func newReal(url, adminURL, token string) (*Real, error) {
	admin, err := pulsaradmin.NewClient(&pulsaradmin.Config{WebServiceURL: adminURL, Token: token})
	if err != nil {
		return nil, err
	}
	api := &rest{url: func() string { return adminURL }, token: token}
	return &Real{Broker: Broker{URL: url, Controls: api, Token: token}, AdminURL: adminURL, Admin: admin, rest: api}, nil
}

var errNotOurs = errors.New("only a private broker can be stopped or restarted")

// Stop shuts a private broker down in good order, and keeps its data. Stop, Kill,
// Restart and Close are called one at a time.
func (b *Real) Stop() error { return b.stop(false) }

// Kill is Stop with kill -9.
func (b *Real) Kill() error { return b.stop(true) }

func (b *Real) stop(kill bool) error {
	if b.server == nil {
		return errNotOurs
	}
	return b.server.stop(kill)
}

// Restart stops a private broker if it runs, starts it on the same ports and
// data, and waits until it serves.
func (b *Real) Restart(ctx context.Context) error {
	if err := b.Stop(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if err := b.server.start(ctx); err != nil {
		return err
	}
	return poll(ctx, func() error {
		if err := b.server.failure(); err != nil {
			cancel(err)
		}
		return b.rest.ready(ctx)
	})
}

// Close kills a broker that was started here, and deletes its data.
func (b *Real) Close() error {
	if b.server == nil {
		return nil
	}
	return errors.Join(b.server.remove(), b.site.remove())
}

// Private starts a broker for one test.
func Private(t testing.TB, cfg Config) *Real {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
	defer cancel()
	cfg.Brief = true
	b, err := Start(ctx, cfg)
	requireAvailable(t, err)
	t.Cleanup(func() { require.NoError(t, b.Close()) })
	return b
}

// Lazy returns a function that starts a private broker when it is first called,
// and gives that same broker to every test of the binary:
//
//	var indexed = testbroker.Lazy(testbroker.Config{EntryIndex: true})
func Lazy(cfg Config) func(testing.TB) *Real {
	cfg.Brief = true
	return lazy(func(ctx context.Context) (*Real, error) { return Start(ctx, cfg) })
}

var shared = lazy(func(ctx context.Context) (*Real, error) { return Connect(ctx) })

// Shared returns the broker that all tests of the binary share: see Connect. It
// has the default Config. No test may stop it.
func Shared(t testing.TB) *Real {
	t.Helper()
	return shared(t)
}

// lasting are the brokers that Main closes.
var lasting struct {
	sync.Mutex
	brokers []*Real
}

func lazy(get func(context.Context) (*Real, error)) func(testing.TB) *Real {
	once := sync.OnceValues(func() (*Real, error) {
		ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
		defer cancel()
		b, err := get(ctx)
		if err == nil {
			lasting.Lock()
			defer lasting.Unlock()
			lasting.brokers = append(lasting.brokers, b)
		}
		return b, err
	})
	return func(t testing.TB) *Real {
		t.Helper()
		b, err := once()
		requireAvailable(t, err)
		return b
	}
}

func requireAvailable(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrUnavailable) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	require.NoError(t, err)
}
