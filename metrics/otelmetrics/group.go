package otelmetrics

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/pulsarseek/pulsarseek/metrics/internal/meter"
)

const scope = "github.com/pulsarseek/pulsarseek"

// A group is all the Instruments of one provider. They share one callback, because a provider calls
// its callbacks one after another: subscriptions whose broker is silent would add up their waits.
type group struct {
	provider     metric.MeterProvider
	observables  map[*meter.Metric]metric.Float64Observable
	registration metric.Registration
	// members is replaced under groupsMu, and read without it: a provider holds its own lock while it calls observe.
	members atomic.Pointer[[]*Instruments]
}

var (
	groupsMu sync.Mutex
	// groups are those that have members.
	groups []*group
)

// join adds i to the provider's group, and makes that group if there is none.
func join(provider metric.MeterProvider, i *Instruments) error {
	groupsMu.Lock()
	defer groupsMu.Unlock()
	i.group = groupOf(provider)
	if i.group == nil {
		g, err := newGroup(provider)
		if err != nil {
			return err
		}
		groups = append(groups, g)
		i.group = g
	}
	members := append(slices.Clone(*i.group.members.Load()), i)
	i.group.members.Store(&members)
	return nil
}

// groupOf is nil if there is none, and for a provider whose type would make == panic.
func groupOf(provider metric.MeterProvider) *group {
	if !reflect.ValueOf(provider).Comparable() {
		return nil
	}
	for _, g := range groups {
		if g.provider == provider {
			return g
		}
	}
	return nil
}

// leave takes i out. The group ends with its last member.
func (g *group) leave(i *Instruments) error {
	groupsMu.Lock()
	members := slices.DeleteFunc(slices.Clone(*g.members.Load()), func(member *Instruments) bool { return member == i })
	g.members.Store(&members)
	ends := len(members) == 0 && slices.Contains(groups, g)
	if ends {
		groups = slices.DeleteFunc(groups, func(other *group) bool { return other == g })
	}
	groupsMu.Unlock()
	if !ends {
		return nil
	}
	return g.registration.Unregister()
}

func newGroup(provider metric.MeterProvider) (*group, error) {
	g := &group{provider: provider, observables: map[*meter.Metric]metric.Float64Observable{}}
	g.members.Store(new([]*Instruments))
	source := provider.Meter(scope)
	var all []metric.Observable
	for _, m := range meter.Metrics {
		observable, err := create(source, m)
		if err != nil {
			return nil, fmt.Errorf("creating %s: %w", m.Name, err)
		}
		g.observables[m] = observable
		all = append(all, observable)
	}
	var err error
	g.registration, err = source.RegisterCallback(g.observe, all...)
	return g, err
}

func create(source metric.Meter, m *meter.Metric) (metric.Float64Observable, error) {
	name, unit, help := "pulsarseek."+m.Name, metric.WithUnit(m.Unit), metric.WithDescription(m.Help)
	if m.Counter {
		return source.Float64ObservableCounter(name, unit, help)
	}
	return source.Float64ObservableGauge(name, unit, help)
}

// A reading is one value of a metric.
type reading struct {
	metric *meter.Metric
	value  float64
	labels []string
}

// observe is the callback. It reads the members side by side.
func (g *group) observe(ctx context.Context, observer metric.Observer) error {
	members := *g.members.Load()
	readings := make([][]reading, len(members))
	var asking sync.WaitGroup
	for n, member := range members {
		asking.Go(func() { readings[n] = member.read(ctx) })
	}
	asking.Wait()

	for n, member := range members {
		for _, r := range readings[n] {
			attributes := []attribute.KeyValue{attribute.String(meter.NameLabel, member.name)}
			for k, label := range r.labels {
				attributes = append(attributes, attribute.String(r.metric.Labels[k], label))
			}
			observer.ObserveFloat64(g.observables[r.metric], r.value, metric.WithAttributes(attributes...))
		}
	}
	return nil
}

func (i *Instruments) read(ctx context.Context) []reading {
	var readings []reading
	emit := func(m *meter.Metric, value float64, labels ...string) {
		readings = append(readings, reading{m, value, labels})
	}
	i.meter.AskSubscription(ctx, emit)
	i.meter.Collect(emit)
	return readings
}
