package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	stock "github.com/apache/pulsar-client-go/pulsaradmin/pkg/admin"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/pulsarseek/pulsarseek/internal/durable"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// Policies asks about a whole topic, as a partition has none of its own.
func (a API) Policies(ctx context.Context, topic layout.Name) (durable.Policies, error) {
	// Each level overrides those before it. The first is there for the broker's defaults, which
	// only the "applied" policies show. Those leave out a global policy, and one quota of two.
	levels := []func(context.Context, utils.TopicName) (level, error){
		a.topicLevel(topicScope{applied: true}),
		a.namespaceLevel,
		a.topicLevel(topicScope{global: true}),
		a.topicLevel(topicScope{}),
	}
	var policies durable.Policies
	for _, read := range levels {
		found, err := get(ctx, a, about(topic), read)
		// A broker may have topic policies turned off, and a partition may belong to no topic.
		absent := errors.Is(err, errRefused) || errors.Is(err, source.ErrNotFound)
		switch {
		case errors.Is(err, source.ErrDenied):
			return durable.Policies{Hidden: true}, nil
		case err != nil && !absent:
			return durable.Policies{}, err
		}
		found.override(&policies)
	}
	return policies, nil
}

// A level is what is set in one of the places where policies can be.
type level struct {
	// ttlSeconds is nil or negative if it is not set.
	ttlSeconds *int
	quotas     map[utils.BacklogQuotaType]utils.BacklogQuota
}

func (l level) override(policies *durable.Policies) {
	if l.ttlSeconds != nil && *l.ttlSeconds >= 0 {
		policies.TTL = time.Duration(*l.ttlSeconds) * time.Second
	}
	for kind, quota := range l.quotas {
		switch kind {
		case utils.DestinationStorage:
			policies.Size = &durable.Quota{Limit: quota.LimitSize, Action: string(quota.Policy)}
		case utils.MessageAge:
			policies.Age = &durable.Quota{Limit: quota.LimitTime, Action: string(quota.Policy)}
		}
	}
}

func (a API) namespaceLevel(ctx context.Context, name utils.TopicName) (level, error) {
	namespace := name.GetTenant() + "/" + name.GetNamespace()
	seconds, err := a.client.Namespaces().GetNamespaceMessageTTLWithContext(ctx, namespace)
	if err != nil {
		return level{}, err
	}
	quotas, err := a.client.Namespaces().GetBacklogQuotaMapWithContext(ctx, namespace)
	return level{&seconds, quotas}, err
}

// A topicScope says which of a topic's policies are meant. The zero value is those set for it in this cluster.
type topicScope struct{ global, applied bool }

func (a API) topicLevel(scope topicScope) func(context.Context, utils.TopicName) (level, error) {
	return func(ctx context.Context, name utils.TopicName) (level, error) {
		policies, err := stock.TopicPoliciesOf(a.client, scope.global)
		if err != nil {
			return level{}, fmt.Errorf("%w: %w", source.ErrDenied, err) // a wrapper hides them as a missing permission does
		}
		seconds, err := policies.GetMessageTTL(ctx, name, scope.applied)
		if err != nil {
			return level{}, err
		}
		quotas, err := policies.GetBacklogQuotaMap(ctx, name, scope.applied)
		return level{seconds, quotas}, err
	}
}
