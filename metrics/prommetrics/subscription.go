package prommetrics

import "github.com/pulsarseek/pulsarseek/subscription"

// WatchSubscription takes the backlog from s, in place of any earlier subscription. Each
// scrape then calls its Status, which asks the broker, and waits five seconds at most.
func (c *Collector) WatchSubscription(s *subscription.Subscription) { c.meter.Subscription.Store(s) }
