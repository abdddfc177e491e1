package main

import (
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/mark"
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
