package direct

import (
	"net/http"

	"github.com/pulsarseek/pulsarseek/internal/redirect"
)

// ErrRedirect is why a request with credentials did not follow an HTTP redirect. Match it with errors.Is.
var ErrRedirect = redirect.ErrRefused

// CheckRedirect is the rule by which this module's clients follow a redirect with credentials, for
// a transport of your own. It is nil for a request that was not redirected, for one that stays on its
// site, and for one that a broker sends on to another. It never lets one go from TLS to plain text.
func CheckRedirect(request *http.Request) error { return redirect.Check(request) }
