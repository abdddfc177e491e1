package main

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/typed"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

const targetHelp = `A TARGET is earliest, latest, a message ID, "after ID", "last 10", or a time:
2026-03-04T14:00:00Z, "2026-03-04 14:00", "today 14:00", -90m, "2d ago" or epoch
milliseconds. A time with no zone is local.`

var targetWords = []string{"earliest", "latest", "now", "today", "yesterday"}

func parseTarget(flag, text string, now time.Time) (seek.Target, error) {
	target, err := seek.Parse(text, now)
	if err != nil {
		return seek.Target{}, usagef("%s: %w", flag, err)
	}
	return target, nil
}

// parseID refuses what --from would not take for an ID, such as 14:00.
func parseID(flag, text, forTime string) (position.Position, error) {
	id, err := position.Parse(text)
	_, unclear := seek.Parse("after "+text, time.Now())
	target, _ := seek.Parse(text, time.Now())
	_, isTime := timeOf(target)
	switch {
	case err == nil && unclear != nil:
		clock := strings.ReplaceAll(typed.Fold(typed.Trim(text)), " ", "")
		return id, usagef("%s: %s is both a time of day and a message ID: write %q for the ID; %s", flag, clock, "id:"+clock, forTime)
	case err != nil && isTime:
		return id, usagef("%s takes a message ID, and %s is a time; %s", flag, typed.Quote(text), forTime)
	case err != nil:
		return id, usagef("%s: %w", flag, err)
	}
	return id, nil
}

func parseLast(text string, now time.Time) (seek.Target, error) {
	if target, err := seek.Parse("last "+text, now); err == nil {
		return target, nil
	}
	span := "-" + strings.TrimPrefix(typed.Fold(text), "-")
	target, _ := seek.Parse(span, now)
	if _, isTime := timeOf(target); isTime && !strings.Contains(span, " ") {
		return seek.Target{}, usagef("--last takes a number of messages: for a span of time, write --from %s", span)
	}
	return seek.Target{}, usagef("--last takes a number of messages, not %s: write --last 10, or --from -10m for a span of time", typed.Quote(text))
}

// clockTime is what seek.Parse refuses on its own, because it could be an ID too.
var clockTime = regexp.MustCompile(`^\s*([01]?\d|2[0-3])(:[0-5]\d){1,2}\s*$`)

// timeOf returns the time of a target that is one.
func timeOf(target seek.Target) (time.Time, bool) {
	spec := mark.Target(target).Spec()
	return spec.Time, spec.Kind == mark.Time
}

// explainID words the reader's complaint about one ID for many partitions in
// terms of flags. It returns any other error as it is.
func (c *cluster) explainID(ctx context.Context, err error, of topics, targets ...seek.Target) error {
	for _, target := range targets {
		id := mark.Target(target).Spec().ID
		if id.IsZero() || !errors.Is(err, reader.ErrBadTarget) {
			continue
		}
		if all, _ := c.resolve(ctx, of, seek.Latest()); all.Len() > 1 {
			return usagef("the ID %s names a message of one partition, and there are %d: choose it with -p %d, or use a time",
				id, all.Len(), max(id.Partition(), 0))
		}
	}
	return err
}

// checkIndex refuses an ID of another partition. The library lets a partition's
// name win, but on a command line that is a slip. Some clients give every ID the
// index 0 or -1, so those prove nothing.
func checkIndex(id mark.ID, partition string) error {
	name := layout.Of(partition)
	topic, index, numbered := name.Topic().String(), name.Index(), name.IsPartition()
	switch {
	case id.Partition() <= 0 || id.Partition() == index:
		return nil
	case !numbered:
		return usagef("the ID %s is from partition %d, and %s is not partitioned: check the ID and the topic", id, id.Partition(), topic)
	}
	return usagef("the ID %s is from partition %d, not from partition %d of %s: check the ID and the partition", id, id.Partition(), index, topic)
}

// checkIndexes applies checkIndex to every ID in the targets.
func (c *cluster) checkIndexes(ctx context.Context, of topics, targets ...seek.Target) error {
	for _, target := range targets {
		spec := mark.Target(target).Spec()
		if spec.Kind != mark.PerPartition && spec.ID.Partition() <= 0 {
			continue
		}
		all, err := c.resolve(ctx, of, seek.Latest())
		if err == nil {
			err = checkSpec(spec, partitionsOf(all))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkSpec leaves one ID for many partitions to the reader, which refuses it.
func checkSpec(spec mark.Spec, partitions []string) error {
	if spec.Kind != mark.PerPartition {
		if len(partitions) != 1 {
			return nil
		}
		return checkIndex(spec.ID, partitions[0])
	}
	var errs []error
	rest := slices.Clone(partitions)
	for _, byTopic := range []bool{false, true} { // a partition's own entry beats its topic's
		for given, inner := range spec.Each {
			parsed, _ := layout.Parse(given)
			name := parsed.String()
			var named []string
			rest = slices.DeleteFunc(rest, func(partition string) bool {
				matches := partition == name || byTopic && placeOf(partition).Topic == name
				if matches {
					named = append(named, partition)
				}
				return matches
			})
			errs = append(errs, checkSpec(inner, named))
		}
	}
	if spec.Others != nil {
		errs = append(errs, checkSpec(*spec.Others, rest))
	}
	return errors.Join(errs...)
}
