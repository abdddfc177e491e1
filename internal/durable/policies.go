package durable

import "time"

// Policies are those of a topic that bear on a backlog.
type Policies struct {
	// Hidden says that the role may not see them. By default only a tenant's admins may.
	Hidden bool
	// TTL is zero if there is none.
	TTL time.Duration
	// Size and Age are the backlog quotas that policies set, or nil. SizeQuota and AgeQuota say which are in force.
	Size, Age *Quota
}

// A Quota is a limit on a partition's backlog, in bytes or in seconds of age.
type Quota struct {
	Limit int64
	// Action is the broker's name for what it does at the limit, or empty if that is not known.
	Action string
}

// MayEvict reports whether the broker may drop the backlog, as opposed to stopping producers.
func (q Quota) MayEvict() bool {
	return q.Action != "producer_exception" && q.Action != "producer_request_hold"
}

// HidesQuota reports whether neither the policies nor the stats show if there is a backlog quota.
func (p Policies) HidesQuota(stats Stats) bool { return p.Hidden && stats.Limits.Bytes == nil }

// SizeQuota is the limit in bytes of the partition that stats are of, if one is known.
func (p Policies) SizeQuota(stats Stats) (q Quota, limited bool) {
	q = inForce(p.Size, stats.Limits.Bytes)
	return q, q.Limit >= 0
}

// AgeQuota is SizeQuota for the limit in seconds.
func (p Policies) AgeQuota(stats Stats) (q Quota, limited bool) {
	q = inForce(p.Age, stats.Limits.Seconds)
	return q, q.Limit > 0
}

// inForce believes the limit in the stats over a policy's, which another may override.
func inForce(policy *Quota, limit *int64) Quota {
	switch {
	case policy != nil && (limit == nil || *limit == policy.Limit):
		return *policy
	case limit != nil:
		return Quota{Limit: *limit}
	}
	return Quota{Limit: -1}
}
