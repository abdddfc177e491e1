package projection

import (
	"errors"
	"fmt"
	"strings"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
)

// Match these with errors.Is.
var (
	// ErrStopped ends a wait when Run has returned. It comes with Run's error, if any.
	ErrStopped = errors.New("the projection has stopped")
	// ErrRunning refuses a Run, Rewind or Rebuild while another is under way.
	ErrRunning = errors.New("the projection is running: cancel Run and wait for it to return")
)

// A HandlerError is a message that the handler failed on, retries included.
type HandlerError struct {
	// Partition is the full name.
	Partition string
	// Position is the message's.
	Position position.Position
	// Message is the message itself, for a dead-letter topic, say.
	Message reader.Message
	// Attempts counts the calls with this message alone.
	Attempts int
	// Err is the last error. For a panic it has the value and the stack.
	Err error
}

func (e *HandlerError) Error() string {
	return fmt.Sprintf("%s: the handler failed on message %s at attempt %d: %v; mend the cause, or skip it with SkipFailed",
		e.Partition, e.Position, e.Attempts, e.Err)
}

func (e *HandlerError) Unwrap() error { return e.Err }

// Permanent marks a handler's error as one that no retry can mend, so that its
// message goes straight to SkipFailed, or stops the run. A batch is still tried
// one message at a time, to find that message. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanent{err}
}

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// A LaggingError means that a wait's context ended before the view got there.
type LaggingError struct {
	// Want is what was waited for. It is empty if no head could be learned.
	Want position.Set
	// Have is how far the view had got.
	Have position.Set
	// Err is the context's error.
	Err error
}

func (e *LaggingError) Error() string {
	const shown = 3
	var behind []string
	for want := range mark.Set(e.Want).All() {
		have, _ := mark.Set(e.Have).Get(want.Partition)
		if !have.Covers(want) {
			at := "its start"
			if !have.Through.IsZero() {
				at = have.Through.String()
			}
			behind = append(behind, fmt.Sprintf("%s is at %s, not yet at %s", want.Partition, at, want.Through))
		}
	}
	switch {
	case mark.Set(e.Want).Len() == 0:
		behind = []string{"its head is not known"}
	case len(behind) == 0:
		behind = []string{"its progress is not confirmed yet"}
	case len(behind) > shown:
		behind = append(behind[:shown], fmt.Sprintf("and %d more partitions", len(behind)-shown))
	}
	return fmt.Sprintf("the view is lagging: %s: %v", strings.Join(behind, "; "), e.Err)
}

func (e *LaggingError) Unwrap() error { return e.Err }

// A setback ends a session and not the run: the next session starts from the
// stored checkpoint.
type setback struct{ error }

func (s setback) Unwrap() error { return s.error }

func isSetback(err error) bool {
	_, ok := err.(setback) //nolint:errorlint // only our own outermost mark counts
	return ok
}

// errReassigned ends a session because of what another process has done, though nothing is wrong.
var errReassigned = errors.New("the partitions have changed")

// errOvertaken is in a mismatch that has come about while the view ran.
var errOvertaken = errors.New("another process has changed the checkpoint")

// classify marks a store or reader error as a setback if a new session may get past it.
func (p *Projection) classify(err error) error {
	var lost *reader.LostError
	if isSetback(err) {
		return err
	}
	if errors.As(err, &lost) || source.Lasting(err) && (!p.opts.Shared || !errors.Is(err, checkpoint.ErrFenced)) {
		return err
	}
	return setback{err}
}

// while says what was being done, if err is not nil.
func while(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", doing, err)
}
