package checkpoint

import (
	"errors"
	"fmt"
	"strings"

	"github.com/pulsarseek/pulsarseek/internal/retry"
)

// Match these with errors.Is.
var (
	// ErrNotFound means that the view has no record.
	ErrNotFound = errors.New("no checkpoint")
	// ErrFenced matches a *FencedError.
	ErrFenced = retry.NewPermanent("fenced")
	// ErrMismatch means that the record belongs to other topics, another
	// definition or, in a file, another view.
	ErrMismatch = retry.NewPermanent("the checkpoint does not fit")
	// ErrNewerFormat means that a later version of this library wrote the record.
	ErrNewerFormat = retry.NewPermanent("the checkpoint is in a newer format")
	// ErrDamaged means that the record is cut short, altered, or no record at all.
	ErrDamaged = retry.NewPermanent("the checkpoint is damaged")
	// ErrLocked means that another writer has the file.
	ErrLocked = retry.NewPermanent("the checkpoint is locked by another writer")
)

// A FencedError means that a save was refused, and changed nothing, because the
// caller does not own every partition involved.
type FencedError struct {
	// Name is the view's.
	Name string
	// Partitions are the full names of those that the caller does not own, sorted.
	Partitions []string
}

func (e *FencedError) Error() string {
	return fmt.Sprintf("checkpoint %q: fenced out of %s by another claim, a rewind or a delete, or never claimed: "+
		"claim again and resume from the stored checkpoint", e.Name, strings.Join(e.Partitions, ", "))
}

// Is makes the error match ErrFenced.
func (e *FencedError) Is(target error) bool { return target == ErrFenced }
