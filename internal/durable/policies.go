package durable

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/admin"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// Policies are those of a topic that bear on a backlog.
type Policies struct {
	// Hidden says that the role may not see them. By default only a tenant's admins may.
	Hidden bool
	// TTL is zero if there is none.
	TTL    time.Duration
	quotas quotaMap
}

type quotaMap = map[utils.BacklogQuotaType]utils.BacklogQuota

// A Quota is a limit on a partition's backlog, in bytes or in seconds of age.
type Quota struct {
	Limit int64
	// Action is the broker's name for what it does at the limit, or empty if that is not known.
	Action string
}

// MayEvict reports whether the broker may drop the backlog, as opposed to stopping producers.
func (q Quota) MayEvict() bool {
	return q.Action != string(utils.ProducerException) && q.Action != string(utils.ProducerRequestHold)
}

// HidesQuota reports whether neither the policies nor the stats show if there is a backlog quota.
func (p Policies) HidesQuota(stats Stats) bool { return p.Hidden && stats.quota.Bytes == nil }

// SizeQuota is the limit in bytes of the partition that stats are of, if one is known.
func (p Policies) SizeQuota(stats Stats) (q Quota, limited bool) {
	policy, listed := p.quotas[utils.DestinationStorage]
	q = inForce(Quota{policy.LimitSize, string(policy.Policy)}, listed, stats.quota.Bytes)
	return q, q.Limit >= 0
}

// AgeQuota is SizeQuota for the limit in seconds.
func (p Policies) AgeQuota(stats Stats) (q Quota, limited bool) {
	policy, listed := p.quotas[utils.MessageAge]
	q = inForce(Quota{policy.LimitTime, string(policy.Policy)}, listed, stats.quota.Seconds)
	return q, q.Limit > 0
}

// inForce believes the limit in the stats over a policy's, which another may override.
func inForce(policy Quota, listed bool, limit *int64) Quota {
	switch {
	case listed && (limit == nil || *limit == policy.Limit):
		return policy
	case limit != nil:
		return Quota{Limit: *limit}
	}
	return Quota{Limit: -1}
}

// Policies asks about a whole topic, as a partition has none of its own.
func (a *Admin) Policies(ctx context.Context, topic layout.Name) (Policies, error) {
	found := Policies{quotas: quotaMap{}}
	// Each level overrides those before it. The first is there for the broker's defaults, which
	// only the "applied" policies show. Those leave out a global policy, and one quota of two.
	levels := []level{a.topicLevel(false, true), a.namespaceLevel, a.topicLevel(true, false), a.topicLevel(false, false)}
	for _, read := range levels {
		err := a.ask(ctx, topic, ownerPatience, extras{}, func(ctx context.Context, name utils.TopicName) error {
			seconds, quotas, err := read(ctx, name)
			if seconds != nil && *seconds >= 0 {
				found.TTL = time.Duration(*seconds) * time.Second
			}
			maps.Copy(found.quotas, quotas)
			return err
		})
		// A broker may have topic policies turned off, and a partition may belong to no topic.
		absent := errors.Is(err, errRefused) || errors.Is(err, source.ErrNotFound)
		switch {
		case errors.Is(err, source.ErrDenied):
			return Policies{Hidden: true}, nil
		case err != nil && !absent:
			return Policies{}, err
		}
	}
	return found, nil
}

// A level reads the TTL in seconds and the quotas from one place where they can be set. A TTL that is not set is nil or negative.
type level func(context.Context, utils.TopicName) (*int, quotaMap, error)

func (a *Admin) namespaceLevel(ctx context.Context, name utils.TopicName) (*int, quotaMap, error) {
	namespace := name.GetTenant() + "/" + name.GetNamespace()
	seconds, err := a.client.Namespaces().GetNamespaceMessageTTLWithContext(ctx, namespace)
	if err != nil {
		return nil, nil, err
	}
	quotas, err := a.client.Namespaces().GetBacklogQuotaMapWithContext(ctx, namespace)
	return &seconds, quotas, err
}

func (a *Admin) topicLevel(global, applied bool) level {
	return func(ctx context.Context, name utils.TopicName) (*int, quotaMap, error) {
		policies, err := admin.TopicPoliciesOf(a.client, global)
		if err != nil {
			return nil, nil, fmt.Errorf("%w: %w", source.ErrDenied, err) // a wrapper hides them as a missing permission does
		}
		seconds, err := policies.GetMessageTTL(ctx, name, applied)
		if err != nil {
			return nil, nil, err
		}
		quotas, err := policies.GetBacklogQuotaMap(ctx, name, applied)
		return seconds, quotas, err
	}
}
