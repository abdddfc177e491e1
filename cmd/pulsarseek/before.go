package main

import (
	"context"
	"io"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// throughAllBefore moves places, which a time resolved to, on to the last message that was published
// before that time. Where publish times are out of order, some follow the first that was not.
func (c *cluster) throughAllBefore(ctx context.Context, of topics, places position.Set, at seek.Target) (position.Set, error) {
	var starts []mark.Progress
	for place := range mark.Set(places).All() {
		place.NotBefore = 0
		starts = append(starts, place)
	}
	from := seek.Resume(position.Set(mark.NewSet(starts...)))
	r, err := c.open(ctx, reader.Options{Topics: of.names, Pattern: of.pattern, From: from, Until: at, PrefetchBytes: prefetchBytes})
	if err != nil {
		return position.Set{}, err
	}
	defer r.Close()
	for {
		_, err := r.Next(ctx)
		if err == io.EOF { //nolint:errorlint // a cause may wrap an EOF of the network
			break
		}
		// Only positions matter here, so a gap or an entry that cannot be read is passed over.
		if err != nil && r.Skip(err) != nil {
			return position.Set{}, err
		}
	}
	var ends []mark.Progress
	for read := range mark.Set(r.Position()).All() {
		if !read.Ahead.IsZero() {
			ends = append(ends, mark.Progress{Partition: read.Partition, Through: read.Ahead.End().ID(indexOf(read.Partition.String()))})
		}
	}
	return places.Merge(position.Set(mark.NewSet(ends...))), nil
}
