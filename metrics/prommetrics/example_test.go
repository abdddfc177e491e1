package prommetrics_test

import (
	"context"
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/metrics/prommetrics"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

func Example() {
	client, stop := viewtest.Demo("tea=3", "milk=2")
	defer stop()
	registry := prometheus.NewRegistry()
	opts := projection.Options{
		Name: "prices", Topics: []string{"prices"}, Store: checkpoint.NewMemory(), Until: seek.Latest(),
		Handle: func(context.Context, reader.Message) error { return nil },
	}

	metrics := prommetrics.New("prices")
	opts.Hooks, opts.Reader.Hooks = metrics.ProjectionHooks(), metrics.ReaderHooks()
	view, err := projection.New(client, opts)
	if err != nil {
		log.Fatal(err)
	}
	metrics.WatchProjection(view)
	registry.MustRegister(metrics)

	if err := view.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	families, _ := registry.Gather()
	for _, family := range families {
		if family.GetName() == "pulsarseek_handled_total" {
			fmt.Println(family.GetName(), family.GetMetric()[0].GetCounter().GetValue())
		}
	}
	// Output: pulsarseek_handled_total 2
}
