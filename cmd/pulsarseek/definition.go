package main

import (
	"crypto/rand"
	"strings"
)

// The Definition of a checkpoint tells a read's from a copy's, and both from a program's.
const (
	// readDefinition keeps read from moving a projection's checkpoint past
	// messages that the view has not processed.
	readDefinition = "pulsarseek read"
	// jobMark comes between a copy's definition and its job.
	jobMark = ", job "
)

// ofCommand reports whether a checkpoint is a read's or a copy's, and not a program's view.
func ofCommand(definition string) bool { return strings.HasPrefix(definition, "pulsarseek ") }

func cutJob(definition string) (rest, job string) {
	if at := strings.LastIndex(definition, jobMark); at >= 0 {
		return definition[:at], definition[at+len(jobMark):]
	}
	return definition, ""
}

func newJob() string { return strings.ToLower(rand.Text()[:10]) }
