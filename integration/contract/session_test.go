package contract

import (
	"crypto/rand"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/wire"
	"github.com/pulsarseek/pulsarseek/pulsartest"
)

// The stock client's Unsubscribe leaves three goroutines behind, whichever the
// broker. The scenarios in the package above watch for the same three in our own code.
func TestMain(m *testing.M) {
	const stock = "github.com/apache/pulsar-client-go/pulsar."
	testbroker.Main(m,
		goleak.IgnoreTopFunction(stock+"(*partitionConsumer).runEventsLoop"),
		goleak.IgnoreTopFunction(stock+"(*partitionConsumer).dispatcher"),
		goleak.IgnoreTopFunction(stock+"newAckGroupingTracker.func1"),
	)
}

// onBoth runs a test on each broker.
func onBoth(t *testing.T, test func(*testing.T, *testbroker.Broker)) {
	t.Parallel()
	t.Run("memory", func(t *testing.T) { test(t, scenario.InMemory(pulsartest.New(t, pulsartest.Options{}))) })
	t.Run("real", func(t *testing.T) { test(t, &testbroker.Shared(t).Broker) })
}

// A place is a ledger and an entry.
type place struct{ ledger, entry int64 }

var (
	earliest = place{-1, -1}
	latest   = place{1<<63 - 1, 1<<63 - 1}
)

func placeOf(id pulsar.MessageID) place { return place{id.LedgerID(), id.EntryID()} }
func placeIn(id wire.MessageID) place   { return place{id.Ledger, id.Entry} }

func (p place) plus(entries int64) place { return place{p.ledger, p.entry + entries} }

func (p place) id() *wire.MessageID {
	id := wire.EntryID(p.ledger, p.entry)
	return &id
}

// ledgers fills a new topic with ledgers of unbatched messages, and returns their places.
func ledgers(t *testing.T, b *testbroker.Broker, sizes ...int) (topic string, at []place) {
	t.Helper()
	topic = b.Topic(t)
	for i, size := range sizes {
		if i > 0 {
			b.RollLedger(t, topic)
		}
		at = append(at, send(t, b, topic, size)...)
	}
	return topic, at
}

func send(t *testing.T, b *testbroker.Broker, topic string, count int) (at []place) {
	t.Helper()
	for _, id := range b.Send(t, topic, testbroker.Messages{Count: count}) {
		at = append(at, placeOf(id))
	}
	return at
}

// A session speaks the protocol by hand, to see what the stock client hides. It
// has one consumer at a time.
type session struct {
	t      *testing.T
	conn   net.Conn
	in     *wire.Reader
	pushed []pushed // came while a reply was awaited
	serial uint64
	id     uint64 // of the consumer
}

type pushed struct {
	command wire.Command
	payload []byte
}

func dial(t *testing.T, b *testbroker.Broker) *session {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(b.URL, "pulsar://"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(testbroker.Patience)))
	s := &session{t: t, conn: conn, in: wire.NewReader(conn)}
	connected := ask[*wire.Connected](s, &wire.Connect{
		ClientVersion: "contract", ProtocolVersion: wire.ProtocolVersion, Features: &wire.Features{BrokerEntryMetadata: true},
	})
	require.True(t, connected.Features.MetadataWithoutCreation)
	require.EqualValues(t, wire.DefaultMaxMessageSize, connected.MaxMessageSize)
	return s
}

func (s *session) request() uint64 {
	s.serial++
	return s.serial
}

func (s *session) send(command wire.Command, payload ...[]byte) {
	s.t.Helper()
	_, err := s.conn.Write(wire.AppendFrame(nil, command, payload...))
	require.NoError(s.t, err)
}

// read takes one frame. It returns a reply, or else keeps what came and returns nil.
func (s *session) read() wire.Command {
	s.t.Helper()
	command, err := s.in.Next()
	require.NoError(s.t, err)
	switch m := command.(type) {
	case *wire.Ping:
		s.send(&wire.Pong{})
	case *wire.Message:
		payload, err := s.in.Payload()
		require.NoError(s.t, err)
		kept := *m
		s.pushed = append(s.pushed, pushed{&kept, payload})
	case *wire.CloseConsumer, *wire.EndOfTopic, *wire.ActiveConsumerChange:
		s.pushed = append(s.pushed, pushed{command: command})
	default:
		return command
	}
	return nil
}

// ask sends a request, and requires a reply of one type.
func ask[T wire.Command](s *session, command wire.Command, payload ...[]byte) T {
	s.t.Helper()
	s.send(command, payload...)
	for {
		if reply := s.read(); reply != nil {
			want, ok := reply.(T)
			require.True(s.t, ok, "the reply is %T %+v", reply, reply)
			return want
		}
	}
}

// expect requires that what the broker sends next, unasked, is of one type.
func expect[T wire.Command](s *session) (T, []byte) {
	s.t.Helper()
	for len(s.pushed) == 0 {
		require.Nil(s.t, s.read())
	}
	next := s.pushed[0]
	s.pushed = s.pushed[1:]
	want, ok := next.command.(T)
	require.True(s.t, ok, "the broker sent %T %+v", next.command, next.command)
	return want, next.payload
}

// subscribeAs looks the topic up, attaches a new consumer, and requires a reply of one type.
func subscribeAs[T wire.Command](s *session, m wire.Subscribe) T {
	s.t.Helper()
	ask[*wire.LookupResponse](s, &wire.Lookup{Topic: m.Topic, RequestID: s.request()})
	s.id = s.request()
	m.ConsumerID, m.RequestID = s.id, s.request()
	return ask[T](s, &m)
}

func (s *session) subscribe(m wire.Subscribe) *session {
	s.t.Helper()
	subscribeAs[*wire.Success](s, m)
	return s
}

// reading is the subscription of a reader, under a name of its own.
func reading(topic string, from place) wire.Subscribe {
	return wire.Subscribe{Topic: topic, Subscription: rand.Text(), NonDurable: true, Start: from.id()}
}

func (s *session) flow(permits uint32) { s.send(&wire.Flow{ConsumerID: s.id, Permits: permits}) }

// take grants permits for n unbatched messages, and returns their places.
func (s *session) take(n int) (at []place) {
	s.t.Helper()
	s.flow(uint32(n))
	for range n {
		m, _ := expect[*wire.Message](s)
		at = append(at, placeIn(m.ID))
	}
	return at
}

func (s *session) ack(kind wire.AckKind, id *wire.MessageID) {
	s.t.Helper()
	ask[*wire.AckResponse](s, &wire.Ack{ConsumerID: s.id, Kind: kind, IDs: []wire.MessageID{*id}, RequestID: wire.Some(s.request())})
}

func (s *session) lastID() *wire.GetLastIDResponse {
	s.t.Helper()
	return ask[*wire.GetLastIDResponse](s, &wire.GetLastID{ConsumerID: s.id, RequestID: s.request()})
}

func (s *session) markDelete() place {
	s.t.Helper()
	return placeIn(*s.lastID().MarkDelete)
}

// awaitMarkDelete waits, because a real broker answers an ack before it applies it.
func (s *session) awaitMarkDelete(want place) {
	s.t.Helper()
	got := s.markDelete()
	for deadline := time.Now().Add(testbroker.Patience / 6); got != want && time.Now().Before(deadline); got = s.markDelete() {
		time.Sleep(5 * time.Millisecond)
	}
	require.Equal(s.t, want, got)
}

// seek requires that the consumer is sent away before the seek is answered.
func (s *session) seek(to wire.Seek) {
	s.t.Helper()
	to.ConsumerID, to.RequestID = s.id, s.request()
	ask[*wire.Success](s, &to)
	require.NotEmpty(s.t, s.pushed)
	expect[*wire.CloseConsumer](s)
}

func (s *session) close() {
	s.t.Helper()
	ask[*wire.Success](s, &wire.CloseConsumer{ConsumerID: s.id, RequestID: s.request()})
}

// publish stores an entry through a new producer.
func (s *session) publish(topic string, entry wire.Entry) place {
	s.t.Helper()
	id := s.request()
	ask[*wire.LookupResponse](s, &wire.Lookup{Topic: topic, RequestID: s.request()})
	entry.Producer = []byte(ask[*wire.ProducerSuccess](s, &wire.Producer{Topic: topic, ProducerID: id, RequestID: s.request()}).Name)
	entry.UncompressedSize = uint32(len(entry.Body))
	if entry.PublishTime == 0 {
		entry.PublishTime = uint64(time.Now().UnixMilli())
	}
	receipt := ask[*wire.SendReceipt](s, &wire.Send{ProducerID: id, Marker: entry.Marker.Set, Chunk: entry.Chunk.Set}, entry.Append(nil))
	ask[*wire.Success](s, &wire.CloseProducer{ProducerID: id, RequestID: s.request()})
	return placeIn(*receipt.ID)
}

// resubscribe is subscribe after an unload, which a real broker finishes later than it says.
func (s *session) resubscribe(m wire.Subscribe) *session {
	s.t.Helper()
	for {
		refusal, refused := subscribeAs[wire.Command](s, m).(*wire.Error)
		if !refused {
			return s
		}
		require.Equal(s.t, wire.ServiceNotReady, refusal.Code, refusal.Message)
	}
}

func (p place) stock() pulsar.MessageID { return pulsar.NewMessageID(p.ledger, p.entry, 0, 0) }
