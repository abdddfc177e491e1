package otelmetrics_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric/noop"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/pulsarseek/pulsarseek/internal/testing/metertest"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/metrics/otelmetrics"
)

// setUp returns instruments, and a function that reads them. It puts "+" after a
// counter's name, and then the unit.
func setUp(t *testing.T) (*otelmetrics.Instruments, func() metertest.Readings) {
	manual := sdk.NewManualReader()
	instruments, err := otelmetrics.New(sdk.NewMeterProvider(sdk.WithReader(manual)), viewtest.Name)
	require.NoError(t, err)
	return instruments, func() metertest.Readings {
		var all metricdata.ResourceMetrics
		require.NoError(t, manual.Collect(t.Context(), &all))
		readings := metertest.Readings{}
		for _, scope := range all.ScopeMetrics {
			for _, m := range scope.Metrics {
				var points []metricdata.DataPoint[float64]
				switch data := m.Data.(type) {
				case metricdata.Sum[float64]:
					points, m.Name = data.DataPoints, m.Name+"+"
				case metricdata.Gauge[float64]:
					points = data.DataPoints
				}
				if m.Unit != "" {
					m.Name += " " + m.Unit
				}
				for _, point := range points {
					var labels [][2]string
					for _, a := range point.Attributes.ToSlice() {
						labels = append(labels, [2]string{string(a.Key), a.Value.AsString()})
					}
					readings.Add(t, m.Name, point.Value, labels)
				}
			}
		}
		return readings
	}
}

func TestAProjectionIsCountedUntilClose(t *testing.T) {
	instruments, read := setUp(t)
	metertest.Project(t, instruments)
	got := read()
	assert.Subset(t, got, metertest.Readings{
		"pulsarseek.messages+": 5, "pulsarseek.payload+ By": 50, "pulsarseek.reconnects+": 1,
		"pulsarseek.handled+": 4, "pulsarseek.handler.failures+": 2, "pulsarseek.skips+": 1,
		"pulsarseek.saves+ result=ok": 1, "pulsarseek.caught_up": 1, "pulsarseek.lag.time s": 0,
	})
	assert.Positive(t, got["pulsarseek.watermark.age s"])

	require.NoError(t, instruments.Close())
	assert.Empty(t, read())
}

func TestAReadersUnknownLagIsAbsent(t *testing.T) {
	instruments, read := setUp(t)
	metertest.Read(t, instruments)
	got := read()
	assert.Subset(t, got, metertest.Readings{
		"pulsarseek.seeks+ result=failed": 1, "pulsarseek.gaps+ kind=lost": 1, "pulsarseek.unfinished.messages": 1,
	})
	assert.NotContains(t, got, "pulsarseek.lag.messages")
	assert.NotContains(t, got, "pulsarseek.lag.entries")
}

func TestANilProviderIsRefused(t *testing.T) {
	_, err := otelmetrics.New(nil, viewtest.Name)
	assert.ErrorContains(t, err, "otel.GetMeterProvider")
}

func TestAProviderThatCannotBeComparedServesSeveralInstruments(t *testing.T) {
	provider := struct {
		noop.MeterProvider
		_ func()
	}{}
	for _, name := range []string{"a", "b"} {
		instruments, err := otelmetrics.New(provider, name)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, instruments.Close()) })
	}
}
