package reader

import (
	"errors"
	"fmt"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/position"
)

// Match these with errors.Is.
var (
	// ErrClosed means that the Reader, or the client under it, has been closed.
	ErrClosed = source.ErrReaderClosed
	// ErrSeeked ends a WaitFor that a Seek overtook.
	ErrSeeked = errors.New("a seek moved the reader during the wait")
	// ErrNotFound means that a topic does not exist. Compat on a stock client
	// creates it instead, where the namespace allows.
	ErrNotFound = source.ErrNotFound
	// ErrDenied means that the broker refused the client's credentials or role.
	ErrDenied = source.ErrDenied
	// ErrCredentials is the ErrDenied of a client that is not let in at all, whatever its role may do.
	ErrCredentials = source.ErrCredentials
	// ErrRejected means that the broker refuses this reader for good: a bad name, schema or policy.
	ErrRejected = source.ErrRejected
	// ErrBadTarget means that a target, or a Set to wait for, does not fit the
	// topics: it is past the end, say, or from another cluster.
	ErrBadTarget = retry.NewPermanent("bad target")
)

// A Gap is a stretch of a partition that the broker no longer has.
type Gap struct {
	// Partition is the full name.
	Partition string
	// After is the last position before the gap, or zero if there is none.
	After position.Position
	// Before is the first position after the gap, or zero if there is none yet.
	Before position.Position
	// Lost says that messages are known to be missing. Otherwise that is unknown.
	Lost bool
	// Likely says that they are, or that something hints at it, such as a jump in a producer's sequence IDs.
	Likely bool
	// Deleted says that the partition no longer exists.
	Deleted bool
	// Reason gives the evidence, for people.
	Reason string
}

// String describes the gap in one line.
func (g Gap) String() string {
	verdict := "may be missing"
	if g.Lost {
		verdict = "are lost"
	}
	return fmt.Sprintf("%s: messages %s between %s and %s: %s", g.Partition, verdict,
		describe(mark.ID(g.After), "the start"), describe(mark.ID(g.Before), "the end"), g.Reason)
}

// A LostError stops the reader at a gap where messages are missing, or could be, until it is passed to Skip.
type LostError struct {
	Gap
}

func (e *LostError) Error() string {
	return e.String() + "; rebuild from another source, or skip the gap to go on without them"
}

// An UnreadableError stops the reader at an entry that cannot be decrypted or
// decoded, until it is passed to Skip.
type UnreadableError struct {
	// Partition is the full name.
	Partition string
	// Position names the whole entry.
	Position position.Position
	// Err is the cause.
	Err error
}

func (e *UnreadableError) Error() string {
	return fmt.Sprintf("%s: entry %s cannot be read: %v; mend the cause, or skip the entry to go on without it",
		e.Partition, mark.ID(e.Position), e.Err)
}

func (e *UnreadableError) Unwrap() error { return e.Err }

func describe(id mark.ID, none string) string {
	if id.IsZero() {
		return none
	}
	return id.String()
}
