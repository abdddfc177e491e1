package subscription

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/durable"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/reader"
)

// A Hazard is a reason to refuse a seek.
type Hazard struct {
	// Partition is the full name.
	Partition string     `json:"-"`
	Kind      HazardKind `json:"kind"`
	// Cause says what would go wrong, and Remedy how to avoid it. Both are for people.
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`

	gap *reader.Gap
}

// String describes the hazard in one line.
func (h Hazard) String() string { return fmt.Sprintf("%s: %s; %s", h.Partition, h.Cause, h.Remedy) }

// A HazardKind says what stands in a seek's way.
type HazardKind string

const (
	// HazardConsumers is for connected consumers that would not follow the seek. Exclusive and Failover
	// ones may acknowledge cumulatively, which the broker does not show. Shared and Key_Shared ones
	// are a hazard only while they hold messages that they have not acknowledged.
	HazardConsumers HazardKind = "consumers"
	// HazardExpiry is for a replay of messages that are older than the TTL. If the role may
	// not see the TTL, it is for any replay of what was stored when the broker last expired messages there.
	HazardExpiry HazardKind = "expiry"
	// HazardQuota is for a replay that exceeds a backlog quota, by size or by age.
	HazardQuota HazardKind = "quota"
	// HazardGap is for a target after which the broker may no longer have every message.
	HazardGap HazardKind = "gap"
)

// risks are what is known against one partition's part of a seek.
type risks struct {
	hazards   []Hazard
	unchecked []string
	// doubt is what a wait has to be told if the seek is forced.
	doubt durable.Doubt
}

func hazardsOf(plans []plan) (hazards []Hazard) {
	for _, p := range plans {
		hazards = append(hazards, p.hazards...)
	}
	return hazards
}

// assess gives each plan its risks. It asks about the consumers again, as the last step before the resets.
func (s *Subscription) assess(ctx context.Context, plans []plan) error {
	policies, err := s.policies(ctx, plans)
	if err != nil {
		return err
	}
	return topics.Each(ctx, plans, func(ctx context.Context, i int, _ plan) (err error) {
		p := &plans[i]
		if p.stats, err = s.stats(ctx, p.partition); err != nil {
			return topics.Named(p.partition, err)
		}
		p.checkGap()
		p.checkConsumers()
		if p.replays() {
			p.checkExpiry(policies[p.partition.Topic()], time.Now())
			p.checkQuotas(policies[p.partition.Topic()], time.Now())
		}
		return nil
	})
}

// policies are those of each topic in which something is to be replayed.
func (s *Subscription) policies(ctx context.Context, plans []plan) (map[layout.Name]durable.Policies, error) {
	var names []layout.Name
	for _, p := range plans {
		if p.replays() {
			names = append(names, p.partition.Topic())
		}
	}
	names = slices.Compact(names)
	found, err := each(ctx, names, func(ctx context.Context, topic layout.Name) (policies durable.Policies, err error) {
		err = retry.For(ctx, topics.OpenPatience(ctx), func() (err error) {
			policies, err = s.admin.Policies(ctx, topic)
			return err
		})
		return policies, err
	})
	byTopic := make(map[layout.Name]durable.Policies, len(found))
	for i, policies := range found {
		byTopic[names[i]] = policies
	}
	return byTopic, err
}

func (p *plan) refuse(kind HazardKind, cause, remedy string) {
	p.hazards = append(p.hazards, Hazard{Partition: p.partition.String(), Kind: kind, Cause: cause, Remedy: remedy})
}

func (p *plan) checkGap() {
	if p.gap != nil {
		p.hazards = append(p.hazards, Hazard{
			Partition: p.partition.String(), Kind: HazardGap, gap: p.gap,
			Cause:  "the broker may no longer have all the messages after the target, as " + p.gap.Reason,
			Remedy: "seek to the earliest to replay what is left",
		})
	}
}

// checkConsumers rests on what a client does when the broker resets its subscription: it reconnects, and
// keeps both the messages that it has handed on and its last cumulative acknowledgement.
func (p *plan) checkConsumers() {
	const remedy = "stop the consumers, seek, and start them again"
	skips := len(p.skipped()) > 0 || p.landing.Slots > 0
	switch connected := p.stats.Consumers; {
	case connected == 0 || !p.replays() && !skips:
	case p.stats.Shared && p.stats.Unacknowledged > 0:
		p.refuse(HazardConsumers, fmt.Sprintf("its consumers are busy, and would go on to process what they have prefetched "+
			"(consumers: %d; messages sent and not acknowledged: %d)", connected, p.stats.Unacknowledged), remedy)
	case p.stats.Shared:
	case p.replays():
		p.doubt = durable.MayBeDropped
		p.refuse(HazardConsumers, "an Exclusive or Failover consumer is connected, and if it acknowledges cumulatively "+
			"it can drop the replay as duplicates, and undo the seek with its next acknowledgement", remedy)
	default:
		p.refuse(HazardConsumers, "an Exclusive or Failover consumer is connected, and would go on to process what it has prefetched", remedy)
	}
}

func (p *plan) checkExpiry(policies durable.Policies, now time.Time) {
	lastPass := time.UnixMilli(p.stats.Times.ExpiryPass)
	switch {
	case policies.TTL > 0 && p.olderThan(policies.TTL, now):
		p.refuse(HazardExpiry, fmt.Sprintf("%s, and the TTL is %v, so the broker would expire it", p.describeAge(now), policies.TTL),
			"raise the TTL first, or choose a later target")
	case policies.Hidden && p.stats.Times.ExpiryPass > 0 && p.published.Before(lastPass):
		p.refuse(HazardExpiry, fmt.Sprintf("%s, and the broker expires messages here by a TTL that this role may not see", p.describeAge(now)),
			"seek as one of the tenant's admins, who may see it")
	case policies.Hidden:
		p.unchecked = append(p.unchecked, "TTL")
	}
}

func (p *plan) checkQuotas(policies durable.Policies, now time.Time) {
	if policies.HidesQuota(p.stats) {
		p.unchecked = append(p.unchecked, "backlog quota")
	}
	bytes := p.BytesFrom(p.landing.Entry)
	if quota, limited := policies.SizeQuota(p.stats); limited && bytes >= quota.Limit {
		p.exceed(quota, fmt.Sprintf("the backlog would be %d bytes, and its quota is %d", bytes, quota.Limit))
	}
	quota, limited := policies.AgeQuota(p.stats)
	if age := time.Duration(quota.Limit) * time.Second; limited && p.olderThan(age, now) {
		p.exceed(quota, fmt.Sprintf("%s, and the backlog's quota is %v", p.describeAge(now), age))
	}
}

func (p *plan) exceed(quota durable.Quota, excess string) {
	effect := "stop producers (" + quota.Action + ")"
	if quota.MayEvict() {
		p.doubt = durable.MayBeEvicted
		effect = "evict a part of the replay (" + quota.Action + ")"
	}
	if quota.Action == "" {
		effect = "stop producers or evict a part of the replay"
	}
	p.refuse(HazardQuota, excess+", so the broker would "+effect, "raise the quota first, or choose a later target")
}

// olderThan is about the first message of the replay. One that cannot be read may be of any age.
func (p *plan) olderThan(age time.Duration, now time.Time) bool { return now.Sub(p.published) >= age }

func (p *plan) describeAge(now time.Time) string {
	if p.published.IsZero() {
		return "the replay begins with a message of unknown age"
	}
	return fmt.Sprintf("the replay begins with a message that is %v old", now.Sub(p.published).Round(time.Second))
}
