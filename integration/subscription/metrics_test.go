package subscription_test

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/pulsarseek/pulsarseek/metrics/otelmetrics"
	"github.com/pulsarseek/pulsarseek/metrics/prommetrics"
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
