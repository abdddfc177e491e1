package direct_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/redirect"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/reader"
)

// No test here is parallel: for an HTTP URL, pulsar.NewClient writes to http.DefaultTransport.

// restoreDefaultTransport undoes that at the end of a test.
func restoreDefaultTransport(t *testing.T) {
	transport := http.DefaultTransport.(*http.Transport)
	before := transport.TLSClientConfig
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		transport.TLSClientConfig = before
	})
}

func webServer(t *testing.T, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

// tlsWebServer returns options that reach a server over https with a token.
func tlsWebServer(t *testing.T, handle http.HandlerFunc) pulsar.ClientOptions {
	restoreDefaultTransport(t)
	server := httptest.NewTLSServer(handle)
	t.Cleanup(server.Close)
	opts := testbroker.QuietOptions(server.URL)
	opts.TLSConfig = &tls.Config{RootCAs: server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
	opts.Authentication, opts.OperationTimeout = pulsar.NewAuthenticationToken("secret"), 5*time.Second
	return opts
}

func redirectTo(base string, status int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, base+r.RequestURI, status) }
}

func TestAnHTTPURLReadsOnTheDirectPath(t *testing.T) {
	b := testbroker.Shared(t)
	namespace := b.Namespace(t)
	b.REST(t, http.MethodPost, "namespaces/"+namespace+"/retention", map[string]int{"retentionTimeInMinutes": -1, "retentionSizeInMB": -1}, nil)
	topic, client := b.TopicIn(t, namespace, 3), newClient(t, testbroker.QuietOptions(b.AdminURL))
	b.Send(t, topic, testbroker.Messages{Count: 9})
	raw, _ := newRawProducer(t, b, testbroker.Partition(topic, 0), nil)
	raw.plain("")

	r := open(t, client, on(topic))
	require.Len(t, drain(t, r), 10, "the empty message is among them")
	b.Unload(t, topic)
	b.GrowTopic(t, topic, 4)
	b.Send(t, topic, testbroker.Messages{First: 10, Count: 4})
	require.ElementsMatch(t, testbroker.Numbers(10, 14), numbers(drain(t, r)))

	odd := "persistent://" + namespace + "/a+b c%41é?"
	producer, err := b.Client(t).CreateProducer(pulsar.ProducerOptions{Topic: odd, Schema: pulsar.NewAvroSchema(orderV2, nil)})
	require.NoError(t, err)
	defer producer.Close()
	_, err = producer.Send(testbroker.Context(t), &pulsar.ProducerMessage{Value: order{7, "tea"}})
	require.NoError(t, err)
	var got order
	require.NoError(t, next(t, open(t, client, on(odd))).GetSchemaValue(&got))
	require.Equal(t, order{7, "tea"}, got)

	require.Len(t, drain(t, open(t, client, reader.Options{Pattern: "persistent://" + namespace + "/.*"})), 15)
}

func TestAnHTTPLookupCreatesNoTopic(t *testing.T) {
	b := testbroker.Shared(t)
	namespace, opts := b.Namespace(t), testbroker.QuietOptions(b.AdminURL)
	existing := b.TopicIn(t, namespace, 2)
	b.REST(t, http.MethodDelete, testbroker.Partition(existing, 1), nil, nil)
	for _, policy := range []map[string]any{
		{"allowAutoTopicCreation": true, "topicType": "non-partitioned"},
		{"allowAutoTopicCreation": true, "topicType": "partitioned", "defaultNumPartitions": 3},
		{"allowAutoTopicCreation": false},
	} {
		b.REST(t, http.MethodPost, "namespaces/"+namespace+"/autoTopicCreation", policy, nil)
		for _, topic := range []string{namespace + "/mistyped", namespace + "/mistyped-partition-0", testbroker.Partition(existing, 2)} {
			require.ErrorIs(t, openError(t, opts, topic), reader.ErrNotFound, "%s under %v", topic, policy)
		}
		require.Empty(t, drain(t, open(t, newClient(t, opts), on(existing))), "a partition that is yet to be made is empty")

		var topics, partitioned []string
		b.REST(t, http.MethodGet, "persistent/"+namespace, nil, &topics)
		b.REST(t, http.MethodGet, "persistent/"+namespace+"/partitioned", nil, &partitioned)
		require.NotContains(t, fmt.Sprint(topics, partitioned), "mistyped", policy)
	}
	require.ErrorIs(t, openError(t, opts, "public/no-such-namespace/orders"), reader.ErrNotFound)
}

func TestHTTPLookupsWithTLSCredentialsAndListeners(t *testing.T) {
	restoreDefaultTransport(t)
	b := equipped(t)
	topic, security := filledTopic(t, b), b.Security
	at := func(url string, auth pulsar.Authentication) pulsar.ClientOptions {
		opts := security.ClientOptions(auth)
		opts.URL = url
		return opts
	}
	token := pulsar.NewAuthenticationToken(b.Token)
	requireFilled(t, at(b.AdminURL, token), topic)
	requireFilled(t, at(security.AdminURL, token), topic)
	requireFilled(t, at(security.AdminURL, pulsar.NewAuthenticationTLS(security.Certificate(t, testbroker.AdminRole))), topic)

	namespace := b.Namespace(t)
	b.Grant(t, namespace, "consumer", "consume")
	granted := b.TopicIn(t, namespace, 2)
	consumer := newClient(t, at(security.AdminURL, pulsar.NewAuthenticationToken(security.Token(t, "consumer"))))
	require.Len(t, open(t, consumer, on(granted)).Status().Partitions, 2)
	require.Len(t, open(t, consumer, reader.Options{Pattern: granted}).Status().Partitions, 2)

	// Nothing listens at that listener's address, which the error then shows.
	outside := at(b.AdminURL, token)
	outside.ListenerName = "outside"
	_, err := sourceOf(t, newClient(t, outside), source.Config{}).Partition(layout.Of(topic)).Last(testbroker.Context(t))
	require.ErrorContains(t, err, outsideAddress)

	mistyped, untrusting := outside, at(security.AdminURL, token)
	mistyped.ListenerName, untrusting.TLSTrustCertsFilePath = "mistyped", ""
	forged := b.Token[:len(b.Token)-8] + "AAAAAAAA"
	for name, c := range map[string]struct {
		opts      pulsar.ClientOptions
		permanent bool
		says      string
	}{
		"forged token":     {at(security.AdminURL, pulsar.NewAuthenticationToken(forged)), true, "check the client's token"},
		"no token":         {at(security.AdminURL, nil), true, "check the client's token"},
		"no permission":    {at(security.AdminURL, pulsar.NewAuthenticationToken(security.Token(t, "stranger"))), true, "consume permission"},
		"untrusted":        {untrusting, true, "x509"},
		"no such listener": {mistyped, true, "set ListenerName"},
		"closed port":      {at("http://"+closedAddress, token), false, "refused"},
		"the binary port":  {at("http://"+hostOf(b.URL), token), false, "scheme and port"},
		"TLS to the plain": {at("https://"+hostOf(b.AdminURL), token), false, "scheme and port"},
	} {
		c.opts.OperationTimeout, c.opts.ConnectionTimeout = time.Hour, time.Hour // waiting for a timeout would fail the test
		err := openError(t, c.opts, topic)
		require.ErrorContains(t, err, c.says, name)
		require.Equal(t, c.permanent, retry.Permanent(err), "%s: %v", name, err)
		require.NotErrorIs(t, err, io.EOF, name)
		require.NotContains(t, err.Error(), b.Token[:len(b.Token)-8], name)
	}

	// The token follows a broker's redirect, and a host that is down gives way to the next.
	front := webServer(t, redirectTo(b.AdminURL, http.StatusTemporaryRedirect))
	requireFilled(t, at("http://"+closedAddress+","+hostOf(front), token), topic)
}

func TestCredentialsDoNotFollowARedirectOutOfTLSOrOutOfTheCluster(t *testing.T) {
	var reached atomic.Int32
	elsewhere := webServer(t, func(http.ResponseWriter, *http.Request) { reached.Add(1) })
	downgrading := tlsWebServer(t, redirectTo(elsewhere, http.StatusTemporaryRedirect))
	leaving := testbroker.QuietOptions(webServer(t, redirectTo(elsewhere, http.StatusFound)))
	leaving.Authentication = downgrading.Authentication
	for _, opts := range []pulsar.ClientOptions{downgrading, leaving} {
		require.ErrorIs(t, openError(t, opts, "orders"), redirect.ErrRefused)

		opts.OperationTimeout = time.Second // the stock half of the client tries for that long
		_, err := newClient(t, opts).TopicPartitions("orders")
		require.Error(t, err)
	}
	require.Zero(t, reached.Load())
}

func TestAnHTTPSLookupMustGiveATLSAddress(t *testing.T) {
	proxy := testbroker.Shared(t).Proxy(t)
	opts := tlsWebServer(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"partitions": 0, "brokerUrl": %q}`, proxy.URL)
	})
	err := openError(t, opts, "orders")
	require.ErrorIs(t, err, reader.ErrRejected)
	require.ErrorContains(t, err, "no pulsar+ssl:// address")
	require.Zero(t, proxy.Connections())
}

func TestAWebServerThatIsNotPulsarIsNotTakenForAMissingTopic(t *testing.T) {
	for says, handle := range map[string]http.HandlerFunc{
		"HTTP status 404": func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, "no route for "+r.Header.Get("Authorization"), http.StatusNotFound)
		},
		"does not answer as Pulsar": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") },
		"no number of partitions":   func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") },
		"redirected 20 times":       redirectTo("", http.StatusTemporaryRedirect),
	} {
		opts := testbroker.QuietOptions(webServer(t, handle))
		opts.Authentication = pulsar.NewAuthenticationToken("secret")
		err := openError(t, opts, "orders")
		require.ErrorContains(t, err, says)
		require.NotErrorIs(t, err, reader.ErrNotFound)
		require.NotContains(t, err.Error(), "secret")
	}
}

func TestASilentWebServerHoldsUpNeitherAContextNorClose(t *testing.T) {
	asked := make(chan *http.Request)
	opts := testbroker.QuietOptions(webServer(t, func(_ http.ResponseWriter, r *http.Request) {
		asked <- r
		<-r.Context().Done()
	}))
	var err error
	opts.Authentication, err = pulsar.NewAuthenticationBasic("user", "password")
	require.NoError(t, err)
	opts.OperationTimeout = time.Hour
	client := newClient(t, opts)
	src := sourceOf(t, client, source.Config{})
	ask := func(ctx context.Context, interrupt func()) error {
		done := make(chan error)
		go func() {
			_, err := src.Topics(ctx, "public/default", "")
			done <- err
		}()
		user, password, _ := (<-asked).BasicAuth()
		require.Equal(t, "user:password", url.UserPassword(user, password).String())
		interrupt()
		return <-done
	}
	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, ask(ctx, cancel), context.Canceled)
	require.ErrorIs(t, ask(t.Context(), client.Close), source.ErrClientClosed)
}

func TestOptionsThatTheDirectPathCannotHonourAreRefused(t *testing.T) {
	withProperties := testbroker.QuietOptions("http://" + closedAddress)
	withProperties.LookupProperties = map[string]string{"rack": "7"}
	for says, opts := range map[string]pulsar.ClientOptions{
		"LookupProperties": withProperties,
		"must begin with":  testbroker.QuietOptions(strings.Replace(withProperties.URL, "http", "pulsar+typo", 1)),
	} {
		_, err := direct.NewClient(opts)
		require.ErrorContains(t, err, says)
	}
}
