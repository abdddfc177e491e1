package reader

import (
	"fmt"
	"slices"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/seek"
)

var errNoTarget = fmt.Errorf("%w: none was given; use seek.Earliest, seek.Latest or another", ErrBadTarget)

// assign gives each of the partitions its own target, and refuses one that does not fit them.
func assign(t seek.Target, partitions []string) ([]mark.Spec, error) {
	return assignSpec(mark.Target(t).Spec(), partitions)
}

func assignSpec(target mark.Spec, partitions []string) ([]mark.Spec, error) {
	switch target.Kind {
	case mark.PerPartition:
		return assignEach(target, partitions)
	case mark.At, mark.After:
		if target.ID.IsZero() {
			return nil, fmt.Errorf("%w: the position is zero; take one from a message, position.Of or position.Parse", ErrBadTarget)
		}
		if len(partitions) > 1 {
			return nil, fmt.Errorf("%w: position %s names a message of one partition, and this reader has %d; "+
				"open that partition by name (such as %s), or use seek.Time, seek.Resume with a Set, or seek.PerPartition",
				ErrBadTarget, target.ID, len(partitions), partitions[min(int(max(target.ID.Partition(), 0)), len(partitions)-1)])
		}
	case mark.Last:
		if target.N < 0 {
			return nil, fmt.Errorf("%w: the last %d messages; give a count of 0 or more", ErrBadTarget, target.N)
		}
	case mark.Resume:
		if err := checkShared(target.Set, partitions); err != nil {
			return nil, err
		}
	}
	return slices.Repeat([]mark.Spec{target}, len(partitions)), nil
}

// checkShared wants a topic in common, unless there is nothing on one side to compare.
func checkShared(set mark.Set, partitions []string) error {
	if len(partitions) == 0 {
		return nil
	}
	var example string
	for saved := range set.All() {
		example = topicOf(saved.Partition)
		if slices.ContainsFunc(partitions, func(name string) bool { return topicOf(name) == example }) {
			return nil
		}
	}
	if example == "" {
		return nil
	}
	return fmt.Errorf("%w: the Set is for other topics (such as %s) than the reader (such as %s); check the topics, or start from another target",
		ErrBadTarget, example, topicOf(partitions[0]))
}

func topicOf(partition string) string {
	topic, _, _ := mark.SplitPartition(partition)
	return topic
}

// assignEach lets a partition's own name beat its topic's.
func assignEach(target mark.Spec, partitions []string) ([]mark.Spec, error) {
	const others = ""
	targets := map[string]mark.Spec{others: {}}
	if target.Others != nil {
		targets[others] = *target.Others
	}
	for given, spec := range target.Each {
		name, err := mark.Canonical(given)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrBadTarget, err)
		}
		if _, twice := targets[name]; twice {
			return nil, fmt.Errorf("%w: %s has two targets, under different spellings; keep one", ErrBadTarget, name)
		}
		if !slices.ContainsFunc(partitions, func(p string) bool { return p == name || topicOf(p) == name }) {
			return nil, fmt.Errorf("%w: there is a target for %s, which this reader does not read; check the name", ErrBadTarget, name)
		}
		targets[name] = spec
	}
	groups := map[string][]string{}
	for _, name := range partitions {
		for _, key := range []string{name, topicOf(name), others} {
			if _, ok := targets[key]; ok {
				groups[key] = append(groups[key], name)
				break
			}
		}
	}
	assigned := make([]mark.Spec, len(partitions))
	for key, group := range groups {
		specs, err := assignSpec(targets[key], group)
		if err != nil {
			return nil, err
		}
		for i, name := range group {
			assigned[slices.Index(partitions, name)] = specs[i]
		}
	}
	return assigned, nil
}

// forNewcomer is what target means for a partition that appears later.
func forNewcomer(target mark.Spec, partition string) mark.Spec {
	if target.Kind != mark.PerPartition {
		return target
	}
	for given, spec := range target.Each {
		if name, _ := mark.Canonical(given); name == topicOf(partition) {
			return forNewcomer(spec, partition)
		}
	}
	if target.Others == nil {
		return mark.Spec{}
	}
	return forNewcomer(*target.Others, partition)
}
