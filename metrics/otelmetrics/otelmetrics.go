// Package otelmetrics shows a reader or a projection to OpenTelemetry.
//
// All instruments are observable: counters come from hooks, which go into the
// options, and levels from the status of what is watched, at each collection. A
// level that is not known is absent, never zero. docs/operations.md lists them.
package otelmetrics

import (
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/metric"

	"github.com/pulsarseek/pulsarseek/metrics/internal/meter"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/table"
)

// Instruments measure one reader or view. Make them with New. They are safe for
// concurrent use.
type Instruments struct {
	name  string
	meter meter.Meter
	group *group
}

// New registers instruments whose readings carry name as their "name" attribute. Close them when done.
func New(provider metric.MeterProvider, name string) (*Instruments, error) {
	if provider == nil {
		return nil, errors.New("otelmetrics: the provider is nil: pass otel.GetMeterProvider() for the global one")
	}
	i := &Instruments{name: name}
	if err := join(provider, i); err != nil {
		return nil, fmt.Errorf("otelmetrics: %w", err)
	}
	return i, nil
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
func (i *Instruments) Close() error { return i.group.leave(i) }
