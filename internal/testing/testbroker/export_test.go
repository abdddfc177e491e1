package testbroker

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/testport"
)

// ReservedBookie is the address that was reserved for a private broker's bookie.
func (b *Real) ReservedBookie() string { return testport.Address(b.site.bookiePort) }

// Bookie is the address at which the broker finds its one bookie.
func (b *Real) Bookie(t *testing.T) string {
	var all struct{ Bookies []struct{ BookieID string } }
	require.NoError(t, b.rest.call(t.Context(), http.MethodGet, "bookies/all", nil, &all))
	require.Len(t, all.Bookies, 1)
	return all.Bookies[0].BookieID
}
