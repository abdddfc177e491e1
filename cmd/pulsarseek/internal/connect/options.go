package connect

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/auth"
	"github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/apache/pulsar-client-go/pulsaradmin"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/subscription"
)

// adminDialPatience lets a port that drops packets fail within 3 seconds.
const adminDialPatience = 2500 * time.Millisecond

// Options returns the client's options, and an admin client if there is an admin
// URL. It reads the files that s names, and does not touch the network.
func (s Settings) Options() (pulsar.ClientOptions, pulsaradmin.Client, error) {
	opts := pulsar.ClientOptions{
		URL:               s.URL,
		ListenerName:      s.Listener,
		ConnectionTimeout: 10 * time.Second,
		Logger:            log.DefaultNopLogger(),
	}
	provider, err := s.provider()
	if err != nil {
		return opts, nil, err
	}
	if provider != nil {
		opts.Authentication = provider
	}
	// A client.conf often names TLS files that a plain URL never needs.
	if s.encrypted() || addressesOf(s.AdminURL).encrypted() {
		if opts.TLSConfig, err = s.tlsConfig(provider); err != nil {
			return opts, nil, err
		}
	}
	if s.AdminURL == "" {
		return opts, nil, nil
	}
	client, err := s.adminClient(provider, opts.TLSConfig)
	return opts, client, err
}

func (s Settings) tlsConfig(provider auth.Provider) (*tls.Config, error) {
	insecure, insecureErr := isTrue("tlsAllowInsecureConnection or --tls-insecure", s.Insecure, false)
	verifyHostname, hostnameErr := isTrue("tlsEnableHostnameVerification", s.VerifyHostname, true)
	if err := errors.Join(insecureErr, hostnameErr); err != nil {
		return nil, err
	}
	config := &tls.Config{InsecureSkipVerify: insecure || !verifyHostname}
	if s.CA != "" {
		pem, err := readSetting("the trusted certificates (--tls-ca)", s.CA)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(pem)) {
			return nil, fmt.Errorf("%s holds no certificate: give a PEM file, saved as UTF-8", s.CA)
		}
	}
	if !insecure && !verifyHostname {
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state, config.RootCAs) }
	}
	if (s.Cert == "") != (s.Key == "") && (provider == nil || provider.Name() != "tls") {
		return nil, errors.New("a client certificate and its key go together: give both --tls-cert and --tls-key")
	}
	if provider == nil || provider.Name() != "tls" {
		if s.Cert == "" {
			return config, nil
		}
		var err error
		if provider, err = tlsProvider(s.Cert, s.Key); err != nil {
			return nil, err
		}
	}
	certificate, err := provider.GetTLSCertificate()
	if err != nil {
		return nil, fmt.Errorf("loading the client certificate: %w", err)
	}
	config.Certificates = []tls.Certificate{*certificate}
	return config, nil
}

// verifyChain is the usual check of a certificate, without its host name.
func verifyChain(state tls.ConnectionState, roots *x509.CertPool) error {
	opts := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range state.PeerCertificates[1:] {
		opts.Intermediates.AddCert(certificate)
	}
	if _, err := state.PeerCertificates[0].Verify(opts); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
	}
	return nil
}

func (s Settings) adminClient(provider auth.Provider, config *tls.Config) (pulsaradmin.Client, error) {
	first, _, _ := strings.Cut(s.AdminURL, ",")
	if u, err := url.Parse(first); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" ||
		strings.ContainsAny(first, "?#") || strings.Contains(u.Path, "@") {
		// It is not quoted, because what is wrong with it may be a password or a token.
		return nil, errors.New("--admin-url (or webServiceUrl) is not an admin URL: write http://host:8080 or https://host:8443")
	}
	return subscription.NewAdminWith(subscription.AdminOptions{
		URL:       strings.TrimRight(first, "/"),
		Transport: s.adminTransport(provider, config),
		Anonymous: s.AdminWithheld != "" || provider == nil,
	})
}

// adminTransport sends the credentials, unless they are withheld from the admin URL.
func (s Settings) adminTransport(provider auth.Provider, config *tls.Config) http.RoundTripper {
	dialer := &net.Dialer{Timeout: adminDialPatience}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config.Clone(), DialContext: dialer.DialContext}
	if s.AdminWithheld != "" && config != nil {
		transport.TLSClientConfig.Certificates = nil
	}
	if s.AdminWithheld != "" || provider == nil {
		return transport
	}
	return signed{provider, transport}
}

// GuardSignIn keeps an OAuth2 client secret from following its issuer's redirect to plain text or to
// another site. The Pulsar client signs in through a copy of the default transport, and offers no
// other place to check. Call it before any request is made.
func GuardSignIn() {
	http.DefaultTransport.(*http.Transport).Proxy = func(request *http.Request) (*url.URL, error) {
		if err := direct.CheckRedirect(request); err != nil && request.Method == http.MethodPost {
			return nil, err
		}
		return http.ProxyFromEnvironment(request)
	}
}

// signed gives admin requests the client's credentials.
type signed struct {
	provider auth.Provider
	next     http.RoundTripper
}

func (s signed) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	if s.provider.Name() == "tls" {
		return s.next.RoundTrip(request)
	}
	data, err := s.provider.GetData()
	if err != nil {
		return nil, err
	}
	header := "Bearer " + string(data)
	if s.provider.Name() == "basic" {
		header = "Basic " + base64.StdEncoding.EncodeToString(data)
	}
	request.Header.Set("Authorization", header)
	return s.next.RoundTrip(request)
}
