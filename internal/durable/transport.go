package durable

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
)

// A note travels in a request's context, from an Admin through the admin client to Transport.
type note struct {
	seen *atomic.Bool
	body []byte // if set, it replaces the client's
}

type noteKey struct{}

// Transport sends two things that the stock admin client cannot: a "+" in a topic's name, which
// the broker would read as a space, and the batch index of a reset, which the client leaves out.
type Transport struct{ Next http.RoundTripper }

func (t Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL.RawPath = strings.ReplaceAll(request.URL.EscapedPath(), "+", "%2B")
	n, noted := request.Context().Value(noteKey{}).(note)
	if noted {
		n.seen.Store(true)
	}
	if n.body != nil && request.Body != nil {
		_ = request.Body.Close()
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(n.body)), nil }
		request.Body, _ = request.GetBody()
		request.ContentLength = int64(len(n.body))
	}
	return t.Next.RoundTrip(request)
}
