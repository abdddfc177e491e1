package direct_test

import (
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/testport"
	"github.com/pulsarseek/pulsarseek/internal/wire"
	"github.com/pulsarseek/pulsarseek/reader"
)

func TestMain(m *testing.M) { testbroker.Main(m) }

var closedAddress = spareAddress(3)

// One private broker has all that the shared one lacks.
var (
	insideAddress, insideTLSAddress, outsideAddress = spareAddress(0), spareAddress(1), spareAddress(2)

	inside   = "inside:pulsar://" + insideAddress + ",inside:pulsar+ssl://" + insideTLSAddress
	equipped = testbroker.Lazy(testbroker.Config{Secure: true, EntryIndex: true, Settings: []string{
		"brokerEntryMetadataInterceptors=org.apache.pulsar.common.intercept.AppendIndexMetadataInterceptor," +
			"org.apache.pulsar.common.intercept.AppendBrokerTimestampMetadataInterceptor",
		"authenticationRefreshCheckSeconds=1",
		"internalListenerName=inside",
		"bindAddresses=" + inside,
		"advertisedListeners=" + inside + ",outside:pulsar://" + outsideAddress,
	}})
)

// spare holds the private broker's further listeners, and a port that stays closed.
var spare = func() *testport.Reservation {
	reserved, err := testport.Reserve(4)
	if err != nil {
		panic(err)
	}
	return reserved
}()

func spareAddress(i int) string { return testport.Address(spare.Ports[i]) }

func hostOf(url string) string {
	_, host, _ := strings.Cut(url, "://")
	return host
}

func newClient(t *testing.T, opts pulsar.ClientOptions) pulsar.Client {
	t.Helper()
	client, err := direct.NewClient(opts)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func on(topic string) reader.Options { return reader.Options{Topics: []string{topic}} }

func open(t *testing.T, client pulsar.Client, opts reader.Options) *reader.Reader {
	t.Helper()
	r, err := reader.Open(testbroker.Context(t), client, opts)
	require.NoError(t, err)
	t.Cleanup(func() { _ = r.Close() })
	require.Equal(t, reader.PathDirect, r.Status().Path)
	return r
}

func openError(t *testing.T, opts pulsar.ClientOptions, topic string) error {
	t.Helper()
	_, err := reader.Open(testbroker.Context(t), newClient(t, opts), on(topic))
	require.Error(t, err)
	return err
}

func next(t *testing.T, r *reader.Reader) reader.Message {
	t.Helper()
	m, err := r.Next(testbroker.Context(t))
	require.NoError(t, err)
	return m
}

// drain reads for as long as HasNext is true.
func drain(t *testing.T, r *reader.Reader) (all []reader.Message) {
	t.Helper()
	for ctx := testbroker.Context(t); ; {
		more, err := r.HasNext(ctx)
		require.NoError(t, err)
		if !more {
			return all
		}
		m, err := r.Next(ctx)
		require.NoError(t, err)
		all = append(all, m)
	}
}

func numbers(messages []reader.Message) (all []int) {
	for _, m := range messages {
		all = append(all, testbroker.Number(m))
	}
	return all
}

func payloads(messages []reader.Message) (all []string) {
	for _, m := range messages {
		all = append(all, string(m.Payload()))
	}
	return all
}

// filledTopic has messages 0 to 9.
func filledTopic(t *testing.T, b *testbroker.Real) string {
	t.Helper()
	topic := b.Topic(t)
	b.Send(t, topic, testbroker.Messages{Count: 10, Batch: 5})
	return topic
}

func requireFilled(t *testing.T, opts pulsar.ClientOptions, topic string) *reader.Reader {
	t.Helper()
	r := open(t, newClient(t, opts), on(topic))
	require.Equal(t, testbroker.Numbers(0, 10), numbers(drain(t, r)))
	return r
}

// sourceOf reaches below the reader.
func sourceOf(t *testing.T, client pulsar.Client, config source.Config) source.Source {
	t.Helper()
	config.SubscriptionPrefix, config.Logger = "test", slog.New(slog.DiscardHandler)
	src, err := client.(source.Provider).ReadSource(config)
	require.NoError(t, err)
	return src
}

// A rawProducer stores entries that no client would write.
type rawProducer struct {
	t        *testing.T
	conn     net.Conn
	in       *wire.Reader
	sequence uint64
}

func newRawProducer(t *testing.T, b *testbroker.Real, topic string, schema *wire.Schema) (*rawProducer, []byte) {
	t.Helper()
	conn, err := net.Dial("tcp", hostOf(b.URL))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	p := &rawProducer{t: t, conn: conn, in: wire.NewReader(conn)}
	call[*wire.Connected](p, &wire.Connect{
		ClientVersion: "test", ProtocolVersion: wire.ProtocolVersion, AuthMethod: "token", AuthData: []byte(b.Token),
	})
	call[*wire.LookupResponse](p, &wire.Lookup{Topic: topic})
	return p, call[*wire.ProducerSuccess](p, &wire.Producer{Topic: topic, Schema: schema}).SchemaVersion
}

func call[Reply wire.Command](p *rawProducer, request wire.Command, payload ...[]byte) Reply {
	p.t.Helper()
	require.NoError(p.t, p.conn.SetDeadline(time.Now().Add(testbroker.Patience)))
	for {
		_, err := p.conn.Write(wire.AppendFrame(nil, request, payload...))
		require.NoError(p.t, err)
		got, err := p.in.Next()
		require.NoError(p.t, err)
		if _, ping := got.(*wire.Ping); !ping {
			reply, ok := got.(Reply)
			require.True(p.t, ok, "the broker answered %+v", got)
			return reply
		}
		request, payload = &wire.Pong{}, nil
	}
}

// store publishes an entry, now and as "raw" unless it has a time and a producer.
func (p *rawProducer) store(meta wire.Metadata, body []byte) pulsar.MessageID {
	p.t.Helper()
	p.sequence++
	if meta.SequenceID = p.sequence; meta.Producer == nil {
		meta.Producer = []byte("raw")
	}
	if meta.PublishTime == 0 {
		meta.PublishTime = uint64(time.Now().UnixMilli())
	}
	entry := wire.Entry{Metadata: meta, Body: body}
	id := call[*wire.SendReceipt](p, &wire.Send{SequenceID: p.sequence}, entry.Append(nil)).ID
	return pulsar.NewMessageID(id.Ledger, id.Entry, -1, 0)
}

func (p *rawProducer) plain(payload string) pulsar.MessageID {
	p.t.Helper()
	return p.store(wire.Metadata{}, []byte(payload))
}
