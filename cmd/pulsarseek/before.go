package main

import (
	"context"
	"io"
	"maps"

	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// throughAllBefore moves places, which a time resolved to, on to the last message that was published
// before that time. Where publish times are out of order, some follow the first that was not.
func (c *cluster) throughAllBefore(ctx context.Context, of topics, places position.Set, at seek.Target) (position.Set, error) {
	// Bare positions, because a resume from places would leave out the very messages that are wanted.
	starts, err := position.NewSet(maps.Collect(places.All()))
	if err != nil {
		return position.Set{}, err
	}
	r, err := c.open(ctx, reader.Options{Topics: of.names, Pattern: of.pattern, From: seek.Resume(starts), Until: at, PrefetchBytes: prefetchBytes})
	if err != nil {
		return position.Set{}, err
	}
	defer r.Close()
	lastRead := map[string]position.Position{}
	for {
		m, err := r.Next(ctx)
		if err == io.EOF { //nolint:errorlint // a cause may wrap an EOF of the network
			break
		}
		if err == nil {
			lastRead[m.Topic()] = m.Position()
			continue
		}
		// Only positions matter here, so a gap or an entry that cannot be read is passed over.
		if r.Skip(err) != nil {
			return position.Set{}, err
		}
	}
	ends, err := position.NewSet(lastRead)
	return places.Merge(ends), err
}
