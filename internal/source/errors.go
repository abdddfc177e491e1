package source

import (
	"errors"
	"fmt"

	"github.com/pulsarseek/pulsarseek/internal/retry"
)

// A retry cannot mend an error that wraps one of these. The reader retries all others.
var (
	ErrReaderClosed = retry.NewPermanent("the reader is closed")
	ErrClientClosed = retry.NewPermanent("the Pulsar client is closed")
	ErrNotFound     = retry.NewPermanent("topic not found")
	ErrDenied       = retry.NewPermanent("access denied")
	ErrRejected     = retry.NewPermanent("the broker rejected the reader")
)

// ErrCredentials is the ErrDenied of a connection that is not let in.
var ErrCredentials = fmt.Errorf("%w", ErrDenied)

// Lasting is retry.Permanent for a reader that is already open. Its credentials
// were good once, and tokens and certificates get renewed, so it tries those again.
func Lasting(err error) bool { return retry.Permanent(err) && !errors.Is(err, ErrCredentials) }

// ErrReplace ends a healthy Stream that wants a fresh one in its place. The
// reader opens it at once, and counts no reconnect.
var ErrReplace = errors.New("the stream asked to be replaced")

// ErrNoSchema is why a message of a topic without a schema has no schema value.
var ErrNoSchema = errors.New("the message was written with no schema")
