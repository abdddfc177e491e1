package testbroker

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/require"
)

// AdminRole is the superuser of a secured broker. Other roles can do nothing
// until Real.Grant.
const AdminRole = "admin"

// Security is how to reach a broker with Config.Secure. Its plain ports stay
// open, and demand a token too.
type Security struct {
	// URL and AdminURL use TLS, with a certificate for 127.0.0.1 and localhost.
	URL, AdminURL string
	// CAFile is the PEM file of the authority that signed that certificate.
	CAFile string

	tokenKey []byte
	ca       *x509.Certificate
	caKey    *ecdsa.PrivateKey
}

// ClientOptions are QuietOptions for the TLS port, which verify the broker.
func (s *Security) ClientOptions(auth pulsar.Authentication) pulsar.ClientOptions {
	opts := QuietOptions(s.URL)
	opts.TLSTrustCertsFilePath, opts.TLSValidateHostname, opts.Authentication = s.CAFile, true, auth
	return opts
}

// Token returns a token for a role, which never expires.
func (s *Security) Token(t testing.TB, role string) string {
	t.Helper()
	token, err := s.sign(jwt.RegisteredClaims{Subject: role})
	require.NoError(t, err)
	return token
}

// ExpiringToken returns a token for a role that expires at a time, which may have passed.
func (s *Security) ExpiringToken(t testing.TB, role string, expires time.Time) string {
	t.Helper()
	token, err := s.sign(jwt.RegisteredClaims{Subject: role, ExpiresAt: jwt.NewNumericDate(expires)})
	require.NoError(t, err)
	return token
}

func (s *Security) sign(claims jwt.RegisteredClaims) (string, error) {
	return jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(s.tokenKey)
}

// Certificate returns PEM files for pulsar.NewAuthenticationTLS, which prove a role.
func (s *Security) Certificate(t testing.TB, role string) (certFile, keyFile string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "client")
	require.NoError(t, s.issue(path, role))
	return path + ".pem", path + ".key"
}

// issue writes path.pem and path.key. The first certificate issued is the authority.
func (s *Security) issue(path, name string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	cert := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(30 * 24 * time.Hour),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	if s.ca == nil {
		cert.IsCA, cert.BasicConstraintsValid, cert.KeyUsage = true, true, x509.KeyUsageCertSign
		s.ca, s.caKey = cert, key
	}
	certDER, err := x509.CreateCertificate(rand.Reader, cert, s.ca, &key.PublicKey, s.caKey)
	if err != nil {
		return err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(path+".pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600),
		os.WriteFile(path+".key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
}

// secure makes the site's keys, and adds the settings that use them.
func (s *site) secure(port, adminPort int) error {
	sec := &Security{
		URL:      fmt.Sprintf("pulsar+ssl://127.0.0.1:%d", port),
		AdminURL: fmt.Sprintf("https://127.0.0.1:%d", adminPort),
		CAFile:   filepath.Join(s.dir, "ca.pem"),
		tokenKey: []byte(rand.Text() + rand.Text())[:32],
	}
	if err := sec.issue(filepath.Join(s.dir, "ca"), "test authority"); err != nil {
		return err
	}
	if err := sec.issue(filepath.Join(s.dir, "broker"), "broker"); err != nil {
		return err
	}
	token, err := sec.sign(jwt.RegisteredClaims{Subject: AdminRole})
	if err != nil {
		return err
	}
	const provider = "org.apache.pulsar.broker.authentication.AuthenticationProvider"
	s.security, s.token = sec, token
	s.settings = append(s.settings,
		"authenticationEnabled=true",
		"authorizationEnabled=true",
		"authenticationProviders="+provider+"Token,"+provider+"Tls",
		"tokenSecretKey=data:;base64,"+base64.StdEncoding.EncodeToString(sec.tokenKey),
		"superUserRoles="+AdminRole,
		"brokerClientAuthenticationPlugin=org.apache.pulsar.client.impl.auth.AuthenticationToken",
		"brokerClientAuthenticationParameters=token:"+token,
		fmt.Sprint("brokerServicePortTls=", port),
		fmt.Sprint("webServicePortTls=", adminPort),
		"tlsCertificateFilePath=broker.pem",
		"tlsKeyFilePath=broker.key",
		"tlsTrustCertsFilePath=ca.pem")
	return nil
}
