// Package prommetrics shows a reader or a projection to Prometheus.
//
// Counters come from hooks, which go into the options, and levels from the
// status of what is watched, at each scrape. A level that is not known is absent,
// never zero. docs/operations.md lists the metrics.
package prommetrics

import (
	"context"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pulsarseek/pulsarseek/metrics/internal/meter"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/table"
)

// A Collector is the prometheus.Collector of one reader or view. Make one with
// New. It is safe for concurrent use.
type Collector struct {
	meter meter.Meter
	descs map[*meter.Metric]*prometheus.Desc
}

// New returns a Collector whose metrics carry name as their "name" label.
// Collectors with different names can share a registry.
func New(name string) *Collector {
	c := &Collector{descs: map[*meter.Metric]*prometheus.Desc{}}
	for _, metric := range meter.Metrics {
		full := "pulsarseek_" + strings.ReplaceAll(metric.Name, ".", "_") + map[string]string{"s": "_seconds", "By": "_bytes"}[metric.Unit]
		if metric.Counter {
			full += "_total"
		}
		c.descs[metric] = prometheus.NewDesc(full, metric.Help, metric.Labels, prometheus.Labels{meter.NameLabel: name})
	}
	return c
}

// ReaderHooks returns the value for reader.Options.Hooks, in a projection's options too.
func (c *Collector) ReaderHooks() reader.Hooks { return c.meter.ReaderHooks() }

// ProjectionHooks returns the value for projection.Options.Hooks.
func (c *Collector) ProjectionHooks() projection.Hooks { return c.meter.ProjectionHooks() }

// WatchReader takes levels, such as lag, from r, in place of any earlier reader.
func (c *Collector) WatchReader(r *reader.Reader) { c.meter.Reader.Store(r) }

// WatchTable takes levels from a *table.Table, whose Options take the hooks of a projection.
func (c *Collector) WatchTable(t interface {
	Status() projection.Status
	Undecodable() []*table.DecodeError
}) {
	c.meter.Table.Store(&t)
}

// WatchProjection takes levels from p, in place of any reader or earlier projection.
func (c *Collector) WatchProjection(p *projection.Projection) { c.meter.Projection.Store(p) }

// Describe implements prometheus.Collector.
func (c *Collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		descs <- desc
	}
}

// Collect implements prometheus.Collector.
func (c *Collector) Collect(metrics chan<- prometheus.Metric) {
	emit := func(metric *meter.Metric, value float64, labels ...string) {
		kind := prometheus.GaugeValue
		if metric.Counter {
			kind = prometheus.CounterValue
		}
		reading, err := prometheus.NewConstMetric(c.descs[metric], kind, value, labels...)
		if err != nil {
			reading = prometheus.NewInvalidMetric(c.descs[metric], err)
		}
		metrics <- reading
	}
	// A scrape has no context. A registry calls its collectors side by side, so their waits do not add up.
	c.meter.AskSubscription(context.Background(), emit)
	c.meter.Collect(emit)
}
