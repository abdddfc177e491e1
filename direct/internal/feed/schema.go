package feed

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/direct/internal/link"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// schemas are the versions of one partition's schema, each fetched when first needed.
type schemas struct {
	pool      *link.Pool
	partition layout.Name
	given     pulsar.Schema // by the reader's options; may be nil
	// retry is source.Config.FetchSchema, and may be nil.
	retry func(partition layout.Name, attempt func(context.Context) error) error

	mu       sync.Mutex
	versions map[schemaKey]parsedSchema
}

// A schemaKey is a version or, for messages that name none, their producer.
type schemaKey struct{ version, producer string }

type parsedSchema struct {
	schema  pulsar.Schema
	err     error
	fetched time.Time
}

const (
	// newestLife is how long a topic's newest schema serves for a producer's later messages.
	newestLife = 5 * time.Second
	maxSchemas = 1000
)

// find returns the schema that a message was written with. The Go producer names
// none on an unbatched message, which then has the reader's, or else the topic's newest.
func (s *schemas) find(m *wire.Metadata) (pulsar.Schema, error) {
	version, key := m.SchemaVersion, schemaKey{version: string(m.SchemaVersion)}
	if len(version) == 0 {
		if s.given != nil {
			return s.given, nil
		}
		version, key.producer = nil, string(m.Producer)
	}
	s.mu.Lock()
	known, ok := s.versions[key]
	s.mu.Unlock()
	if ok && (version != nil || int64(m.PublishTime) < known.fetched.UnixMilli() || time.Since(known.fetched) < newestLife) {
		return known.schema, known.err
	}

	known = parsedSchema{fetched: time.Now()}
	stored, err := s.fetch(version)
	if version == nil && errors.Is(err, source.ErrNotFound) {
		known.err = fmt.Errorf("%s: %w: set the Schema option, or use its payload", s.partition, source.ErrNoSchema)
	} else if errors.Is(err, source.ErrNotFound) { // the broker has no other code for it
		return nil, fmt.Errorf("%s: the message's schema is no longer in the registry: decode the payload yourself", s.partition)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w: %w", s.partition, source.ErrSchemaUnavailable, err)
	} else if known.schema, err = parseSchema(stored); err != nil {
		known.schema, known.err = nil, fmt.Errorf("%s: cannot use the message's schema: %w; decode the payload yourself", s.partition, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.versions) >= maxSchemas {
		clear(s.versions)
	}
	s.versions[key] = known
	return known.schema, known.err
}

func (s *schemas) fetch(version []byte) (stored *wire.Schema, err error) {
	if s.retry == nil {
		return s.pool.Schema(s.pool.Life(), s.partition, version) // GetSchemaValue takes no context, so the client's timeouts are the bound
	}
	err = s.retry(s.partition, func(ctx context.Context) (err error) {
		stored, err = s.pool.Schema(ctx, s.partition, version)
		return err
	})
	return stored, err
}

// parseSchema is pulsar.NewSchema, which exits the process on a definition that it cannot parse.
func parseSchema(stored *wire.Schema) (pulsar.Schema, error) {
	properties := wire.PropertyMap(stored.Properties)
	switch kind := pulsar.SchemaType(stored.Type); kind {
	case pulsar.JSON:
		return pulsar.NewJSONSchemaWithValidation(string(stored.Data), properties)
	case pulsar.AVRO:
		return pulsar.NewAvroSchemaWithValidation(string(stored.Data), properties)
	case pulsar.PROTOBUF:
		return pulsar.NewProtoSchemaWithValidation(string(stored.Data), properties)
	default:
		return pulsar.NewSchema(kind, stored.Data, properties)
	}
}

// declared is a reader's schema as the broker checks it, or nil.
func declared(schema pulsar.Schema) *wire.Schema {
	if schema == nil || schema.GetSchemaInfo() == nil {
		return nil
	}
	info := schema.GetSchemaInfo()
	return &wire.Schema{Name: info.Name, Type: int32(info.Type), Data: []byte(info.Schema), Properties: wire.Properties(info.Properties)}
}
