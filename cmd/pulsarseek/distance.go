package main

import (
	"fmt"
	"time"

	"github.com/pulsarseek/pulsarseek/projection"
)

// A distance is how far a checkpoint is behind. A measure that is not known is nil.
type distance struct {
	Seconds  *float64 `json:"seconds"`
	Entries  *int64   `json:"entries"`
	Messages *int64   `json:"messages"`
}

func distanceOf(b projection.Backlog) distance {
	var d distance
	if age, known := b.Lag.Time(); known {
		seconds := age.Seconds()
		d.Seconds = &seconds
	}
	if entries, known := b.Lag.Entries(); known {
		d.Entries = &entries
	}
	if b.Counted {
		d.Messages = &b.Messages
	}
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
