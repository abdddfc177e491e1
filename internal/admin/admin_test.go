package admin_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/apache/pulsar-client-go/pulsaradmin"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/admin"
	"github.com/pulsarseek/pulsarseek/internal/durable/entries"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

var (
	orders = layout.Of("persistent://public/default/orders")
	plus   = layout.Of("persistent://public/default/orders+eu")
)

// clients returns a stock and a complete client of a server that handles requests so.
func clients(t *testing.T, handle http.HandlerFunc) (stock, complete pulsaradmin.Client) {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	config := &pulsaradmin.Config{WebServiceURL: server.URL}
	stock, err := pulsaradmin.NewClient(config)
	require.NoError(t, err)
	complete, err = admin.NewClient(config, server.Client().Transport)
	require.NoError(t, err)
	return stock, complete
}

func TestARefusalMeansTheSameToAReaderAndToASubscription(t *testing.T) {
	for name, c := range map[string]struct {
		status    int
		reason    string
		is        error
		permanent bool
		// unused says that Storage takes it for a partition that has never been used.
		unused bool
	}{
		"no credentials":  {status: 401, is: source.ErrDenied, permanent: true},
		"no permission":   {status: 403, is: source.ErrDenied, permanent: true},
		"no topic":        {status: 404, reason: "Topic not found", is: source.ErrNotFound, permanent: true, unused: true},
		"not yet created": {status: 404, reason: "Topic partitions were not yet created", is: admin.ErrNoSubscription, permanent: true, unused: true},
		"a bad request":   {status: 400, permanent: true},
		"a failover":      {status: 503},
		"a proxy's page":  {status: 502, reason: "<html>\x1b[2J"},
	} {
		stock, complete := clients(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, c.reason, c.status) })
		for _, client := range []pulsaradmin.Client{stock, complete} {
			_, err := admin.New(client).Cursor(t.Context(), orders, "billing")
			require.Error(t, err, name)
			assert.Equal(t, c.permanent, retry.Permanent(err), name)
			assert.NotContains(t, err.Error(), "\x1b", name)
			if c.is != nil {
				assert.ErrorIs(t, err, c.is, name)
			}

			_, readersErr := admin.New(client).Storage(t.Context(), orders, false)
			if c.unused {
				assert.NoError(t, readersErr, name)
			} else {
				assert.EqualError(t, readersErr, err.Error(), name)
			}
		}
	}
}

func TestATopicWithAPlusIsMissingOnlyIfItsNameWasSentRight(t *testing.T) {
	stock, complete := clients(t, http.NotFound)
	_, err := admin.New(stock).Storage(t.Context(), plus, false)
	assert.ErrorContains(t, err, "subscription.NewAdmin")
	_, err = admin.New(complete).Storage(t.Context(), plus, false)
	assert.NoError(t, err)
}

func TestAWrapperOfACompleteClientIsComplete(t *testing.T) {
	bodies := make(chan string, 1)
	stock, complete := clients(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.EscapedPath() {
		case "/admin/v2/persistent/public/default/orders%2Beu/stats":
			_, _ = io.WriteString(w, `{"backlogQuotaLimitSize":7,"subscriptions":{"a+b":{"isDurable":true}}}`)
		case "/admin/v2/persistent/public/default/orders%2Beu/subscription/a%252Bb/resetcursor":
			http.Redirect(w, r, "/admin/owner", http.StatusTemporaryRedirect)
		case "/admin/owner":
			body, _ := io.ReadAll(r.Body)
			bodies <- string(body)
		default:
			http.Error(w, r.URL.EscapedPath(), http.StatusBadRequest)
		}
	})
	type wrapper struct{ pulsaradmin.Client }
	assert.False(t, admin.New(wrapper{stock}).Complete())
	api := admin.New(wrapper{complete})
	assert.True(t, api.Complete())

	stats, err := api.Stats(t.Context(), plus, "a+b")
	require.NoError(t, err)
	require.NotNil(t, stats.Limits.Bytes)
	assert.EqualValues(t, 7, *stats.Limits.Bytes)

	require.NoError(t, api.Reset(t.Context(), plus, "a+b", entries.Landing{Entry: entries.ID{Ledger: 3, Entry: 4}, Slots: 5}))
	assert.JSONEq(t, `{"ledgerId":3,"entryId":4,"partitionIndex":-1,"batchIndex":5}`, <-bodies)
}
