package otelmetrics

import "github.com/pulsarseek/pulsarseek/subscription"

// WatchSubscription takes the backlog from s, in place of any earlier subscription. Each
// collection then calls its Status, which asks the broker, for all of a provider's subscriptions at
// once. It waits five seconds at most, and no more than half of the time to the collection's deadline.
func (i *Instruments) WatchSubscription(s *subscription.Subscription) { i.meter.Subscription.Store(s) }
