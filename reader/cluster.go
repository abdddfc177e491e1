package reader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"golang.org/x/sync/errgroup"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/stock"
)

// parallelism is how many partitions or topics are asked about at once.
const parallelism = 64

// A cluster is one reader's access to its topics. It outlasts seeks, and is safe for concurrent use.
type cluster struct {
	*settings
	src        source.Source
	path       Path
	pathReason string

	mu         sync.Mutex
	partitions map[string]source.Partition
	single     map[string]bool // topics that cannot gain partitions
	closed     bool
}

func newCluster(client pulsar.Client, s *settings) (*cluster, error) {
	if client == nil {
		return nil, errors.New("the client is nil: make one with direct.NewClient or pulsar.NewClient")
	}
	c := &cluster{settings: s, partitions: map[string]source.Partition{}, single: map[string]bool{}}
	config := s.source
	if s.Admin != nil {
		config.Terminated = c.terminated
	}
	if provider, ok := client.(source.Provider); ok {
		src, err := provider.ReadSource(config)
		if err == nil {
			c.src, c.path = src, PathDirect
			return c, nil
		}
		c.pathReason = err.Error()
		s.Logger.Info("reading through the stock client", "reason", c.pathReason)
	}
	c.src, c.path = stock.New(client, config), PathStock
	return c, nil
}

// firstList is list for a call that must fail promptly if the broker is away. It
// tries again for a moment, as the client may hold a connection that has just died.
func (c *cluster) firstList(ctx context.Context) (names []string, err error) {
	err = retryUntil(ctx, time.Now().Add(firstPatience), func() (err error) {
		names, err = c.list(ctx)
		return err
	})
	return names, err
}

// list returns the partitions to read, in order.
func (c *cluster) list(ctx context.Context) ([]string, error) {
	found := make([][]string, len(c.Topics))
	err := each(ctx, c.Topics, func(ctx context.Context, i int, topic string) (err error) {
		found[i], err = c.partitionsOf(ctx, topic)
		return named(topic, err)
	})
	if err != nil {
		return nil, err
	}
	names := slices.Concat(found...)
	if p := c.pattern; p != nil {
		all, err := c.src.Topics(ctx, p.namespace, p.local)
		if err != nil {
			return nil, named("namespace "+p.namespace, err)
		}
		for _, name := range all {
			if p.matches(name) {
				names = append(names, name)
			}
		}
	}
	slices.SortFunc(names, mark.ComparePartitions)
	return slices.Compact(names), nil
}

func (c *cluster) partitionsOf(ctx context.Context, topic string) ([]string, error) {
	c.mu.Lock()
	single := c.single[topic]
	c.mu.Unlock()
	if single {
		return []string{topic}, nil
	}
	names, err := c.src.Partitions(ctx, topic)
	if err == nil && len(names) == 1 && names[0] == topic {
		c.mu.Lock()
		c.single[topic] = true
		c.mu.Unlock()
	}
	return names, err
}

// missing returns the partitions of a Resume that the pattern matches and that are not among names.
func (c *cluster) missing(target mark.Spec, names []string) (gone []string) {
	if c.pattern == nil {
		return nil
	}
	for saved := range target.Set.All() {
		listed := slices.ContainsFunc(names, func(name string) bool { return mark.Key(name) == mark.Key(saved.Partition) })
		if !listed && c.pattern.matches(saved.Partition) && c.optional(saved.Partition) {
			gone = append(gone, saved.Partition)
		}
	}
	return gone
}

// optional reports whether only the pattern brought a partition in, so that it may go away.
func (c *cluster) optional(partition string) bool {
	topic, _, _ := mark.SplitPartition(partition)
	return !slices.Contains(c.Topics, topic) && !slices.Contains(c.Topics, partition)
}

func (c *cluster) partition(name string) source.Partition {
	c.mu.Lock()
	defer c.mu.Unlock()
	p, ok := c.partitions[name]
	if !ok {
		p = c.src.Partition(name)
		c.partitions[name] = p
		if c.closed {
			p.Close()
		}
	}
	return p
}

func (c *cluster) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for _, p := range c.partitions {
		p.Close()
	}
}

// each calls do for all items in parallel, and returns the first error.
func each[T any](ctx context.Context, items []T, do func(ctx context.Context, i int, item T) error) error {
	if len(items) == 1 {
		return do(ctx, 0, items[0])
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for i, item := range items {
		group.Go(func() error { return do(ctx, i, item) })
	}
	return group.Wait()
}

// named puts a topic's name on an error. A closed client is a closed reader to callers.
func named(topic string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, source.ErrClientClosed) && !errors.Is(err, ErrClosed):
		return fmt.Errorf("%s: %w: %w", topic, ErrClosed, err)
	}
	return fmt.Errorf("%s: %w", topic, err)
}
