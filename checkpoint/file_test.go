package checkpoint_test

import (
	"bufio"
	"context"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/checkpoint/storetest"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
)

const envWriter = "CHECKPOINT_TEST_WRITER"

func TestMain(m *testing.M) {
	if path := os.Getenv(envWriter); path != "" {
		log.Fatal(saveUntilKilled(path))
	}
	os.Exit(m.Run())
}

// saveUntilKilled prints each entry once it is saved.
func saveUntilKilled(path string) error {
	ctx, store := context.Background(), checkpoint.NewFile(path)
	r, tokens, err := store.Claim(ctx, view, view.Topics, through(0))
	for entry := entryOf(r) + 1; err == nil; entry++ {
		if err = store.Save(ctx, view.Name, tokens, through(entry)); err == nil {
			_, err = fmt.Println(entry)
		}
	}
	return err
}

func through(entry int64) position.Set {
	return position.Set(mark.NewSet(mark.Progress{Partition: layout.Of(topic), Through: mark.NewID(7, entry, mark.Whole, 0)}))
}

func entryOf(r checkpoint.Record) int64 {
	p, _ := mark.Set(r.Set).Get(layout.Of(topic))
	return p.Through.Entry()
}

func openFile(t *testing.T, path string) *checkpoint.File {
	store := checkpoint.NewFile(path)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	return store
}

func claim(t *testing.T, store checkpoint.Store) error {
	_, _, err := store.Claim(t.Context(), view, view.Topics, through(1))
	return err
}

func TestMemoryConforms(t *testing.T) {
	storetest.Run(t, func(*testing.T) checkpoint.Store { return checkpoint.NewMemory() })
}

func TestFileConforms(t *testing.T) {
	storetest.Run(t, func(t *testing.T) checkpoint.Store { return openFile(t, filepath.Join(t.TempDir(), "view é.json")) })
}

func TestFileSurvivesItsWriterBeingKilled(t *testing.T) {
	path := filepath.Join(t.TempDir(), "view.json")
	for round := range 10 {
		writer := exec.CommandContext(t.Context(), os.Args[0])
		writer.Env, writer.Stderr = append(os.Environ(), envWriter+"="+path), os.Stderr
		stdout, err := writer.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, writer.Start())

		other, lines := openFile(t, path), bufio.NewReader(stdout)
		var saved int64
		requireSaved := func() {
			r, err := other.Load(t.Context(), view.Name)
			require.NoError(t, err)
			require.GreaterOrEqual(t, entryOf(r), saved)
		}
		for range round + 1 {
			_, err := fmt.Fscanln(lines, &saved)
			require.NoError(t, err)
			requireSaved()
		}
		require.ErrorIs(t, claim(t, other), checkpoint.ErrLocked)
		require.NoError(t, writer.Process.Kill())
		require.Error(t, writer.Wait())
		requireSaved()
	}
}

func TestFileHasOneWriterUntilClose(t *testing.T) {
	path := filepath.Join(t.TempDir(), "view.json")
	first, second := openFile(t, path), openFile(t, path)
	require.NoError(t, claim(t, first))
	require.ErrorIs(t, claim(t, second), checkpoint.ErrLocked)
	require.ErrorIs(t, second.Rewind(t.Context(), view, position.Set{}), checkpoint.ErrLocked)
	require.ErrorIs(t, second.Delete(t.Context(), view.Name), checkpoint.ErrLocked)
	names, err := second.Names(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{view.Name}, names)

	require.NoError(t, first.Close())
	require.ErrorIs(t, claim(t, first), fs.ErrClosed)
	require.NoError(t, claim(t, second))
}

func TestReadingAFileCreatesNothing(t *testing.T) {
	dir := t.TempDir()
	store := openFile(t, filepath.Join(dir, "view.json"))
	_, err := store.Load(t.Context(), view.Name)
	require.ErrorIs(t, err, checkpoint.ErrNotFound)
	names, err := store.Names(t.Context())
	require.NoError(t, err)
	require.Empty(t, names)
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestUnreadableFileIsKeptUntilDeleted(t *testing.T) {
	for content, want := range map[string]error{"": checkpoint.ErrDamaged, "notes": checkpoint.ErrDamaged, `{"format":2}`: checkpoint.ErrNewerFormat} {
		path := filepath.Join(t.TempDir(), "view.json")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		store := openFile(t, path)
		err := claim(t, store)
		require.ErrorIs(t, err, want)
		require.ErrorContains(t, err, path)
		require.ErrorIs(t, store.Rewind(t.Context(), view, position.Set{}), want)
		kept, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, content, string(kept))

		require.NoError(t, store.Delete(t.Context(), view.Name))
		require.NoError(t, claim(t, store))
	}
}

func TestBadPathsAreExplained(t *testing.T) {
	dir := t.TempDir()
	require.ErrorContains(t, claim(t, &checkpoint.File{}), "no path")
	require.ErrorContains(t, claim(t, openFile(t, dir)), "not a regular file")
	require.ErrorContains(t, openFile(t, dir).Delete(t.Context(), view.Name), "not a regular file")
	require.ErrorContains(t, claim(t, openFile(t, filepath.Join(dir, "unmounted", "view.json"))), "directory is missing")
}

func TestFailedWriteKeepsTheOldRecord(t *testing.T) {
	path := filepath.Join(t.TempDir(), "view.json")
	store := openFile(t, path)
	_, tokens, err := store.Claim(t.Context(), view, view.Topics, through(1))
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(filepath.Join(path+".tmp", "in the way"), 0o700))
	require.Error(t, store.Save(t.Context(), view.Name, tokens, through(2)))
	r, err := store.Load(t.Context(), view.Name)
	require.NoError(t, err)
	require.EqualValues(t, 1, entryOf(r))

	require.NoError(t, os.RemoveAll(path+".tmp"))
	require.NoError(t, store.Save(t.Context(), view.Name, tokens, through(2)))
}
