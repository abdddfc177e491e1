package projection

import (
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// placed has each of the partitions where saved has it, or else at its earliest.
func placed(partitions []layout.Name, saved mark.Set) mark.Set {
	parts := make([]mark.Progress, len(partitions))
	for i, partition := range partitions {
		parts[i], _ = saved.Get(partition)
		parts[i].Partition = partition
	}
	return mark.NewSet(parts...)
}

// without is what set has of the partitions that others lacks.
func without(set, others mark.Set) mark.Set {
	return set.Filter(func(part mark.Progress) bool { return !has(others, part.Partition) })
}

func has(set mark.Set, partition layout.Name) bool {
	_, ok := set.Get(partition)
	return ok
}
