package subscription_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsaradmin"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/subscription"
)

func TestMain(m *testing.M) { testbroker.Main(m) }

func TestBadOptionsAndAnAdminAPIThatFailsAreExplained(t *testing.T) {
	client := scenario.InMemory(pulsartest.New(t, pulsartest.Options{})).Client(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer s3cret", r.Header.Get("Authorization"))
		http.Error(w, "<html>\x1b[2J", http.StatusBadGateway)
	}))
	defer server.Close()
	admin, err := subscription.NewAdmin(&pulsaradmin.Config{WebServiceURL: server.URL, Token: "s3cret"})
	require.NoError(t, err)
	orders := []string{"orders"}
	for want, opts := range map[string]subscription.Options{
		"set Name":            {Name: " ", Topics: orders, Admin: admin},
		"set Topics":          {Name: "billing", Admin: admin},
		"set Admin":           {Name: "billing", Topics: orders},
		"CountBytes is -1":    {Name: "billing", Topics: orders, Admin: admin, CountBytes: -1},
		"is not persistent":   {Name: "billing", Topics: []string{"non-persistent://a/b/c"}, Admin: admin},
		`502, "<html>\x1b[2J`: {Name: "billing", Topics: orders, Admin: admin},
	} {
		_, err := subscription.Open(t.Context(), client, opts)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "s3cret")
	}
	_, err = subscription.Open(t.Context(), nil, subscription.Options{Name: "billing", Topics: orders, Admin: admin})
	assert.ErrorContains(t, err, "the client is nil")
	_, err = subscription.NewAdmin(nil)
	assert.ErrorContains(t, err, "WebServiceURL")
}

func TestOpenObeysItsContextWhileTheAdminAPIIsSilent(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	}))
	defer server.Close()
	admin, err := subscription.NewAdmin(&pulsaradmin.Config{WebServiceURL: server.URL})
	require.NoError(t, err)
	client := scenario.InMemory(pulsartest.New(t, pulsartest.Options{})).Client(t)
	_, err = subscription.Open(ctx, client, subscription.Options{Name: "billing", Topics: []string{"orders"}, Admin: admin})
	assert.ErrorIs(t, err, context.Canceled)
}

func TestWhatIsUnknownIsNullInJSON(t *testing.T) {
	encoded, err := json.Marshal([]subscription.PartitionStatus{
		{Partition: "a", Consumers: -1, Err: errors.New("down")},
		{Partition: "b", Backlog: subscription.Count{Messages: 5, Precision: subscription.AtLeast, Entries: 9}, Oldest: &subscription.Unacknowledged{}},
		{Partition: "c", Oldest: &subscription.Unacknowledged{Key: "k", Published: time.UnixMilli(1 << 60)}},
	})
	require.NoError(t, err)
	assert.JSONEq(t, `[
		{"partition":"a","position":"","head":"","backlog":{"messages":null,"precision":"unknown","entries":null},"consumers":null,"error":"down"},
		{"partition":"b","position":"","head":"","backlog":{"messages":5,"precision":"at least","entries":9},"consumers":0,
			"oldest":{"position":"","key":"","ageSeconds":null}},
		{"partition":"c","position":"","head":"","backlog":{"messages":null,"precision":"unknown","entries":null},"consumers":0,
			"oldest":{"position":"","key":"k","ageSeconds":0}}
	]`, string(encoded))
}
