// Package otelmetrics shows a reader or a projection to OpenTelemetry.
//
// All instruments are observable: counters come from hooks, which go into the
// options, and levels from the status of what is watched, at each collection. A
// level that is not known is absent, never zero. docs/operations.md lists them.
package otelmetrics

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/pulsarseek/pulsarseek/metrics/internal/meter"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/table"
)

const scope = "github.com/pulsarseek/pulsarseek"

// Instruments measure one reader or view. Make them with New. They are safe for
// concurrent use.
type Instruments struct {
	meter        meter.Meter
	registration metric.Registration
}

// New registers instruments whose readings carry name as their "name" attribute.
func New(provider metric.MeterProvider, name string) (*Instruments, error) {
	if provider == nil {
		return nil, errors.New("otelmetrics: the provider is nil: pass otel.GetMeterProvider() for the global one")
	}
	source := provider.Meter(scope)
	instruments := map[*meter.Metric]metric.Float64Observable{}
	var all []metric.Observable
	for _, m := range meter.Metrics {
		instrument, err := create(source, m)
		if err != nil {
			return nil, fmt.Errorf("otelmetrics: creating %s: %w", m.Name, err)
		}
		instruments[m], all = instrument, append(all, instrument)
	}
	var (
		i   Instruments
		err error
	)
	i.registration, err = source.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		i.meter.Collect(func(m *meter.Metric, value float64, labels ...string) {
			attributes := []attribute.KeyValue{attribute.String(meter.NameLabel, name)}
			for n, label := range labels {
				attributes = append(attributes, attribute.String(m.Labels[n], label))
			}
			observer.ObserveFloat64(instruments[m], value, metric.WithAttributes(attributes...))
		})
		return nil
	}, all...)
	if err != nil {
		return nil, fmt.Errorf("otelmetrics: %w", err)
	}
	return &i, nil
}

func create(source metric.Meter, m *meter.Metric) (metric.Float64Observable, error) {
	name, unit, help := "pulsarseek."+m.Name, metric.WithUnit(m.Unit), metric.WithDescription(m.Help)
	if m.Counter {
		return source.Float64ObservableCounter(name, unit, help)
	}
	return source.Float64ObservableGauge(name, unit, help)
}

// ReaderHooks returns the value for reader.Options.Hooks, in a projection's options too.
func (i *Instruments) ReaderHooks() reader.Hooks { return i.meter.ReaderHooks() }

// ProjectionHooks returns the value for projection.Options.Hooks.
func (i *Instruments) ProjectionHooks() projection.Hooks { return i.meter.ProjectionHooks() }

// WatchReader takes levels, such as lag, from r, in place of any earlier reader.
func (i *Instruments) WatchReader(r *reader.Reader) { i.meter.Reader.Store(r) }

// WatchTable takes levels from a *table.Table, whose Options take the hooks of a projection.
func (i *Instruments) WatchTable(t interface {
	Status() projection.Status
	Undecodable() []*table.DecodeError
}) {
	i.meter.Table.Store(&t)
}

// WatchProjection takes levels from p, in place of any reader or earlier projection.
func (i *Instruments) WatchProjection(p *projection.Projection) { i.meter.Projection.Store(p) }

// Close ends the readings.
func (i *Instruments) Close() error { return i.registration.Unregister() }
