package source

import (
	"errors"
	"fmt"
)

// A retry cannot mend an error that wraps one of these. The reader retries all others.
var (
	ErrClientClosed = errors.New("the Pulsar client is closed")
	ErrNotFound     = errors.New("topic not found")
	ErrDenied       = errors.New("access denied")
	ErrRejected     = errors.New("the broker rejected the reader")
)

// ErrCredentials is the ErrDenied of a connection that is not let in. Tokens and
// certificates get renewed, so a reader that is already open tries again.
var ErrCredentials = fmt.Errorf("%w", ErrDenied)

// ErrReplace ends a healthy Stream that wants a fresh one in its place. The
// reader opens it at once, and counts no reconnect.
var ErrReplace = errors.New("the stream asked to be replaced")

// ErrNoSchema is why a message of a topic without a schema has no schema value.
var ErrNoSchema = errors.New("the message was written with no schema")

// Permanent reports whether retrying after err is pointless.
func Permanent(err error) bool {
	return errors.Is(err, ErrClientClosed) || errors.Is(err, ErrNotFound) ||
		errors.Is(err, ErrDenied) || errors.Is(err, ErrRejected)
}
