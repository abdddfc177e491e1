// Package feed is the direct implementation of the source seam: it turns what a
// broker sends over a link into the entries of one partition. A stream's decisions are package tail's.
package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pulsarseek/pulsarseek/direct/internal/link"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// maxPartitions guards against a wild count, for which names would have to be made.
const maxPartitions = 1 << 20

type directSource struct {
	pool      *link.Pool
	config    source.Config
	decrypter *decrypter // nil without the Decryption option
	// listed is the last list of a namespace. The broker does not send it again while it has the same hash.
	listed atomic.Pointer[link.Listing]
}

// NewSource returns the Source for one reader. An error says which option it cannot honour.
func NewSource(pool *link.Pool, config source.Config) (source.Source, error) {
	decrypter, err := newDecrypter(config.Decryption)
	if err != nil {
		return nil, err
	}
	config.MaxPendingChunks = cmp.Or(max(config.MaxPendingChunks, 0), 100)
	config.ChunkExpiry = cmp.Or(max(config.ChunkExpiry, 0), time.Minute)
	return &directSource{pool: pool, config: config, decrypter: decrypter}, nil
}

func (s *directSource) Partition(name layout.Name) source.Partition {
	index := name.Index()
	known := &schemas{pool: s.pool, partition: name, given: s.config.Schema, retry: s.config.FetchSchema, versions: map[schemaKey]parsedSchema{}}
	return (&attachments{directSource: s, origin: &origin{name, index, known}}).handle(s.config.ReadCompacted)
}

// Close has nothing to do: the connections are the client's.
func (s *directSource) Close() {}

func (s *directSource) Partitions(ctx context.Context, topic layout.Name) ([]layout.Name, error) {
	if declared, err := s.isDeclared(ctx, topic); err != nil {
		return nil, err
	} else if declared {
		return []layout.Name{topic}, nil
	}
	count, err := s.count(ctx, topic)
	if err != nil {
		return nil, err
	}
	if count == 0 {
		return []layout.Name{topic}, nil
	}
	names := make([]layout.Name, count)
	for i := range names {
		names[i] = topic.Partition(int32(i))
	}
	return names, nil
}

// isDeclared reports whether name is a partition of a topic that exists. The
// partition itself may not, until something is written to it.
func (s *directSource) isDeclared(ctx context.Context, name layout.Name) (bool, error) {
	if !name.IsPartition() {
		return false, nil
	}
	count, err := s.count(ctx, name.Topic())
	if errors.Is(err, source.ErrNotFound) || errors.Is(err, source.ErrDenied) {
		return false, nil // the partition's own name decides
	}
	return int(name.Index()) < count, err
}

// count returns the number of partitions, or 0 for a plain topic. It creates nothing.
func (s *directSource) count(ctx context.Context, topic layout.Name) (int, error) {
	mayCreate, err := s.pool.CountingMayCreate(ctx)
	if mayCreate {
		err = s.checkListed(ctx, topic)
	}
	if err != nil {
		return 0, err
	}
	count, err := s.pool.CountPartitions(ctx, topic)
	if err != nil {
		return 0, err
	}
	if count > maxPartitions {
		return 0, fmt.Errorf("%w: %d partitions are over the limit of %d", source.ErrRejected, count, maxPartitions)
	}
	return int(count), nil
}

// checkListed is for older brokers, on which asking about a topic may create it.
func (s *directSource) checkListed(ctx context.Context, topic layout.Name) error {
	names, err := s.Topics(ctx, topic.Namespace(), "")
	isOfTopic := func(name layout.Name) bool { return name == topic || name.Topic() == topic }
	if err == nil && !slices.ContainsFunc(names, isOfTopic) {
		err = fmt.Errorf("%w: its namespace does not list it: check the name, or create the topic first", source.ErrNotFound)
	}
	return err
}

// Topics does not pass the pattern on: the broker's dialect is not Go's, and a
// difference would hide topics.
func (s *directSource) Topics(ctx context.Context, namespace, _ string) ([]layout.Name, error) {
	listing, err := s.pool.List(ctx, namespace, s.listed.Load())
	if err != nil {
		return nil, err
	}
	s.listed.Store(listing)
	return layout.OfAll(listing.Names), nil
}
