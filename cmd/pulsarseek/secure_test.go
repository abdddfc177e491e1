//go:build unix

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
)

func TestScriptsOnASecuredBroker(t *testing.T) {
	t.Parallel()
	b := testbroker.Private(t, testbroker.Config{Secure: true})
	b.Grant(t, "public/default", "oncall", "consume")
	b.Grant(t, "public/default", "writer", "produce")
	other := testbroker.Shared(t)
	plain := other.Topic(t)
	other.Send(t, plain, testbroker.Messages{Count: 3})
	token := b.Security.Token(t, "oncall")
	cert, key := b.Security.Certificate(t, "oncall")
	runScripts(t, "testdata/secure", b, map[string]string{
		"TOKEN": token, "STRANGER": b.Security.Token(t, "stranger"), "ISSUER": startIssuer(t, token),
		"TLS_URL": b.Security.URL, "TLS_ADMIN": b.Security.AdminURL, "CA": b.Security.CAFile, "CERT": cert, "KEY": key,
		"WRITER": b.Security.Token(t, "writer"), "PLAIN_URL": other.URL, "PLAIN": plain,
	})
}

// startIssuer is an OAuth2 server that gives token to one client, for one audience.
func startIssuer(t *testing.T, token string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path != "/token":
			_, _ = fmt.Fprintf(w, `{"token_endpoint":"http://%s/token"}`, r.Host)
		case r.FormValue("client_secret") != "s3cret" || r.FormValue("audience") != "urn:pulsar":
			w.WriteHeader(http.StatusBadRequest)
			_, _ = fmt.Fprint(w, `{"error":"access_denied","error_description":"wrong audience or secret"}`)
		default:
			_, _ = fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, token)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}
