package connect

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/direct"
)

type variables = map[string]string

func TestCredentialsGoOnlyToTheClusterThatTheyWereGivenFor(t *testing.T) {
	const (
		signIn = "authPlugin=token\nauthParams=abc.def\n"
		broker = "brokerServiceUrl=pulsar+ssl://broker.example:6651\n"
		web    = "webServiceUrl=https://broker.example:8443\n"
	)
	file := write(t, conf)
	token := Credentials{Token: "abc.def"}
	exported := variables{"PULSAR_URL": "pulsar+ssl://broker.example", "PULSAR_TOKEN": "abc.def"}
	both := []string{"service", "admin"}
	service := both[:1]

	for name, c := range map[string]struct {
		flags  Settings
		env    variables
		signed []string
	}{
		"the file alone":           {Settings{Config: file}, nil, both},
		"its URL, spelt otherwise": {Settings{Config: file, URL: "pulsar+ssl://Broker.example"}, nil, service},
		"its web service":          {Settings{Config: file, URL: "https://broker.example:8443"}, nil, both},
		"another host":             {Settings{Config: file, URL: "pulsar+ssl://other.example:6651"}, nil, nil},
		"another host, plain":      {Settings{Config: file, URL: "pulsar://other.example"}, nil, nil},
		"another host among them":  {Settings{Config: file, URL: "pulsar+ssl://broker.example,other.example"}, nil, nil},
		"another port":             {Settings{Config: file, URL: "pulsar+ssl://broker.example:7651"}, nil, nil},
		"its host, plain":          {Settings{Config: file, URL: "pulsar://broker.example:6651"}, nil, nil},
		"another web service":      {Settings{Config: file, URL: "https://other.example:8443"}, nil, nil},
		"another by variable":      {Settings{Config: file}, variables{"PULSAR_URL": "pulsar://other.example"}, nil},
		"another, with its token":  {Settings{Config: file, URL: "pulsar://other.example", Credentials: token}, nil, service},

		"a file with no URL":          {Settings{Config: write(t, signIn), URL: "other.example"}, nil, service},
		"a file that asks for TLS":    {Settings{Config: write(t, signIn+"useTls=true"), URL: "other.example"}, nil, nil},
		"a web file and its broker":   {Settings{Config: write(t, signIn+web), URL: "pulsar+ssl://broker.example"}, nil, both},
		"a web file and another":      {Settings{Config: write(t, signIn+web), URL: "pulsar+ssl://other.example"}, nil, nil},
		"a web file, plain":           {Settings{Config: write(t, signIn+web), URL: "pulsar://broker.example"}, nil, nil},
		"a web file and a new token":  {Settings{Config: write(t, web), URL: "other.example", Credentials: token}, nil, service},
		"the file's plain web":        {Settings{Config: write(t, signIn+broker+"webServiceUrl=http://localhost:8080")}, nil, service},
		"that one as the URL":         {Settings{Config: write(t, signIn+broker+"webServiceUrl=http://a.example"), URL: "http://a.example"}, nil, nil},
		"that one with a new token":   {Settings{Config: write(t, broker+"webServiceUrl=http://a.example"), Credentials: token}, nil, service},
		"an admin URL that it lacks":  {Settings{Config: write(t, signIn+broker), AdminURL: "https://admin.example"}, nil, both},
		"another admin URL":           {Settings{Config: file, AdminURL: "https://other.example:8443"}, nil, service},
		"its admin API, another port": {Settings{Config: file, AdminURL: "https://broker.example"}, nil, both},
		"its admin API, plain":        {Settings{Config: file, AdminURL: "http://broker.example:8080"}, nil, service},
		"plain, with its token":       {Settings{Config: file, AdminURL: "http://broker.example:8080", Credentials: token}, nil, both},

		"variables alone":             {Settings{}, exported, service},
		"variables and an admin URL":  {Settings{AdminURL: "https://admin.example"}, exported, both},
		"variables and a plain one":   {Settings{AdminURL: "http://admin.example"}, exported, service},
		"variables and another URL":   {Settings{URL: "pulsar://other.example"}, exported, nil},
		"a token with no cluster":     {Settings{URL: "pulsar://other.example"}, variables{"PULSAR_TOKEN": "abc.def"}, service},
		"a token for a file":          {Settings{Config: write(t, broker+web)}, variables{"PULSAR_TOKEN": "abc.def"}, both},
		"a token beside a file":       {Settings{URL: "other.example"}, variables{"PULSAR_TOKEN": "abc.def", "PULSAR_CLIENT_CONF": file}, nil},
		"that, and another file":      {Settings{Config: write(t, "serviceUrl=other.example")}, variables{"PULSAR_TOKEN": "abc.def", "PULSAR_CLIENT_CONF": file}, nil},
		"a token beside an admin URL": {Settings{}, variables{"PULSAR_TOKEN": "abc.def", "PULSAR_ADMIN_URL": "https://admin.example"}, nil},
		"a copy's destination":        {Settings{Prefix: "to-", URL: "other.example"}, exported, nil},
		"a destination's variables":   {Settings{Prefix: "to-", URL: "other.example"}, variables{"PULSAR_TO_TOKEN": "abc.def", "PULSAR_TO_URL": "a.example"}, nil},
	} {
		s, err := resolve(c.flags, c.env)
		require.NoError(t, err, name)
		var signed []string
		if s.signsIn() {
			signed = service
		}
		if s.signsIn() && s.AdminURL != "" && s.AdminWithheld == "" {
			signed = both
		}
		require.Equal(t, c.signed, signed, name)
	}
}

func TestAnotherClusterGetsNeitherTheCertificateNorTheTrustOfAFile(t *testing.T) {
	file := write(t, conf+"tlsCertificateFilePath=c.pem\ntlsKeyFilePath=k.pem\ntlsAllowInsecureConnection=true\ntlsEnableHostnameVerification=false")
	s, err := resolve(Settings{Config: file, URL: "pulsar+ssl://other.example"}, nil)
	require.NoError(t, err)
	require.Equal(t, TLS{CA: "/etc/pulsar/ca.pem"}, s.TLS)
	require.Contains(t, s.Withheld, "client.conf")
}

func TestAFileSignsInWhereTheVariablesAreForAnotherCluster(t *testing.T) {
	env := variables{"PULSAR_URL": "other.example", "PULSAR_TOKEN": "for-the-other"}
	s, err := resolve(Settings{Config: write(t, conf), URL: "pulsar+ssl://broker.example:6651"}, env)
	require.NoError(t, err)
	require.Equal(t, "token:abc.def", s.Params)
	require.Empty(t, s.Token)
	require.Empty(t, s.Withheld)
}

// listen starts a plain server that keeps the last credentials that it was sent.
func listen(t *testing.T) (url string, heard *atomic.Value) {
	heard = new(atomic.Value)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		heard.Store(r.Header.Get("Authorization"))
		_, _ = w.Write([]byte("[]"))
	}))
	t.Cleanup(server.Close)
	return server.URL, heard
}

func listTenants(t *testing.T, flags Settings) error {
	s, err := resolve(flags, nil)
	require.NoError(t, err)
	_, admin, err := s.Options()
	require.NoError(t, err)
	_, err = admin.Tenants().List()
	return err
}

func TestAPlainAdminURLHearsNoTokenThatWasGivenForTLS(t *testing.T) {
	url, heard := listen(t)
	require.NoError(t, listTenants(t, Settings{Config: write(t, conf+"tlsTrustCertsFilePath=\nwebServiceUrl="+url)}))
	require.Equal(t, "", heard.Load())
}

func TestAdminRedirectTakesTheTokenToABrokerButNotOutOfTLS(t *testing.T) {
	url, heard := listen(t)
	onward := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, url+r.URL.Path, http.StatusTemporaryRedirect)
	})
	secure, plain := httptest.NewTLSServer(onward), httptest.NewServer(onward)
	defer secure.Close()
	defer plain.Close()
	token := Credentials{Token: "abc.def"}

	require.ErrorIs(t, listTenants(t, Settings{URL: secure.URL, Credentials: token, TLS: TLS{Insecure: "true"}}), direct.ErrRedirect)
	require.Nil(t, heard.Load())

	require.NoError(t, listTenants(t, Settings{URL: secure.URL, TLS: TLS{Insecure: "true"}}), "with nothing to leak")
	require.NoError(t, listTenants(t, Settings{URL: plain.URL, Credentials: token}))
	require.Equal(t, "Bearer abc.def", heard.Load())
}
