package subscription_test

import (
	"context"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/pulsarseek/pulsarseek/metrics/otelmetrics"
	"github.com/pulsarseek/pulsarseek/metrics/prommetrics"
	"github.com/pulsarseek/pulsarseek/subscription"
)

func TestBothMetricsLibrariesExportTheBacklog(t *testing.T) {
	f := onDirectPath(t, 0)
	f.send(0, 12, 4)
	f.status()
	got := map[string]float64{}

	collector, registry := prommetrics.New("billing"), prometheus.NewPedanticRegistry()
	collector.WatchSubscription(f.sub)
	require.NoError(t, registry.Register(collector))
	families, err := registry.Gather()
	require.NoError(t, err)
	problems, err := promlint.NewWithMetricFamilies(families).Lint()
	require.NoError(t, err)
	assert.Empty(t, problems)
	for _, family := range families {
		got[family.GetName()] = family.GetMetric()[0].GetGauge().GetValue()
	}

	manual := sdk.NewManualReader()
	instruments, err := otelmetrics.New(sdk.NewMeterProvider(sdk.WithReader(manual)), "billing")
	require.NoError(t, err)
	defer instruments.Close()
	instruments.WatchSubscription(f.sub)
	var collected metricdata.ResourceMetrics
	require.NoError(t, manual.Collect(t.Context(), &collected))
	for _, m := range collected.ScopeMetrics[0].Metrics {
		got[m.Name] = m.Data.(metricdata.Gauge[float64]).DataPoints[0].Value
	}

	assert.Subset(t, got, map[string]float64{
		"pulsarseek_subscription_backlog_messages": 12, "pulsarseek_subscription_backlog_entries": 3,
		"pulsarseek_subscription_consumers": 0, "pulsarseek_subscription_up": 1, "pulsarseek.subscription.backlog.messages": 12,
	})
	assert.Positive(t, got["pulsarseek_subscription_backlog_age_seconds"])
}

// silentSubscriptions have an admin API that has stopped answering.
func (f *fixture) silentSubscriptions(count int) []*subscription.Subscription {
	front := newFront(f.t, f.Real)
	var subs []*subscription.Subscription
	for range count {
		subs = append(subs, f.open(subscription.Options{Admin: front.admin}))
	}
	front.intercept(func(r *http.Request) int {
		<-r.Context().Done()
		return http.StatusGatewayTimeout
	})
	return subs
}

// watchAll has each subscription watched under its index, and returns a function that collects "up" by that.
func watchAll(t *testing.T, subs []*subscription.Subscription) ([]*otelmetrics.Instruments, func(context.Context) map[string]float64) {
	manual := sdk.NewManualReader()
	provider := sdk.NewMeterProvider(sdk.WithReader(manual))
	var all []*otelmetrics.Instruments
	for i, sub := range subs {
		instruments, err := otelmetrics.New(provider, strconv.Itoa(i))
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, instruments.Close()) })
		instruments.WatchSubscription(sub)
		all = append(all, instruments)
	}
	return all, func(ctx context.Context) map[string]float64 {
		var collected metricdata.ResourceMetrics
		require.NoError(t, manual.Collect(ctx, &collected))
		up := map[string]float64{}
		for _, scope := range collected.ScopeMetrics {
			for _, m := range scope.Metrics {
				if m.Name != "pulsarseek.subscription.up" {
					continue
				}
				for _, point := range m.Data.(metricdata.Gauge[float64]).DataPoints {
					name, _ := point.Attributes.Value("name")
					up[name.AsString()] = point.Value
				}
			}
		}
		return up
	}
}

func TestSilentSubscriptionsLeaveTimeForTheExportAndForTheOthers(t *testing.T) {
	f := onDirectPath(t, 0)
	_, collect := watchAll(t, append(f.silentSubscriptions(6), f.sub))
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Second)
	defer cancel()
	up := collect(ctx)
	assert.NoError(t, ctx.Err())
	assert.Equal(t, map[string]float64{"0": 0, "1": 0, "2": 0, "3": 0, "4": 0, "5": 0, "6": 1}, up)
}

func TestAWatchedSubscriptionGoesWithItsInstrumentsAndNoOther(t *testing.T) {
	f := onDirectPath(t, 0)
	all, collect := watchAll(t, []*subscription.Subscription{f.sub, f.open(subscription.Options{})})
	require.NoError(t, all[0].Close())
	all[0].WatchSubscription(f.sub)
	assert.Equal(t, map[string]float64{"1": 1}, collect(t.Context()))
	require.NoError(t, all[1].Close())
	assert.Empty(t, collect(t.Context()))
}

func TestAScrapeAsksSilentSubscriptionsAllAtOnce(t *testing.T) {
	f := onDirectPath(t, 0)
	front := newFront(t, f.Real)
	registry := prometheus.NewRegistry()
	const count = 6
	for i := range count {
		collector := prommetrics.New(strconv.Itoa(i))
		collector.WatchSubscription(f.open(subscription.Options{Admin: front.admin}))
		registry.MustRegister(collector)
	}
	// The admin API is silent until all are waiting for it.
	var waiting atomic.Int32
	all := make(chan struct{})
	front.intercept(func(r *http.Request) int {
		if waiting.Add(1) == count {
			close(all)
		}
		select {
		case <-all:
		case <-r.Context().Done():
		}
		return 0
	})

	families, err := registry.Gather()
	require.NoError(t, err)
	var up float64
	for _, family := range families {
		if family.GetName() == "pulsarseek_subscription_up" {
			for _, m := range family.GetMetric() {
				up += m.GetGauge().GetValue()
			}
		}
	}
	assert.EqualValues(t, count, up)
}
