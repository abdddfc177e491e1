package main

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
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
	_, isTime := target.Time()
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
	if _, isTime := target.Time(); isTime && !strings.Contains(span, " ") {
		return seek.Target{}, usagef("--last takes a number of messages: for a span of time, write --from %s", span)
	}
	return seek.Target{}, usagef("--last takes a number of messages, not %s: write --last 10, or --from -10m for a span of time", typed.Quote(text))
}

// clockTime is what seek.Parse refuses on its own, because it could be an ID too.
var clockTime = regexp.MustCompile(`^\s*([01]?\d|2[0-3])(:[0-5]\d){1,2}\s*$`)

// explainID words the reader's complaint about one ID for many partitions in
// terms of flags. It returns any other error as it is.
func (c *cluster) explainID(ctx context.Context, err error, of topics, targets ...seek.Target) error {
	for _, target := range targets {
		id, isID := target.Position()
		if !isID || !errors.Is(err, reader.ErrBadTarget) {
			continue
		}
		if all, _ := c.resolve(ctx, of, seek.Latest()); all.Len() > 1 {
			return usagef("the ID %s names a message of one partition, and there are %d: choose it with -p %d, or use a time",
				id, all.Len(), max(id.PartitionIndex(), 0))
		}
	}
	return err
}

// checkIndex refuses an ID of another partition. The library lets a partition's
// name win, but on a command line that is a slip. Some clients give every ID the
// index 0 or -1, so those prove nothing.
func checkIndex(id position.Position, partition layout.Name) error {
	index, topic := id.PartitionIndex(), partition.Topic()
	switch {
	case index <= 0 || index == partition.Index():
		return nil
	case !partition.IsPartition():
		return usagef("the ID %s is from partition %d, and %s is not partitioned: check the ID and the topic", id, index, topic)
	}
	return usagef("the ID %s is from partition %d, not from partition %d of %s: check the ID and the partition", id, index, partition.Index(), topic)
}

// checkIndexes applies checkIndex to every ID in the targets.
func (c *cluster) checkIndexes(ctx context.Context, of topics, targets ...seek.Target) error {
	for _, target := range targets {
		id, _ := target.Position()
		_, _, isPerPartition := target.PerPartition()
		if !isPerPartition && id.PartitionIndex() <= 0 {
			continue
		}
		all, err := c.resolve(ctx, of, seek.Latest())
		if err != nil {
			return err
		}
		if err := checkTarget(target, layout.OfAll(all.Partitions())); err != nil {
			return err
		}
	}
	return nil
}

// checkTarget leaves one ID for many partitions to the reader, which refuses it.
func checkTarget(target seek.Target, partitions []layout.Name) error {
	if id, isID := target.Position(); isID && len(partitions) == 1 {
		return checkIndex(id, partitions[0])
	}
	given, others, isPerPartition := target.PerPartition()
	if !isPerPartition {
		return nil
	}
	var theRest layout.Name
	targets := map[layout.Name]seek.Target{theRest: others}
	for text, each := range given {
		if name, err := layout.Accept(text); err == nil { // the reader refuses a bad name
			targets[name] = each
		}
	}
	groups := map[layout.Name][]layout.Name{}
	for _, partition := range partitions {
		for _, key := range []layout.Name{partition, partition.Topic(), theRest} { // the first that has a target counts
			if _, has := targets[key]; has {
				groups[key] = append(groups[key], partition)
				break
			}
		}
	}
	var errs []error
	for key, group := range groups {
		errs = append(errs, checkTarget(targets[key], group))
	}
	return errors.Join(errs...)
}
