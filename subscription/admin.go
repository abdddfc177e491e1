package subscription

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/apache/pulsar-client-go/pulsaradmin"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/admin/auth"

	"github.com/pulsarseek/pulsarseek/internal/admin"
	"github.com/pulsarseek/pulsarseek/internal/redirect"
)

// NewAdmin is pulsaradmin.NewClient, but the client can also send the batch index
// of a Seek and a "+" in a topic's name, which the stock one drops. And its credentials
// follow a redirect to another broker, but none from TLS to plain text or to another site.
func NewAdmin(config *pulsaradmin.Config) (pulsaradmin.Client, error) {
	if config == nil {
		return nil, errors.New("the admin client's config is nil: give one with WebServiceURL")
	}
	provider, err := auth.GetAuthProvider(config)
	if err != nil {
		return nil, fmt.Errorf("the admin client's credentials: %w", err)
	}
	_, anonymous := provider.(*auth.DefaultProvider)
	return newAdmin(config, provider, anonymous)
}

// AdminOptions are for NewAdminWith. URL and Transport are required.
type AdminOptions struct {
	// URL is the admin API's, such as https://host:8443.
	URL string
	// Transport makes each request, and adds any credentials.
	Transport http.RoundTripper
	// Anonymous says that Transport adds none, so that requests may follow any redirect.
	Anonymous bool
}

// NewAdminWith is NewAdmin for credentials or settings of TLS that a pulsaradmin.Config cannot hold.
func NewAdminWith(opts AdminOptions) (pulsaradmin.Client, error) {
	if opts.URL == "" || opts.Transport == nil {
		return nil, errors.New("the admin client needs a URL and a Transport: set both, or call NewAdmin")
	}
	return newAdmin(&pulsaradmin.Config{WebServiceURL: opts.URL}, opts.Transport, opts.Anonymous)
}

func newAdmin(config *pulsaradmin.Config, transport http.RoundTripper, anonymous bool) (pulsaradmin.Client, error) {
	if !anonymous {
		transport = redirect.Guard(transport)
	}
	return admin.NewClient(config, transport)
}
