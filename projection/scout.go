package projection

import (
	"cmp"
	"context"
	"log/slog"
	"sync"

	"github.com/apache/pulsar-client-go/pulsar"
	"golang.org/x/sync/errgroup"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/stock"
	"github.com/pulsarseek/pulsarseek/reader"
)

// A scout learns the heads of partitions that this process does not read. A
// reader would do that too, but would fetch their messages and hold on to them.
type scout struct {
	source source.Source

	mu sync.Mutex
	// partitions is nil once closed.
	partitions map[string]source.Partition
}

func newScout(client pulsar.Client, opts reader.Options, log *slog.Logger) *scout {
	config := source.Config{
		Name: opts.Name, SubscriptionPrefix: cmp.Or(opts.SubscriptionRolePrefix, "reader"), ReadCompacted: opts.ReadCompacted, Logger: log,
	}
	s := &scout{source: stock.New(client, config), partitions: map[string]source.Partition{}}
	if provider, ok := client.(source.Provider); ok {
		if direct, err := provider.ReadSource(config); err == nil {
			s.source = direct
		}
	}
	return s
}

func (s *scout) list(ctx context.Context, topics []string) (all []string, err error) {
	for _, topic := range topics {
		topic, _ = mark.Canonical(topic) // New has checked it
		partitions, err := s.source.Partitions(ctx, topic)
		if err != nil {
			return nil, err
		}
		all = append(all, partitions...)
	}
	return all, nil
}

func (s *scout) heads(ctx context.Context, partitions []string) ([]mark.Progress, error) {
	heads := make([]mark.Progress, len(partitions))
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(parallelCalls)
	for i, name := range partitions {
		calls.Go(func() (err error) {
			partition := s.partition(name)
			if partition == nil {
				return ErrStopped
			}
			heads[i].Partition = name
			heads[i].Through, err = partition.Last(ctx)
			return err
		})
	}
	return heads, calls.Wait()
}

func (s *scout) partition(name string) source.Partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.partitions != nil && s.partitions[name] == nil {
		s.partitions[name] = s.source.Partition(name)
	}
	return s.partitions[name]
}

func (s *scout) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, partition := range s.partitions {
		partition.Close()
	}
	s.partitions = nil
}
