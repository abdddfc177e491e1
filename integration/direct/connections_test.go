package direct_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/wire"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
)

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	for ctx := testbroker.Context(t); !holds(); time.Sleep(20 * time.Millisecond) {
		require.NoError(t, ctx.Err())
	}
}

func decode(frame []byte) wire.Command {
	command, _ := wire.NewReader(bytes.NewReader(frame)).Next()
	return command
}

// serve runs handle for each connection to a new port, and returns the URL.
func serve(t *testing.T, handle func(net.Conn)) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return "pulsar://" + listener.Addr().String()
}

// frontDoor is a broker that shakes hands, and answers only about partitions and owners.
func frontDoor(t *testing.T, partitions func(requestID uint64) wire.Command, lookup func(*wire.Lookup) wire.Command) string {
	return serve(t, func(conn net.Conn) {
		for in := wire.NewReader(conn); ; {
			command, err := in.Next()
			if err != nil {
				return
			}
			var reply wire.Command = &wire.Pong{}
			switch m := command.(type) {
			case *wire.Connect:
				reply = &wire.Connected{Features: &wire.Features{MetadataWithoutCreation: true}}
			case *wire.PartitionMetadata:
				reply = partitions(m.RequestID)
			case *wire.Lookup:
				reply = lookup(m)
			}
			_, _ = conn.Write(wire.AppendFrame(nil, reply))
		}
	})
}

// redirector is a broker that owns nothing, and sends every lookup elsewhere.
func redirector(t *testing.T, to func(*wire.Lookup) string) string {
	plain := func(id uint64) wire.Command { return &wire.PartitionMetadataResponse{RequestID: id} }
	return frontDoor(t, plain, func(m *wire.Lookup) wire.Command {
		return &wire.LookupResponse{RequestID: m.RequestID, Outcome: wire.LookupRedirect, URL: to(m), Authoritative: true}
	})
}

func TestLookupsFollowRedirects(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := filledTopic(t, b)
	var relayed atomic.Pointer[wire.Lookup]
	second := redirector(t, func(m *wire.Lookup) string {
		relayed.Store(m)
		return b.URL
	})
	opts := testbroker.QuietOptions(redirector(t, func(*wire.Lookup) string { return second }))
	opts.LookupProperties = map[string]string{"rack": "7"}
	requireFilled(t, opts, topic)
	require.True(t, relayed.Load().Authoritative)
	require.Equal(t, opts.LookupProperties, wire.PropertyMap(relayed.Load().Properties))
}

func TestAnOwnerThatWasSilentIsLookedUpAgain(t *testing.T) {
	t.Parallel()
	successor, frozen := testbroker.Shared(t), pulsartest.New(t, pulsartest.Options{})
	topic := filledTopic(t, successor)
	require.NoError(t, frozen.CreateTopic(topic, 0))
	frozen.Stall()
	var lookups atomic.Int32
	plain := func(id uint64) wire.Command { return &wire.PartitionMetadataResponse{RequestID: id} }
	url := frontDoor(t, plain, func(m *wire.Lookup) wire.Command {
		owner := successor.URL
		if lookups.Add(1) == 1 {
			owner = frozen.URL()
			time.AfterFunc(5*time.Second, frozen.Resume)
		}
		return &wire.LookupResponse{RequestID: m.RequestID, Outcome: wire.LookupConnect, URL: owner}
	})
	partition := sourceOf(t, newClient(t, testbroker.QuietOptions(url)), source.Config{}).Partition(layout.Of(topic))
	defer partition.Close()
	head, err := partition.Last(testbroker.Context(t))
	require.NoError(t, err)
	require.False(t, head.IsZero(), "the head is that of the broker that woke")
}

func TestARedirectLoopEnds(t *testing.T) {
	t.Parallel()
	var self atomic.Value
	self.Store(redirector(t, func(*wire.Lookup) string { return self.Load().(string) }))
	src := sourceOf(t, newClient(t, testbroker.QuietOptions(self.Load().(string))), source.Config{})
	_, err := src.Partition(layout.Of(testbroker.TopicName())).Last(testbroker.Context(t))
	require.ErrorContains(t, err, "redirected 20 times")
}

func TestSeveralHostsStandInForEachOther(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic, first, second := filledTopic(t, b), b.Proxy(t), b.Proxy(t)
	down := b.Proxy(t)
	down.Down()
	r := requireFilled(t, testbroker.QuietOptions(down.URL+","+hostOf(first.URL)+","+hostOf(second.URL)), topic)
	require.Zero(t, second.Connections())
	first.Down()
	b.Send(t, topic, testbroker.Messages{First: 10, Count: 5})
	require.Equal(t, testbroker.Numbers(10, 15), numbers(drain(t, r)))
	require.Equal(t, 1, second.Connections())
}

func TestAListenerNameChoosesTheAddress(t *testing.T) {
	t.Parallel()
	b := equipped(t)
	topic := filledTopic(t, b)
	// A standalone broker has clients reach the address that it names through the
	// one that they came by, as a proxy does. So the address shows in a Connect.
	var named atomic.Value
	opts := b.ClientOptions()
	opts.URL = serve(t, func(conn net.Conn) {
		var hello bytes.Buffer
		if command, _ := wire.NewReader(io.TeeReader(conn, &hello)).Next(); command != nil {
			named.Store(command.(*wire.Connect).ProxyTo)
		}
		if broker, err := net.Dial("tcp", insideAddress); err == nil {
			defer broker.Close()
			go func() { _, _ = io.Copy(conn, broker) }()
			_, _ = io.Copy(broker, io.MultiReader(&hello, conn))
		}
	})
	for name, address := range map[string]string{"inside": insideAddress, "outside": outsideAddress} {
		opts.ListenerName = name
		requireFilled(t, opts, topic)
		require.Equal(t, address, named.Load())
	}
	opts.ListenerName = "mistyped"
	require.ErrorContains(t, openError(t, opts, topic), "set ListenerName")
}

func TestTLSWithATokenOrACertificate(t *testing.T) {
	t.Parallel()
	b := equipped(t)
	topic, security := filledTopic(t, b), b.Security
	token := pulsar.NewAuthenticationToken(b.Token)
	requireFilled(t, security.ClientOptions(token), topic)
	requireFilled(t, security.ClientOptions(pulsar.NewAuthenticationTLS(security.Certificate(t, testbroker.AdminRole))), topic)

	opts := testbroker.QuietOptions(security.URL)
	opts.Authentication, opts.TLSAllowInsecureConnection = token, true
	requireFilled(t, opts, topic)

	pem, err := os.ReadFile(security.CAFile)
	require.NoError(t, err)
	opts.TLSAllowInsecureConnection, opts.TLSConfig = false, &tls.Config{RootCAs: x509.NewCertPool()}
	opts.TLSConfig.RootCAs.AppendCertsFromPEM(pem)
	requireFilled(t, opts, topic)
}

// The broker takes any token here, so a server of the test's own asks for the certificate.
func TestTheCertificateFileOptionsAreOfferedToTheServer(t *testing.T) {
	t.Parallel()
	security := equipped(t).Security
	own, err := tls.LoadX509KeyPair(security.Certificate(t, "server"))
	require.NoError(t, err)
	var offered atomic.Value
	url := serve(t, func(conn net.Conn) {
		server := tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{own}, ClientAuth: tls.RequireAnyClientCert})
		if server.Handshake() == nil {
			offered.Store(server.ConnectionState().PeerCertificates[0].Subject.CommonName)
		}
		_ = conn.(*net.TCPConn).CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
	})
	opts := security.ClientOptions(nil)
	opts.URL = "pulsar+ssl://" + hostOf(url)
	require.ErrorContains(t, openError(t, opts, "orders"), "check the client's certificate")
	opts.TLSCertificateFile, opts.TLSKeyFilePath = security.Certificate(t, "billing")
	require.ErrorContains(t, openError(t, opts, "orders"), "hung up")
	require.Equal(t, "billing", offered.Load())
}

func TestATokenIsRefreshedOnTheSameConnection(t *testing.T) {
	t.Parallel()
	b := equipped(t)
	topic := filledTopic(t, b)
	var supplied, reconnects atomic.Int32
	expiring := b.Security.ExpiringToken(t, testbroker.AdminRole, time.Now().Add(15*time.Second))
	opts := b.ClientOptions()
	opts.URL = "pulsar://" + insideAddress // so that lookups and reading share a connection
	opts.Authentication = pulsar.NewAuthenticationTokenFromSupplier(func() (string, error) {
		if supplied.Add(1) <= 2 { // for the stock client's check of it, and to connect
			return expiring, nil
		}
		return b.Token, nil
	})
	r := open(t, newClient(t, opts), reader.Options{
		Topics: []string{topic},
		Hooks:  reader.Hooks{Reconnecting: func(string, error) { reconnects.Add(1) }},
	})
	require.EqualValues(t, 2, supplied.Load())
	eventually(t, func() bool { return supplied.Load() > 2 })
	b.Send(t, topic, testbroker.Messages{First: 10, Count: 5})
	require.Equal(t, testbroker.Numbers(0, 15), numbers(drain(t, r)))
	require.Zero(t, reconnects.Load())
}

func TestAConnectionErrorGivesItsCauseAndARemedy(t *testing.T) {
	t.Parallel()
	b := equipped(t)
	topic, security := filledTopic(t, b), b.Security
	withToken := func(token string) pulsar.ClientOptions {
		return security.ClientOptions(pulsar.NewAuthenticationToken(token))
	}
	at := func(url string) pulsar.ClientOptions {
		opts := withToken(b.Token)
		opts.URL = url
		return opts
	}
	untrusting := withToken(b.Token)
	untrusting.TLSTrustCertsFilePath = ""
	forged := b.Token[:len(b.Token)-8] + "AAAAAAAA"
	for name, c := range map[string]struct {
		opts   pulsar.ClientOptions
		denied bool
		says   string
	}{
		"forged token":     {withToken(forged), true, "check the client's token"},
		"expired token":    {withToken(security.ExpiringToken(t, "old", time.Now().Add(-time.Hour))), true, "has not expired"},
		"no token":         {security.ClientOptions(nil), true, "check the client's token"},
		"no permission":    {withToken(security.Token(t, "stranger")), true, "consume permission"},
		"untrusted":        {untrusting, true, "x509"},
		"closed port":      {at("pulsar://" + closedAddress), false, "refused"},
		"the web port":     {at("pulsar://" + hostOf(b.AdminURL)), false, "check the URL's scheme and port"},
		"plain to TLS":     {at("pulsar://" + hostOf(security.URL)), false, "pulsar+ssl://"},
		"TLS to the plain": {at("pulsar+ssl://" + hostOf(b.URL)), false, "TLS port"},
	} {
		// Waiting for a timeout would fail the test.
		c.opts.OperationTimeout, c.opts.ConnectionTimeout, c.opts.KeepAliveInterval = time.Hour, time.Hour, time.Hour
		err := openError(t, c.opts, topic)
		require.ErrorContains(t, err, c.says, name)
		require.Equal(t, c.denied, retry.Permanent(err), "%s: %v", name, err)
		require.NotErrorIs(t, err, io.EOF, name)
		require.NotContains(t, err.Error(), b.Token[:len(b.Token)-8], name)
	}
}

func TestKeepAliveNoticesASilentBroker(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic, proxy := filledTopic(t, b), b.Proxy(t)
	var pongs atomic.Int32
	proxy.Filter(func(f testbroker.Frame) bool {
		if _, ok := decode(f.Bytes).(*wire.Pong); ok && f.Reply {
			pongs.Add(1)
		}
		return true
	})
	var cause atomic.Value
	opts := proxy.ClientOptions()
	opts.KeepAliveInterval, opts.OperationTimeout = 2*time.Second, time.Hour
	r := open(t, newClient(t, opts), reader.Options{
		Topics: []string{topic},
		Hooks:  reader.Hooks{Reconnecting: func(_ string, err error) { cause.Store(err.Error()) }},
	})
	require.Len(t, drain(t, r), 10)
	eventually(t, func() bool { return pongs.Load() > 0 })

	proxy.Stall()
	eventually(t, func() bool { return cause.Load() != nil })
	require.Contains(t, cause.Load(), "silent for 4s")
	b.Send(t, topic, testbroker.Messages{First: 10, Count: 5})
	proxy.Resume()
	require.Equal(t, testbroker.Numbers(10, 15), numbers(drain(t, r)))
}

func TestASlowPartitionDoesNotHoldUpItsConnection(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic, proxy := b.PartitionedTopic(t, 2), b.Proxy(t)
	b.Send(t, topic, testbroker.Messages{Count: 4000, Batch: 10, Size: 2000})
	client := newClient(t, proxy.ClientOptions())
	slow := open(t, client, reader.Options{Topics: []string{testbroker.Partition(topic, 0)}, PrefetchBytes: 256 << 10})
	next(t, slow)
	require.Len(t, drain(t, open(t, client, on(testbroker.Partition(topic, 1)))), 2000)
	require.Len(t, drain(t, slow), 1999)
	require.Equal(t, 1, proxy.Connections())
}

func TestHasNextAtTheTailIsOneRoundTrip(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic, proxy := filledTopic(t, b), b.Proxy(t)
	r := open(t, newClient(t, proxy.ClientOptions()), reader.Options{Topics: []string{topic}, PollInterval: time.Hour})
	require.Len(t, drain(t, r), 10)
	var (
		mu    sync.Mutex
		asked []testbroker.Command
	)
	proxy.Filter(func(f testbroker.Frame) bool {
		mu.Lock()
		defer mu.Unlock()
		if f.Command == testbroker.CommandLastMessageID || f.Command == testbroker.CommandSubscribe {
			asked = append(asked, f.Command)
		}
		return true
	})
	require.Empty(t, drain(t, r))
	mu.Lock()
	defer mu.Unlock()
	require.Equal(t, []testbroker.Command{testbroker.CommandLastMessageID}, asked)
}
