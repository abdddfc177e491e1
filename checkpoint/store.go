// Package checkpoint keeps how far a view has been processed, so that the next
// run can go on from there.
//
// A writer first claims the partitions that it will process. That gives it the
// checkpoint to resume from and a fencing token for each partition, and voids
// the tokens of any earlier writer. It then saves its watermark, each time after
// the work is durable. A [Tracker] keeps the tokens and knows what is saved, and
// package projection does all of this for you.
//
// A checkpoint must not outlive its view, so choose the store by where the view
// lives: [NewMemory] for a view in memory, [NewFile] for one on this machine's
// disk, and package sqlstore for one in a database. For anywhere else, write the
// two methods of a [Backend], pass it to [NewStore], and check the result with
// package storetest.
package checkpoint

import (
	"context"

	"github.com/pulsarseek/pulsarseek/position"
)

// A Store keeps the checkpoints of views, by name. Its methods may be called
// concurrently, and each takes effect whole or not at all. After an error that
// is not one of this package's, such as a timeout, it is not known which; every
// method is safe to call again.
type Store interface {
	// Load returns a view's record, or ErrNotFound. It creates nothing and fences
	// nobody, so anyone may call it while the owner runs.
	Load(ctx context.Context, name string) (Record, error)

	// Claim makes the caller the owner of some partitions, given by full name. It
	// voids their earlier tokens and leaves other partitions alone. It returns the
	// whole record as of the claim, and the tokens of the claimed partitions.
	//
	// If the view has no record, Claim creates one with start as its checkpoint.
	// Otherwise start is ignored, and a record for other topics or another
	// definition is ErrMismatch. The record takes on the Reading of view, if it has one.
	Claim(ctx context.Context, view View, partitions []string, start position.Set) (Record, Tokens, error)

	// Save moves the partitions of set forward. One that is saved further already
	// stays where it is. If any of the tokens is void, or a partition of set has no
	// token, Save changes nothing and returns a *FencedError.
	Save(ctx context.Context, name string, tokens Tokens, set position.Set) error

	// Update calls change with the view's record and stores what it leaves there, as one
	// step that no other change comes between. It returns the record as stored, or
	// ErrNotFound. If change returns an error, Update stores nothing and returns that.
	//
	// change may be called again with a newer record, and must not call the store. It may
	// change all but the name. Only the tokens that it removes become void.
	Update(ctx context.Context, name string, change func(*Record) error) (Record, error)

	// Rewind replaces the view's whole checkpoint with to, whether that is earlier
	// or later, and voids every token. It takes on the topics and definition of
	// view, so it also begins a rebuild. It creates a missing record, and refuses
	// to replace one that it cannot read.
	Rewind(ctx context.Context, view View, to position.Set) error

	// Delete removes a view's record, even a damaged one, and so voids every
	// token. Deleting a record that does not exist is no error.
	Delete(ctx context.Context, name string) error

	// Durable reports whether the records outlast the process.
	Durable() bool
}

// A Token proves a claim. Tokens are random and never come round again, so one
// that is void stays void, also across Delete. They are not secret.
type Token string

// Tokens holds a Token for each partition, by full name. The Tokens of several
// claims may be copied into one map and saved with together.
type Tokens map[string]Token
