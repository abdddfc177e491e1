package otelmetrics_test

import (
	"context"
	"fmt"
	"log"

	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/metrics/otelmetrics"
	"github.com/pulsarseek/pulsarseek/reader"
)

func Example() {
	client, stop := viewtest.Demo("tea=3")
	defer stop()
	ctx, manual := context.Background(), sdk.NewManualReader()
	provider := sdk.NewMeterProvider(sdk.WithReader(manual))

	metrics, err := otelmetrics.New(provider, "prices")
	if err != nil {
		log.Fatal(err)
	}
	defer metrics.Close()
	r, err := reader.Open(ctx, client, reader.Options{Topics: []string{"prices"}, Hooks: metrics.ReaderHooks()})
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()
	metrics.WatchReader(r)

	if _, err := r.Next(ctx); err != nil {
		log.Fatal(err)
	}
	var collected metricdata.ResourceMetrics
	if err := manual.Collect(ctx, &collected); err != nil {
		log.Fatal(err)
	}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if m.Name == "pulsarseek.messages" {
			fmt.Println(m.Name, m.Data.(metricdata.Sum[float64]).DataPoints[0].Value)
		}
	}
	// Output: pulsarseek.messages 1
}
