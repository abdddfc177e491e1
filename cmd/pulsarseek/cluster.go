package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// probeBytes is the prefetch of a reader that wants a message or two.
const probeBytes = 1 << 20

// A cluster is a connection to Pulsar.
type cluster struct {
	client    pulsar.Client
	admin     pulsaradmin.Client // or nil
	url       string
	compacted bool // its readers read the compacted topic
}

// connect checks the settings. Only OAuth2 touches the network here.
func (a *app) connect(ctx context.Context, compacted bool) (*cluster, error) {
	settings, err := a.connection.Resolve(os.Getenv)
	if err != nil {
		return nil, usageError{err}
	}
	opts, admin, err := settings.Options()
	if err != nil {
		return nil, usageError{err}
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
		return c, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *cluster) close() { c.client.Close() }

func (c *cluster) open(ctx context.Context, opts reader.Options) (*reader.Reader, error) {
	opts.Admin, opts.ReadCompacted, opts.Name = c.admin, c.compacted, "pulsarseek"
	r, err := reader.Open(ctx, c.client, opts)
	if err != nil && !errors.Is(err, reader.ErrBadTarget) {
		err = fmt.Errorf("%s: %w", c.url, err)
	}
	return r, err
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

func partitionsOf(set position.Set) []string {
	names := make([]string, 0, set.Len())
	for name := range set.All() {
		names = append(names, name)
	}
	return names
}
