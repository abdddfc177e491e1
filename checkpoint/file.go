package checkpoint

import (
	"context"
	"errors"
	"fmt"

	"github.com/pulsarseek/pulsarseek/position"
)

// File is a Store that keeps one view's record in one file. Each change is
// atomic, and is on the disk before it returns.
//
// The first change locks the file until Close or the end of the process, and
// another File that tries one meanwhile gets ErrLocked. Reading takes no lock.
// The lock lives in a second file, with ".lock" added to the name, which stays.
type File struct {
	file lockedFile
}

// NewFile returns the store at path. It touches nothing until it is used. The
// file is created by the first change; its directory must exist, so that a
// volume that is not mounted cannot pass for a fresh start.
func NewFile(path string) *File { return &File{lockedFile{path: path}} }

// Names returns the name of the view that the file holds, or nothing if there is no file.
func (f *File) Names(ctx context.Context) ([]string, error) {
	data, err := f.file.Get(ctx, "")
	if data == nil || err != nil {
		return nil, f.named(err)
	}
	r, err := Decode(data)
	if err != nil {
		return nil, f.named(err)
	}
	return []string{r.Name}, nil
}

// Load implements [Store]. A file that holds another view is ErrMismatch, here
// and in every other method.
func (f *File) Load(ctx context.Context, name string) (Record, error) {
	r, err := NewStore(&f.file).Load(ctx, name)
	return r, f.named(err)
}

// Claim implements [Store].
func (f *File) Claim(ctx context.Context, view View, partitions []string, start position.Set) (Record, Tokens, error) {
	r, tokens, err := NewStore(&f.file).Claim(ctx, view, partitions, start)
	return r, tokens, f.named(err)
}

// Save implements [Store].
func (f *File) Save(ctx context.Context, name string, tokens Tokens, set position.Set) error {
	return f.named(NewStore(&f.file).Save(ctx, name, tokens, set))
}

// Update implements [Store].
func (f *File) Update(ctx context.Context, name string, change func(*Record) error) (Record, error) {
	r, err := NewStore(&f.file).Update(ctx, name, change)
	return r, f.named(err)
}

// Rewind implements [Store].
func (f *File) Rewind(ctx context.Context, view View, to position.Set) error {
	return f.named(NewStore(&f.file).Rewind(ctx, view, to))
}

// Delete implements [Store].
func (f *File) Delete(ctx context.Context, name string) error {
	return f.named(NewStore(&f.file).Delete(ctx, name))
}

// Durable implements [Store]. It is true.
func (*File) Durable() bool { return true }

// Close releases the lock. Later changes fail with fs.ErrClosed; reading still works.
func (f *File) Close() error { return f.named(f.file.close()) }

var errNoPath = errors.New("the checkpoint file has no path: pass one to checkpoint.NewFile")

func (f *File) named(err error) error {
	if err == nil || errors.Is(err, errNoPath) {
		return err
	}
	return fmt.Errorf("%s: %w", f.file.path, err)
}
