// Package link keeps the direct path's connections: one to each broker, found
// by lookup, authenticated and kept alive. It never backs off and tries again:
// that is left to its callers.
package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

const (
	maxRedirects = 20
	// hostPatience is how long one of several hosts may be silent before the next is tried,
	// and how long a partition's owner may take to connect before the lookup is repeated.
	hostPatience = 2 * time.Second
)

// A Pool is the connections of one client. It is safe for concurrent use.
type Pool struct {
	settings *settings
	life     context.Context
	close    context.CancelCauseFunc
	host     atomic.Int32 // the one of settings.hosts to try first

	mu    sync.Mutex
	dials map[route]*attempt
}

// An attempt is one dial, shared by all who want its route meanwhile.
type attempt struct {
	done chan struct{}
	conn *Conn
	err  error
}

// NewPool touches no network. An error says which option it cannot honour.
func NewPool(opts pulsar.ClientOptions) (*Pool, error) {
	s, err := newSettings(opts)
	if err != nil {
		return nil, err
	}
	p := &Pool{settings: s, dials: map[route]*attempt{}}
	p.life, p.close = context.WithCancelCause(context.Background())
	return p, nil
}

// Life ends, with the cause source.ErrClientClosed, when the Pool is closed.
func (p *Pool) Life() context.Context { return p.life }

// Close ends every connection. The brokers drop the subscriptions with them.
func (p *Pool) Close() { p.close(source.ErrClientClosed) }

// connect fails only by a dial that began during the call.
func (p *Pool) connect(ctx context.Context, to route) (*Conn, error) {
	for again := false; p.life.Err() == nil; again = true {
		a, begun := p.attemptFor(to)
		select {
		case <-a.done:
			if p.life.Err() == nil && (a.err == nil || begun || again) {
				return a.conn, a.err
			}
		case <-p.life.Done():
		case <-ctx.Done():
			return nil, fmt.Errorf("still connecting to %v: %w", to, context.Cause(ctx))
		}
	}
	return nil, context.Cause(p.life)
}

func (p *Pool) attemptFor(to route) (a *attempt, begun bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a = p.dials[to]; a == nil || a.conn != nil && a.conn.Err() != nil {
		a, begun = &attempt{done: make(chan struct{})}, true
		p.dials[to] = a
		go p.try(a, to)
	}
	return a, begun
}

func (p *Pool) try(a *attempt, to route) {
	conn, err := dial(p.life, p.settings, to)
	p.mu.Lock()
	defer p.mu.Unlock()
	if a.conn = conn; err != nil {
		a.err = fmt.Errorf("cannot connect to %v: %w", to, explain(err, p.settings.secure))
		delete(p.dials, to)
	}
	close(a.done)
}

// Service returns a connection to one of the URL's hosts.
func (p *Pool) Service(ctx context.Context) (*Conn, error) {
	return p.inTurn(ctx, func(context.Context, *Conn) error { return nil })
}

// inTurn makes a request of the URL's hosts until one serves it, and returns that one.
// Of several, each first gets a short while, and then those that were silent get all they need.
func (p *Pool) inTurn(ctx context.Context, request func(context.Context, *Conn) error) (*Conn, error) {
	first := int(p.host.Load())
	hosts := slices.Concat(p.settings.hosts[first:], p.settings.hosts[:first])
	var failures []error
	for turn, hurried := 0, len(hosts); turn < len(hosts) && (turn == 0 || ctx.Err() == nil); turn++ {
		attempt, cancel := ctx, func() {}
		if turn < hurried && hurried > 1 {
			attempt, cancel = context.WithTimeout(ctx, hostPatience)
		}
		conn, err := p.askHost(attempt, hosts[turn], request)
		silent := attempt.Err() != nil && ctx.Err() == nil
		if cancel(); err == nil {
			p.host.Store(int32(slices.Index(p.settings.hosts, hosts[turn])))
		}
		if err == nil || retry.Permanent(err) {
			return conn, err
		}
		if p.passOver(hosts[turn]); silent {
			hosts = append(hosts, hosts[turn])
		} else {
			failures = append(failures, err)
		}
	}
	return nil, cmp.Or(errors.Join(failures...), context.Cause(ctx))
}

// askHost makes the request once more if the connection is lost, as a pooled one may have died unnoticed.
func (p *Pool) askHost(ctx context.Context, address string, request func(context.Context, *Conn) error) (conn *Conn, err error) {
	for range 2 {
		if conn, err = p.connect(ctx, route{address: address}); err != nil {
			return nil, err
		}
		if err = request(ctx, conn); err == nil || conn.Err() == nil {
			break
		}
	}
	if Refused(err, wire.ServiceNotReady) {
		conn.leave()
	}
	return conn, err
}

// passOver has the next call begin at another host, if address is the one in use.
func (p *Pool) passOver(address string) {
	if at := p.host.Load(); p.settings.hosts[at] == address {
		p.host.CompareAndSwap(at, (at+1)%int32(len(p.settings.hosts)))
	}
}

// Ask is Call on one of the URL's hosts.
func Ask[Reply wire.Command](ctx context.Context, p *Pool, build func(id uint64) wire.Command) (reply Reply, err error) {
	_, err = p.inTurn(ctx, func(ctx context.Context, conn *Conn) (err error) {
		reply, err = Call[Reply](ctx, conn, build)
		return err
	})
	return reply, err
}

// Owner returns a connection to the broker that serves a partition.
func (p *Pool) Owner(ctx context.Context, partition string) (*Conn, error) {
	var reply *wire.LookupResponse
	var authoritative bool
	lookUp := func(ctx context.Context, conn *Conn) (err error) {
		reply, err = Call[*wire.LookupResponse](ctx, conn, func(id uint64) wire.Command {
			return &wire.Lookup{
				RequestID: id, Topic: partition, Authoritative: authoritative,
				Listener: p.settings.ListenerName, Properties: wire.Properties(p.settings.LookupProperties),
			}
		})
		return err
	}
	conn, err := p.inTurn(ctx, lookUp)
	for range maxRedirects {
		var to route
		if err == nil {
			to, err = p.routeOf(reply, conn.route.address)
		}
		if err != nil {
			return nil, err
		}
		answered := time.Now()
		switch conn, err = p.connect(ctx, to); {
		case err != nil:
			return nil, err
		case time.Since(answered) > hostPatience: // it may have been frozen, and woken with the partition lost
			authoritative = false
			conn, err = p.inTurn(ctx, lookUp)
		case reply.Outcome == wire.LookupConnect:
			return conn, nil
		default:
			authoritative = reply.Authoritative
			err = lookUp(ctx, conn)
		}
	}
	return nil, fmt.Errorf("the lookup was redirected %d times: check the brokers' advertised addresses", maxRedirects)
}

func (p *Pool) routeOf(reply *wire.LookupResponse, asked string) (route, error) {
	url := reply.URL
	if p.settings.secure {
		url = reply.TLSURL
	}
	hosts, _, err := parseURL(url)
	if err != nil {
		return route{}, fmt.Errorf("the lookup gave no address for this URL's scheme, only %q and %q: check the broker's listeners",
			reply.URL, reply.TLSURL)
	}
	if reply.ThroughProxy && hosts[0] != asked {
		return route{address: asked, behind: hosts[0]}, nil
	}
	return route{address: hosts[0]}, nil
}

// AsksWithoutCreating reports whether the broker honours PartitionMetadata.NoCreate.
func (c *Conn) AsksWithoutCreating() bool { return c.asksWithoutCreating }
