package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/rest"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/connect"
	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

const (
	// probeBytes is the prefetch of a reader that wants a message or two.
	probeBytes = 1 << 20
	// A server that has accepted the connection may be a busy broker, so it gets adminPatience.
	adminNoteAfter = 2 * time.Second
	adminPatience  = 10 * time.Second
)

// A cluster is a connection to Pulsar.
type cluster struct {
	client    pulsar.Client
	admin     pulsaradmin.Client // or nil
	url       string
	compacted bool // its readers read the compacted topic
	forView   bool // they only start from it, as a view does
}

// connect checks the settings. Only OAuth2 and the admin API touch the network here.
func (a *app) connect(ctx context.Context, compacted bool) (*cluster, error) {
	return a.connectTo(ctx, a.connection, compacted, func(*pulsar.ClientOptions) {})
}

// connectTo is connect for any cluster, with a say in the client's options.
func (a *app) connectTo(ctx context.Context, given connect.Settings, compacted bool, adjust func(*pulsar.ClientOptions)) (*cluster, error) {
	settings, err := given.Resolve(os.Getenv)
	if err != nil {
		return nil, usageError{err}
	}
	opts, admin, err := settings.Options()
	if err != nil {
		return nil, usageError{err}
	}
	a.console.secrets.Add(connect.TokenOf(opts))
	adjust(&opts)
	if settings.Withheld != "" {
		a.withheld = append(a.withheld, settings.Withheld)
	}
	c := &cluster{admin: admin, url: settings.URL, compacted: compacted}
	made := make(chan error, 1)
	go func() { // NewClient takes no context
		var err error
		c.client, err = direct.NewClient(opts)
		made <- err
	}()
	select {
	case err := <-made:
		if err != nil {
			return nil, fmt.Errorf("signing in to %s: %w", c.url, err)
		}
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := a.checkAdmin(ctx, admin, settings.AdminWithheld); err != nil && settings.AdminOptional && ctx.Err() == nil {
		a.console.warnf("going on without the admin API: %v", err)
		c.admin = nil
	} else if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// checkAdmin asks once, because a reader would take a wrong address for an
// outage and keep trying, or another server's 404 for an unused topic.
func (a *app) checkAdmin(ctx context.Context, admin pulsaradmin.Client, withheld string) error {
	if admin == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	defer time.AfterFunc(adminNoteAfter, func() { a.console.notef("waiting for an answer from --admin-url") }).Stop()
	_, err := admin.Clusters().ListWithContext(ctx)
	var refusal rest.Error
	switch errors.As(err, &refusal); {
	case errors.Is(err, direct.ErrRedirect):
		return fmt.Errorf("--admin-url (or webServiceUrl): %w", errors.Unwrap(err)) // without the address, which may have a query
	case refusal.Code == http.StatusUnauthorized && withheld != "":
		return fmt.Errorf("the admin API at --admin-url (or webServiceUrl) asks for credentials: %s", withheld)
	case err == nil, refusal.Code == http.StatusUnauthorized, refusal.Code == http.StatusForbidden:
		return nil // the reader's own requests decide what the role may do
	case refusal.Code != 0:
		err = fmt.Errorf("HTTP status %d", refusal.Code) // the body may be a whole page
	}
	return fmt.Errorf("no admin API answers at --admin-url (or webServiceUrl): %w; check its host and port, or leave it out", err)
}

func (c *cluster) close() { c.client.Close() }

func (c *cluster) open(ctx context.Context, opts reader.Options) (*reader.Reader, error) {
	opts.Admin, opts.ReadCompacted = c.admin, c.compacted
	opts.View.Stateful = c.forView
	r, err := reader.Open(ctx, c.client, opts)
	return r, c.named(err)
}

// inspect looks at what the record's owner would meet if it resumed now.
func (c *cluster) inspect(ctx context.Context, record checkpoint.Record, opts projection.InspectOptions) (projection.Inspection, error) {
	opts.Reader = reader.Options{Admin: c.admin, ReadCompacted: c.compacted}
	opts.Plain = ofCommand(record.Definition)
	found, err := projection.Inspect(ctx, c.client, record, opts)
	return found, c.named(err)
}

// named puts the cluster's URL before an error that may be the cluster's.
func (c *cluster) named(err error) error {
	if err == nil || errors.Is(err, reader.ErrBadTarget) {
		return err
	}
	return fmt.Errorf("%s: %w", c.url, err)
}

// resolve is reader.Resolve, also for a pattern and for the compacted topic.
func (c *cluster) resolve(ctx context.Context, of topics, target seek.Target) (position.Set, error) {
	r, err := c.open(ctx, reader.Options{Topics: of.names, Pattern: of.pattern, From: target, PrefetchBytes: probeBytes})
	if err != nil {
		return position.Set{}, err
	}
	defer r.Close()
	return r.Position(), nil
}

// first returns the first message that a reader gets, and false if there is none.
func (c *cluster) first(ctx context.Context, opts reader.Options) (reader.Message, bool, error) {
	opts.PrefetchBytes = probeBytes
	r, err := c.open(ctx, opts)
	if err != nil {
		return reader.Message{}, false, err
	}
	defer r.Close()
	if has, err := r.HasNext(ctx); !has || err != nil {
		return reader.Message{}, false, err
	}
	m, err := r.Next(ctx)
	return m, err == nil, err
}
