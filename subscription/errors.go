package subscription

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pulsarseek/pulsarseek/internal/admin"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
)

// Match these with errors.Is. A missing topic is reader.ErrNotFound, a missing permission
// reader.ErrDenied, and a target or a Set that does not fit the topics reader.ErrBadTarget.
var (
	// ErrNotFound means that a partition has no durable subscription of that name.
	ErrNotFound = admin.ErrNoSubscription
	// ErrClosed means that the Subscription has been closed. A closed client is reader.ErrClosed.
	ErrClosed = retry.NewPermanent("the subscription's handle is closed")
	// ErrUnprocessed ends a wait whose messages the subscription has passed, though
	// consumers have not processed them all, or may not have. [Subscription.SkipLost] goes on.
	ErrUnprocessed = retry.NewPermanent("passed without being processed")
	// ErrCompacted means that the answer depends on what the broker does not show about
	// consumers that may read compacted. See Options.Reads.
	ErrCompacted = retry.NewPermanent("the topic is compacted")
)

// A RefusedError is a Seek that has moved nothing, because it would not have done what its
// Preview counts, or would have harmed producers. For a gap it wraps a *reader.LostError.
type RefusedError struct {
	// Hazards are sorted by partition.
	Hazards []Hazard
}

func (e *RefusedError) Error() string {
	var reasons []string
	for _, h := range e.Hazards[:min(len(e.Hazards), maxNamed)] {
		reasons = append(reasons, h.String())
	}
	more := len(e.Hazards) - maxNamed
	if more > 0 {
		reasons = append(reasons, fmt.Sprintf("There are %d more reasons", more))
	}
	return fmt.Sprintf("the seek is refused, and nothing was moved. %s. Options.Force goes ahead all the same", strings.Join(reasons, ". "))
}

func (e *RefusedError) Unwrap() error {
	for _, h := range e.Hazards {
		if h.gap != nil {
			return &reader.LostError{Gap: *h.gap}
		}
	}
	return nil
}

// A SeekError is the failure of a Seek that had begun to move partitions. Each partition
// that it does not list stands where it did. After any other error, all do.
type SeekError struct {
	// Before is where the subscription stood. A Seek to seek.Resume(Before) puts it back.
	Before position.Set
	// Restored were moved and put back, and so have forgotten their single acknowledgements.
	Restored []string
	// Moved could not be put back, and stand at the target.
	Moved []string
	// Unknown stand at the target or where they did: the broker does not say which.
	Unknown []string
	// Err is the cause.
	Err error

	target mark.Set
}

func (e *SeekError) Error() string {
	var text strings.Builder
	fmt.Fprintf(&text, "the seek failed: %v", e.Err)
	for before := range mark.Set(e.Before).All() {
		name := before.Partition
		target, _ := e.target.Get(name)
		was, is := describe(before.Through), describe(target.Through)
		switch {
		case slices.Contains(e.Moved, name.String()):
			fmt.Fprintf(&text, "; %s has moved from %s to %s", name, was, is)
		case slices.Contains(e.Unknown, name.String()):
			fmt.Fprintf(&text, "; %s is at %s or has moved to %s", name, was, is)
		case slices.Contains(e.Restored, name.String()):
			fmt.Fprintf(&text, "; %s was put back to %s, without its single acknowledgements", name, was)
		}
	}
	switch {
	case len(e.Moved)+len(e.Unknown) > 0:
		text.WriteString("; any other partition has not moved: seek again, to the target or to the position from before")
	case len(e.Restored) > 0:
		text.WriteString("; every partition stands where it did")
	default:
		text.WriteString("; no partition has moved")
	}
	return text.String()
}

func (e *SeekError) Unwrap() error { return e.Err }

func describe(through mark.ID) string {
	if through.IsZero() {
		return "the earliest"
	}
	return through.String()
}
