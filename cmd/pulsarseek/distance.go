package main

import (
	"context"
	"fmt"
	"time"

	"github.com/pulsarseek/pulsarseek/reader"
)

// maxCounted is the most messages of a partition that are read just to count them.
const maxCounted = 10_000

// A distance is how far a checkpoint is behind. A measure that is not known is nil.
type distance struct {
	Seconds  *float64 `json:"seconds"`
	Entries  *int64   `json:"entries"`
	Messages *int64   `json:"messages"`
}

// measureDistance uses up a bounded reader whose lag is given. It counts the messages
// itself, because whether the lag has their number depends on how far prefetch had come.
func measureDistance(ctx context.Context, r *reader.Reader, lag reader.Lag) (d distance) {
	if age, known := lag.Time(); known {
		seconds := age.Seconds()
		d.Seconds = &seconds
	}
	if entries, known := lag.Entries(); known {
		d.Entries = &entries
	}
	var messages, bytes int64
	for m, err := range r.All(ctx) {
		if err != nil {
			return d
		}
		if messages, bytes = messages+1, bytes+int64(len(m.Payload())); messages > maxCounted || bytes > probeBytes {
			return d
		}
	}
	d.Messages = &messages
	return d
}

func (d distance) String() string {
	age := "unknown time"
	if d.Seconds != nil {
		age = time.Duration(*d.Seconds * float64(time.Second)).Round(time.Millisecond).String()
	}
	switch {
	case d.Messages != nil:
		return fmt.Sprintf("%s, %d messages", age, *d.Messages)
	case d.Entries != nil:
		return fmt.Sprintf("%s, %d entries", age, *d.Entries)
	case d.Seconds != nil:
		return age
	}
	return "unknown"
}
