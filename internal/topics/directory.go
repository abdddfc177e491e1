// Package topics asks the broker for listings and heads, and chooses the read path.
// It is the way to the broker for a reader and for a projection. Package layout says what a listing means.
package topics

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/stock"
)

const (
	// parallelism is how many partitions or topics are asked about at once.
	parallelism = 256
	// FirstPatience is how long to try for a broker's first answer. It is not zero,
	// because the client may hold a connection that has just died.
	FirstPatience = 250 * time.Millisecond
	// failoverPatience is three times what a failover takes with the default session timeout.
	failoverPatience = 90 * time.Second
)

// OpenPatience is how long a start keeps trying, once a broker has answered at all.
func OpenPatience(ctx context.Context) time.Duration {
	if _, bounded := ctx.Deadline(); bounded {
		return retry.Forever
	}
	return failoverPatience
}

// A Directory gives access to the partitions of a Selection. It is safe for concurrent use.
type Directory struct {
	layout.Selection
	// Direct says that the client is from direct.NewClient, or wraps one.
	Direct bool

	snapshotOnly bool
	src          source.Source
	admin        pulsaradmin.Client // nil if none
	asking       *semaphore.Weighted

	mu      sync.Mutex
	handles map[layout.Name]handle // nil once closed
	plain   map[layout.Name]bool   // names that cannot gain partitions, and so need no request
	// adminSilent is when the admin API last left a request unanswered.
	adminSilent time.Time
}

// ConsumerName is one that an operator can recognise. The broker's limit on the rate of subscribing goes by it, so it is new each time.
func ConsumerName() string { return "pulsarseek-" + strings.ToLower(rand.Text()[:10]) }

// RequireDirect refuses a client that is not from direct.NewClient. what names the thing that needs one.
func RequireDirect(client pulsar.Client, what string) error {
	if client == nil {
		return errNilClient
	}
	if _, ok := source.Find[source.Provider](client); !ok {
		return needsDirect(what)
	}
	return nil
}

var errNilClient = errors.New("the client is nil: make one with direct.NewClient")

func needsDirect(what string) error {
	return fmt.Errorf("%s needs a client from direct.NewClient, which takes the same options as pulsar.NewClient: "+
		"a stock client hides entries, and serves only a reader of named topics without ReadCompacted; "+
		"a wrapper of a direct client needs the method Unwrap() pulsar.Client", what)
}

// Open touches no network. admin may be nil.
func Open(client pulsar.Client, selection layout.Selection, config source.Config, admin pulsaradmin.Client) (*Directory, error) {
	if client == nil {
		return nil, errNilClient
	}
	d := &Directory{
		Selection: selection, snapshotOnly: config.SnapshotOnly, admin: admin, asking: semaphore.NewWeighted(parallelism),
		handles: map[layout.Name]handle{}, plain: map[layout.Name]bool{},
	}
	config.SubscriptionPrefix = cmp.Or(config.SubscriptionPrefix, "reader")
	config.Name = cmp.Or(config.Name, ConsumerName())
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if provider, ok := source.Find[source.Provider](client); ok {
		src, err := provider.ReadSource(config)
		if err != nil {
			return nil, err
		}
		d.src, d.Direct = src, true
		return d, nil
	}
	if selection.HasPattern() {
		return nil, needsDirect("Pattern")
	}
	if config.ReadCompacted {
		return nil, needsDirect("ReadCompacted")
	}
	d.src = stock.New(client, config, d.stockAdmin())
	return d, nil
}

// A handle has a log of its own only under Config.SnapshotOnly.
type handle struct{ partition, log source.Partition }

func (h handle) Close() {
	h.partition.Close()
	h.log.Close()
}

// Partition returns a partition's handle. Do not keep it: Discover closes those that it does not find.
func (d *Directory) Partition(name layout.Name) source.Partition { return d.handle(name).partition }

// Log is Partition for what follows the starting snapshot.
func (d *Directory) Log(name layout.Name) source.Partition { return d.handle(name).log }

func (d *Directory) handle(name layout.Name) handle {
	d.mu.Lock()
	defer d.mu.Unlock()
	h, ok := d.handles[name]
	if !ok {
		h.partition = d.src.Partition(name)
		h.log = h.partition
		if d.snapshotOnly {
			h.log = h.partition.Log()
		}
		if d.handles == nil {
			h.Close()
		} else {
			d.handles[name] = h
		}
	}
	return h
}

// keepOnly closes the handles of all other partitions than the sorted names.
func (d *Directory) keepOnly(names []layout.Name) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for name, p := range d.handles {
		if _, listed := slices.BinarySearchFunc(names, name, layout.Name.Compare); !listed {
			p.Close()
			delete(d.handles, name)
		}
	}
}

// Head is one attempt to get a partition's last message, which is zero if it has none.
// Under Config.SnapshotOnly, that of an empty log is its start, or else the last of the compacted copy.
func (d *Directory) Head(ctx context.Context, name layout.Name) (mark.ID, error) {
	if err := d.asking.Acquire(ctx, 1); err != nil {
		return mark.ID{}, err
	}
	defer d.asking.Release(1)
	h := d.handle(name)
	head, err := h.log.Last(ctx)
	if d.snapshotOnly && head.IsZero() && err == nil {
		head, _, err = h.log.Ends(ctx)
		if head.IsZero() && err == nil {
			return h.partition.Last(ctx)
		}
	}
	return head, err
}

// Heads returns each of the partitions as read through its head.
func (d *Directory) Heads(ctx context.Context, names []layout.Name, patience time.Duration) (mark.Set, error) {
	heads := make([]mark.Progress, len(names))
	err := Each(ctx, names, func(ctx context.Context, i int, name layout.Name) error {
		heads[i].Partition = name
		return Named(name, retry.For(ctx, patience, func() (err error) {
			heads[i].Through, err = d.Head(ctx, name)
			return err
		}))
	})
	if err != nil {
		return mark.Set{}, err
	}
	return mark.NewSet(heads...), nil
}

// Close is prompt, and must be called once.
func (d *Directory) Close() {
	d.src.Close()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range d.handles {
		p.Close()
	}
	d.handles = nil
}

// Each calls do for all items in parallel, and returns the first error.
func Each[T any](ctx context.Context, items []T, do func(ctx context.Context, i int, item T) error) error {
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

// Named puts a topic's name on an error. A closed client is a closed reader to callers.
func Named(topic layout.Name, err error) error { return about(topic.Shown(), err) }

func about(subject string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, source.ErrClientClosed) && !errors.Is(err, source.ErrReaderClosed):
		return fmt.Errorf("%s: %w: %w", subject, source.ErrReaderClosed, err)
	}
	return fmt.Errorf("%s: %w", subject, err)
}
