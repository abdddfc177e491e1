package reader

import (
	"fmt"
	"slices"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
)

var errNoTarget = fmt.Errorf("%w: none was given; use seek.Earliest, seek.Latest or another", ErrBadTarget)

// assign gives each of the partitions its own target, and refuses one that does not fit them.
func assign(target mark.Spec, partitions []layout.Name) ([]mark.Spec, error) {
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
func checkShared(set mark.Set, partitions []layout.Name) error {
	if len(partitions) == 0 || set.Len() == 0 {
		return nil
	}
	read, saved := namesAndTopics(partitions), set.Names()
	if slices.ContainsFunc(saved, func(name layout.Name) bool { return read[name.Topic()] }) {
		return nil
	}
	return fmt.Errorf("%w: the Set is for other topics (such as %s) than the reader (such as %s); check the topics, or start from another target",
		ErrBadTarget, saved[len(saved)-1].Topic(), partitions[0].Topic())
}

func namesAndTopics(partitions []layout.Name) map[layout.Name]bool {
	names := make(map[layout.Name]bool, len(partitions))
	for _, name := range partitions {
		names[name], names[name.Topic()] = true, true
	}
	return names
}

// assignEach lets a partition's own name beat its topic's.
func assignEach(target mark.Spec, partitions []layout.Name) ([]mark.Spec, error) {
	var others layout.Name
	read, targets := namesAndTopics(partitions), map[layout.Name]mark.Spec{others: {}}
	if target.Others != nil {
		targets[others] = *target.Others
	}
	for given, spec := range target.Each {
		name, err := layout.Accept(given)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrBadTarget, err)
		}
		if _, twice := targets[name]; twice {
			return nil, fmt.Errorf("%w: %s has two targets, under different spellings; keep one", ErrBadTarget, name)
		}
		if !read[name] {
			return nil, fmt.Errorf("%w: there is a target for %s, which this reader does not read; check the name", ErrBadTarget, name)
		}
		targets[name] = spec
	}
	groups, index := map[layout.Name][]layout.Name{}, make(map[layout.Name]int, len(partitions))
	for i, name := range partitions {
		index[name] = i
		for _, key := range []layout.Name{name, name.Topic(), others} {
			if _, ok := targets[key]; ok {
				groups[key] = append(groups[key], name)
				break
			}
		}
	}
	assigned := make([]mark.Spec, len(partitions))
	for key, group := range groups {
		specs, err := assign(targets[key], group)
		if err != nil {
			return nil, err
		}
		for i, name := range group {
			assigned[index[name]] = specs[i]
		}
	}
	return assigned, nil
}
