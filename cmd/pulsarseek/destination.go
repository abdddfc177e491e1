package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/produce"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// A destination is the cluster that a copy sends to, through a client of its own.
type destination struct {
	*cluster
	flags    *copyFlags
	refusals *produce.Refusals
	// known are the partitions of its topics, as first listed, so that a key keeps its partition.
	known map[string][]string
	// busy says that a send may still be under way, which closing the client could crash.
	busy bool
}

func (a *app) newDestination(ctx context.Context, f *copyFlags) (d *destination, err error) {
	d = &destination{flags: f, refusals: produce.NewRefusals(), known: map[string][]string{}}
	settings := a.connection
	if f.elsewhere() {
		settings = f.other
	}
	d.cluster, err = a.connectTo(ctx, settings, false, func(opts *pulsar.ClientOptions) {
		opts.Logger, opts.MemoryLimitBytes = d.refusals, -1 // the sender has its own limit
	})
	if err == nil && !f.toOrigin {
		if _, err = d.partitions(ctx, f.to); err != nil {
			d.close()
		}
	}
	if err != nil && f.elsewhere() {
		err = fmt.Errorf("the destination's cluster, whose flags begin with --to-: %w", err)
	}
	return d, err
}

func (d *destination) close() {
	if !d.busy {
		d.cluster.close()
	}
}

// definition keeps a checkpoint from serving another destination, which would miss all before it.
func (d *destination) definition() string {
	definition := "pulsarseek copy to " + d.flags.to
	if d.flags.toOrigin {
		definition += "each origin"
	}
	if d.flags.elsewhere() {
		definition += " at " + d.url
	}
	return definition
}

func (d *destination) partitions(ctx context.Context, topic string) (partitions []string, err error) {
	if partitions = d.known[topic]; partitions == nil {
		if partitions, err = d.list(ctx, topic); err != nil {
			return nil, fmt.Errorf("the destination: %w", err)
		}
		d.known[topic] = partitions
	}
	return partitions, nil
}

// list gives a topic's partitions. It creates nothing, and the produce permission is enough.
func (c *cluster) list(ctx context.Context, topic string) ([]string, error) {
	partitions, err := reader.Partitions(ctx, c.client, topic)
	switch {
	case errors.Is(err, reader.ErrNotFound):
		return nil, fmt.Errorf("%s: %s: %w: check the name, or create the topic first", c.url, topic, reader.ErrNotFound)
	case errors.Is(err, reader.ErrDenied) && !errors.Is(err, reader.ErrCredentials):
		return nil, fmt.Errorf("%s: %s: %w: check the name, and grant the role the produce permission", c.url, topic, reader.ErrDenied)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", c.url, err)
	}
	return partitions, nil
}

// holds looks for a producer's message among those published in the minute after sent. It is false if it cannot look.
func (d *destination) holds(ctx context.Context, partition, producer string, sent time.Time) (found bool) {
	_ = retry.For(ctx, produce.Patience, func() error {
		r, err := d.open(ctx, reader.Options{Topics: []string{partition}, From: seek.Time(sent), Until: seek.Latest(), PrefetchBytes: probeBytes})
		if err != nil {
			return err
		}
		defer r.Close()
		for m, err := range r.All(ctx) {
			if found = err == nil && m.ProducerName() == producer; found || err != nil || m.PublishTime().Sub(sent) > time.Minute {
				break
			}
		}
		return nil
	})
	return found
}
