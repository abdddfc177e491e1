package integration

import (
	"time"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
)

var scribe, scribeEntry, scribeChunks = scenario.Scribe, scenario.Entry, scenario.Chunks

const scribeChunkedSize = scenario.ChunkedSize

// scribeClock returns a clock that counts seconds from an hour ago.
func scribeClock() func(second int) time.Time {
	start := time.Now().Add(-time.Hour).Truncate(time.Second)
	return func(second int) time.Time { return start.Add(time.Duration(second) * time.Second) }
}
