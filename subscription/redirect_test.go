package subscription_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/apache/pulsar-client-go/pulsaradmin"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/subscription"
)

func TestAdminsTokenFollowsARedirectToABrokerButNotOutOfTLS(t *testing.T) {
	owner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte(`["` + r.Header.Get("Authorization") + `"]`))
	}))
	defer owner.Close()
	onward := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, owner.URL+r.URL.Path, http.StatusTemporaryRedirect)
	})
	secure, plain := httptest.NewTLSServer(onward), httptest.NewServer(onward)
	defer secure.Close()
	defer plain.Close()
	echo := func(url, token string) ([]string, error) {
		admin, err := subscription.NewAdmin(&pulsaradmin.Config{WebServiceURL: url, Token: token, TLSAllowInsecureConnection: true})
		require.NoError(t, err)
		return admin.Tenants().List()
	}

	_, err := echo(secure.URL, "abc.def")
	require.ErrorContains(t, err, "from TLS to plain text")

	heard, err := echo(plain.URL, "abc.def")
	require.NoError(t, err)
	require.Equal(t, []string{"Bearer abc.def"}, heard)

	_, err = echo(secure.URL, "")
	require.NoError(t, err, "with nothing to leak")
}

func TestAUsersTransportFollowsNoRedirectOutOfTLSUnlessItIsAnonymous(t *testing.T) {
	plain := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("[]")) }))
	defer plain.Close()
	secure := httptest.NewTLSServer(http.RedirectHandler(plain.URL+"/admin/v2/tenants", http.StatusTemporaryRedirect))
	defer secure.Close()
	list := func(anonymous bool) error {
		admin, err := subscription.NewAdminWith(subscription.AdminOptions{URL: secure.URL, Transport: secure.Client().Transport, Anonymous: anonymous})
		require.NoError(t, err)
		_, err = admin.Tenants().List()
		return err
	}
	require.ErrorIs(t, list(false), direct.ErrRedirect)
	require.NoError(t, list(true))

	_, err := subscription.NewAdminWith(subscription.AdminOptions{URL: secure.URL})
	require.ErrorContains(t, err, "Transport")
}
