package link

import (
	"context"
	"fmt"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// A service answers the questions that go to the URL's hosts, in the protocol of its scheme.
type service interface {
	// lookUp returns the way to a partition's owner.
	lookUp(ctx context.Context, partition layout.Name) (route, error)
	countingMayCreate(ctx context.Context) (bool, error)
	countPartitions(ctx context.Context, topic layout.Name) (uint32, error)
	// list may return known, which is of the same namespace.
	list(ctx context.Context, known *Listing) (*Listing, error)
	getSchema(ctx context.Context, request schemaRequest) (*wire.GetSchemaResponse, error)
}

// A schemaRequest names a version of a schema.
type schemaRequest struct {
	partition layout.Name
	version   []byte
}

func (r schemaRequest) command(id uint64) wire.Command {
	return &wire.GetSchema{RequestID: id, Topic: r.partition.String(), Version: r.version}
}

// A Listing is the plain topics and the partitions of a namespace. It never changes.
type Listing struct {
	Names           []string
	namespace, hash string
}

var errRedirectLoop = fmt.Errorf("the lookup was redirected %d times: check the brokers' advertised addresses", maxRedirects)

// Owner returns a connection to the broker that serves a partition.
func (p *Pool) Owner(ctx context.Context, partition layout.Name) (*Conn, error) {
	for range maxRedirects {
		to, err := p.service.lookUp(ctx, partition)
		if err != nil {
			return nil, err
		}
		conn, late, err := p.connectTimed(ctx, to)
		if err != nil || !late {
			return conn, err
		}
	}
	return nil, errRedirectLoop
}

// connectTimed is connect. late says that the broker was slow to accept: it may have been
// frozen, and have woken with the partition lost, so the lookup has to begin again.
func (p *Pool) connectTimed(ctx context.Context, to route) (conn *Conn, late bool, err error) {
	began := time.Now()
	conn, err = p.connect(ctx, to)
	return conn, time.Since(began) > hostPatience, err
}

// brokerAddress picks the host:port of the right one of a broker's two URLs.
// A client that was given a TLS URL never goes on in plain text.
func (s *settings) brokerAddress(plainURL, tlsURL string) (string, error) {
	url, scheme := plainURL, "pulsar://"
	if s.secure {
		url, scheme = tlsURL, "pulsar+ssl://"
	}
	parsed, err := parseURL(url)
	if err != nil || parsed.overHTTP {
		return "", fmt.Errorf("%w: the lookup gave no %s address, only %q and %q: check the URL's scheme, and the broker's listeners",
			source.ErrRejected, scheme, plainURL, tlsURL)
	}
	return parsed.hosts[0], nil
}

// CountingMayCreate reports whether the broker is so old that CountPartitions may create a missing topic.
func (p *Pool) CountingMayCreate(ctx context.Context) (bool, error) {
	return p.service.countingMayCreate(ctx)
}

// CountPartitions returns 0 for a plain topic.
func (p *Pool) CountPartitions(ctx context.Context, topic layout.Name) (uint32, error) {
	return p.service.countPartitions(ctx, topic)
}

// List lists a namespace. If last is not nil and nothing has changed, the broker need not send the names again.
func (p *Pool) List(ctx context.Context, namespace string, last *Listing) (*Listing, error) {
	if last == nil || last.namespace != namespace {
		last = &Listing{namespace: namespace}
	}
	return p.service.list(ctx, last)
}

// Schema returns a version of a partition's schema as it is stored, or the newest for nil.
func (p *Pool) Schema(ctx context.Context, partition layout.Name, version []byte) (*wire.Schema, error) {
	reply, err := p.service.getSchema(ctx, schemaRequest{partition, version})
	if err != nil {
		return nil, err
	}
	if reply.Schema == nil {
		return nil, fmt.Errorf("%w: the reply holds no schema", wire.ErrMalformed)
	}
	return reply.Schema, nil
}
