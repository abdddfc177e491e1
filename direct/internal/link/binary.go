package link

import (
	"context"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// A binaryService is the service of a pulsar:// or pulsar+ssl:// URL.
type binaryService struct{ pool *Pool }

// onAnyHost makes a request on a connection to one of the URL's hosts, and returns that connection.
func (s binaryService) onAnyHost(ctx context.Context, request func(context.Context, *Conn) error) (conn *Conn, err error) {
	err = s.pool.inTurn(ctx, func(ctx context.Context, host string) (err error) {
		conn, err = s.onHost(ctx, host, request)
		return err
	})
	return conn, err
}

// onHost makes the request once more if the connection is lost, as a pooled one may have died unnoticed.
func (s binaryService) onHost(ctx context.Context, address string, request func(context.Context, *Conn) error) (conn *Conn, err error) {
	for range 2 {
		conn, err = s.pool.connect(ctx, route{address: address})
		if err != nil {
			return nil, err
		}
		err = request(ctx, conn)
		if err == nil || conn.Err() == nil {
			break
		}
	}
	if Refused(err, wire.ServiceNotReady) {
		conn.leave()
	}
	return conn, err
}

// ask is Call on one of the URL's hosts.
func ask[Reply wire.Command](ctx context.Context, s binaryService, build func(id uint64) wire.Command) (reply Reply, err error) {
	_, err = s.onAnyHost(ctx, func(ctx context.Context, conn *Conn) (err error) {
		reply, err = call[Reply](ctx, conn, build)
		return err
	})
	return reply, err
}

func (s binaryService) lookUp(ctx context.Context, partition layout.Name) (route, error) {
	var (
		reply         *wire.LookupResponse
		authoritative bool
	)
	request := func(ctx context.Context, conn *Conn) (err error) {
		reply, err = call[*wire.LookupResponse](ctx, conn, func(id uint64) wire.Command {
			return &wire.Lookup{
				RequestID: id, Topic: partition.String(), Authoritative: authoritative,
				Listener: s.pool.settings.ListenerName, Properties: wire.Properties(s.pool.settings.LookupProperties),
			}
		})
		return err
	}
	conn, err := s.onAnyHost(ctx, request)
	for range maxRedirects {
		var (
			to   route
			late bool
		)
		if err == nil {
			to, err = s.routeOf(reply, conn.route.address)
		}
		if err != nil || reply.Outcome == wire.LookupConnect {
			return to, err
		}
		conn, late, err = s.pool.connectTimed(ctx, to)
		switch {
		case err != nil:
			return route{}, err
		case late:
			authoritative = false
			conn, err = s.onAnyHost(ctx, request)
		default:
			authoritative = reply.Authoritative
			err = request(ctx, conn)
		}
	}
	return route{}, errRedirectLoop
}

func (s binaryService) routeOf(reply *wire.LookupResponse, asked string) (route, error) {
	address, err := s.pool.settings.brokerAddress(reply.URL, reply.TLSURL)
	if reply.ThroughProxy && address != asked {
		return route{address: asked, behind: address}, err
	}
	return route{address: address}, err
}

func (s binaryService) countingMayCreate(ctx context.Context) (bool, error) {
	conn, err := s.onAnyHost(ctx, func(context.Context, *Conn) error { return nil })
	return err == nil && !conn.asksWithoutCreating, err
}

func (s binaryService) countPartitions(ctx context.Context, topic layout.Name) (uint32, error) {
	reply, err := ask[*wire.PartitionMetadataResponse](ctx, s, func(id uint64) wire.Command {
		return &wire.PartitionMetadata{RequestID: id, Topic: topic.String(), NoCreate: true}
	})
	if err != nil {
		return 0, err
	}
	return reply.Partitions, nil
}

func (s binaryService) list(ctx context.Context, known *Listing) (*Listing, error) {
	reply, err := ask[*wire.GetTopicsResponse](ctx, s, func(id uint64) wire.Command {
		return &wire.GetTopics{RequestID: id, Namespace: known.namespace, Hash: known.hash}
	})
	if err != nil {
		return nil, err
	}
	if reply.Unchanged {
		return known, nil
	}
	return &Listing{Names: reply.Topics, namespace: known.namespace, hash: reply.Hash}, nil
}

func (s binaryService) getSchema(ctx context.Context, request schemaRequest) (*wire.GetSchemaResponse, error) {
	return ask[*wire.GetSchemaResponse](ctx, s, request.command)
}
