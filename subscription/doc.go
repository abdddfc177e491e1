// Package subscription answers questions about a durable subscription, of any
// type, that other programs consume.
//
//   - Where is it? [Subscription.Position]
//   - What is left? [Subscription.Status] counts it, and [Subscription.Backlog] reads it.
//   - Has it processed this message? [Subscription.WaitFor] and [Subscription.WaitForHead]
//   - How do I replay from 14:00? [Subscription.Seek], and [Subscription.Preview] before it.
//
// It attaches no consumer to the subscription, and only Seek changes it.
//
// The broker does not show which messages of a batch are acknowledged until all
// are. So every call takes a partly acknowledged batch for unacknowledged.
// What an open transaction hides from consumers is in no backlog and before no head.
//
// On a stock client it sees what a stock consumer would get. That client drops corrupt
// entries and empty unbatched messages, so no count has them and no wait is held
// back by them. With direct.NewClient they count, which matters if consumers in
// other languages act on empty messages.
//
// A [Subscription] is safe for concurrent use. The other types are plain values:
// what a call returns is the caller's own, and the package does not touch it again.
package subscription
