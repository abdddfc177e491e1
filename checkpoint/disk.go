package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"

	"github.com/gofrs/flock"
	"github.com/rogpeppe/go-internal/robustio"
)

const (
	// maxFileBytes keeps a path to some huge file from filling the memory. It has
	// room for about a hundred thousand partitions.
	maxFileBytes = 64 << 20
	maxLinks     = 40
)

// lockedFile is the Backend of a File. It ignores names.
type lockedFile struct {
	path string

	mu     sync.Mutex
	lock   *flock.Flock // nil until the first change
	target string       // the locked file, with links followed
	closed bool
}

func (f *lockedFile) Get(context.Context, string) ([]byte, error) {
	if f.path == "" {
		return nil, errNoPath
	}
	return readFile(f.path)
}

func (f *lockedFile) CompareAndSet(_ context.Context, _ string, old, next []byte) (bool, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.acquire(); err != nil {
		return false, err
	}
	current, err := readFile(f.target)
	switch {
	case err != nil || !bytes.Equal(current, old):
		return false, err
	case len(next) > maxFileBytes:
		return false, fmt.Errorf("the record has %d bytes and a file holds %d: use package sqlstore", len(next), maxFileBytes)
	case next == nil:
		err = robustio.RemoveAll(f.target)
		if err == nil && runtime.GOOS != "windows" {
			err = syncEntry(f.target)
		}
	default:
		err = replaceFile(f.target, next)
	}
	return err == nil, err
}

func (f *lockedFile) acquire() error {
	if f.closed {
		return fs.ErrClosed
	}
	// Every path to the file must lead to one lock, and a rename must not replace a link.
	target, err := followLinks(f.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("its directory is missing, so create it or check the path: %w", err)
	case err != nil:
		return err
	case f.lock != nil && target != f.target:
		return fmt.Errorf("the path led to %s when it was locked and now leads to %s: open the store again", f.target, target)
	case f.lock != nil:
		return nil
	}
	lock := flock.New(target+".lock", flock.SetPermissions(0o666))
	locked, err := lock.TryLock()
	if err != nil {
		return fmt.Errorf("cannot lock it: %w; on a network file system, turn its locking on, or use package sqlstore", err)
	}
	if !locked {
		return fmt.Errorf("%w: stop that one first, or use another file", ErrLocked)
	}
	f.lock, f.target = lock, target
	return nil
}

func (f *lockedFile) close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	lock := f.lock
	f.lock, f.closed = nil, true
	if lock == nil {
		return nil
	}
	return lock.Close()
}

// followLinks is filepath.EvalSymlinks for a file that may not exist yet.
func followLinks(path string) (string, error) {
	for range maxLinks {
		dir, base := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(dir + ".")
		if err != nil {
			return "", err
		}
		link, err := os.Readlink(filepath.Join(dir, base))
		if err != nil {
			return filepath.Abs(filepath.Join(dir, base))
		}
		path = link
		if !filepath.IsAbs(link) {
			path = dir + string(filepath.Separator) + link
		}
	}
	return "", errors.New("too many symbolic links")
}

// readFile returns nil for a missing file, and never for an empty one.
func readFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file: give the path of a file to keep the checkpoint in")
	case info.Size() > maxFileBytes:
		return nil, fmt.Errorf("%w: %d bytes is too many for a checkpoint: check the path", ErrDamaged, info.Size())
	}
	// On Windows a read and a rename can briefly refuse each other; robustio retries.
	data, err := robustio.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return append([]byte{}, data...), err
}

// replaceFile leaves either the old content or the new, whenever the power fails.
// The lock makes one temporary name enough, so crashes leave no litter.
func replaceFile(path string, data []byte) error {
	temporary := path + ".tmp"
	if err := os.Remove(temporary); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	old, err := os.Stat(path)
	if err == nil {
		_ = file.Chmod(old.Mode().Perm()) // some file systems have no modes
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Sync(), file.Close())
	if err == nil {
		err = robustio.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary)
		return err
	}
	return syncEntry(path)
}

// syncEntry makes path's directory entry durable. Windows cannot sync a
// directory, and flushes a file's metadata with the file.
func syncEntry(path string) error {
	name, flag := filepath.Dir(path), os.O_RDONLY
	if runtime.GOOS == "windows" {
		name, flag = path, os.O_RDWR
	}
	file, err := os.OpenFile(name, flag, 0)
	if err != nil {
		return err
	}
	err = file.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil // some network file systems have no such call, and do it as they rename
	}
	return errors.Join(err, file.Close())
}
