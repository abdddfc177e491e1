// Package schemas finds the schema that a message was written with, as the broker stores it.
package schemas

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/reader"
)

const (
	// newestLife is how long a topic's newest schema serves for a producer's later messages.
	newestLife = 5 * time.Second
	// patience outlasts a failover.
	patience = 90 * time.Second
)

// ErrGone means that a message names a version that has been deleted.
var ErrGone = errors.New("its schema is no longer in the registry")

// A Finder remembers what it has fetched. It is for one goroutine.
type Finder struct {
	known map[key]*answer
}

type key struct {
	topic   layout.Name
	version string
}

type answer struct {
	schema  *pulsar.SchemaInfo
	err     error
	fetched time.Time
	// producers had written by the time of the fetch, so their schemas were there.
	producers map[string]bool
}

// Find returns the version that m names, and named is true. The Go producer names none
// on an unbatched message, which gets its topic's newest, or nil if that has no schema.
// One schema is the same pointer each time. The message must be a direct client's.
func (f *Finder) Find(ctx context.Context, m reader.Message) (schema *pulsar.SchemaInfo, named bool, err error) {
	k := key{layout.Of(m.Topic()).Topic(), string(m.SchemaVersion())}
	named = k.version != ""
	old := f.known[k]
	if old != nil && (named || old.serves(m)) {
		return old.schema, named, old.err
	}
	fresh := &answer{fetched: time.Now(), producers: map[string]bool{}}
	err = retry.For(ctx, patience, func() (err error) {
		fresh.schema, err = m.FetchSchema(ctx)
		return err
	})
	switch missing := errors.Is(err, reader.ErrNotFound); {
	case missing && named:
		fresh.err = ErrGone
	case err != nil && !missing:
		return nil, named, fmt.Errorf("fetching its schema: %w", err)
	}
	if old != nil && old.schema != nil && fresh.schema != nil && same(old.schema, fresh.schema) {
		fresh.schema = old.schema
	}
	if old != nil && time.Since(old.fetched) < newestLife {
		fresh.producers = old.producers
	}
	fresh.producers[m.ProducerName()] = true
	if f.known == nil {
		f.known = map[key]*answer{}
	}
	f.known[k] = fresh
	return fresh.schema, named, fresh.err
}

// serves reports whether a topic's newest schema is recent enough for m.
func (a *answer) serves(m pulsar.Message) bool {
	return m.PublishTime().UnixMilli() < a.fetched.UnixMilli() || a.producers[m.ProducerName()] && time.Since(a.fetched) < newestLife
}

// same reports whether two schemas are one to the broker, which does not compare their properties.
func same(a, b *pulsar.SchemaInfo) bool { return a.Type == b.Type && a.Schema == b.Schema }
