package otelmetrics

import "github.com/pulsarseek/pulsarseek/subscription"

// WatchSubscription takes the backlog from s, in place of any earlier subscription. Each
// collection then calls its Status, which asks the broker, and waits five seconds at most.
func (i *Instruments) WatchSubscription(s *subscription.Subscription) { i.meter.Subscription.Store(s) }
