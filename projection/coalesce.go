package projection

import (
	"context"
	"slices"

	"github.com/pulsarseek/pulsarseek/reader"
)

// versions are the places in a task of one key's messages, oldest first.
type versions []int

func (v versions) newest() int { return v[len(v)-1] }

// byKey groups messages by partition and key, in the order of each group's newest.
func byKey(messages []reader.Message) []versions {
	type identity struct{ partition, key string }
	var groups []versions
	found := map[identity]int{}
	for i, m := range messages {
		id := identity{m.Topic(), m.Key()}
		if at, ok := found[id]; ok && id.key != "" {
			groups[at] = append(groups[at], i)
		} else {
			found[id], groups = len(groups), append(groups, versions{i})
		}
	}
	return below(groups, len(messages))
}

// below keeps only the places before end, and puts the groups in order again.
func below(groups []versions, end int) (kept []versions) {
	for _, group := range groups {
		if n, _ := slices.BinarySearch(group, end); n > 0 {
			kept = append(kept, group[:n])
		}
	}
	slices.SortFunc(kept, func(a, b versions) int { return a.newest() - b.newest() })
	return kept
}

func newestOf(groups []versions, messages []reader.Message) []reader.Message {
	newest := make([]reader.Message, len(groups))
	for i, group := range groups {
		newest[i] = messages[group.newest()]
	}
	return newest
}

// coalesce handles each key's newest message, and only then finishes the older
// ones: until then the view lacks what they wrote too.
func (w *worker) coalesce(ctx context.Context, t *task) error {
	for groups := byKey(t.messages); len(groups) > 0; {
		step := groups[:min(len(groups), w.opts.MaxBatch)]
		if last := step[len(step)-1].newest(); w.admit(ctx, t.numbers[last:last+1]) == 0 {
			if ctx.Err() != nil {
				return errAbandoned
			}
			// At a stop, a key's newest is its last one up to the frontier.
			groups = below(groups, w.admit(ctx, t.numbers))
			continue
		}
		if err := w.handle(ctx, newestOf(step, t.messages)); err != nil {
			return err
		}
		for _, group := range step {
			for _, i := range group {
				w.reader.Done(t.messages[i])
			}
			w.count(len(group))
		}
		groups = groups[len(step):]
	}
	return nil
}
