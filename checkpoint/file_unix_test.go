//go:build unix

package checkpoint_test

import (
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
)

func TestLinksShareTheLockAndSurviveWithTheMode(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.Symlink("real.json", "link.json"))
	linked := openFile(t, "link.json")
	require.NoError(t, claim(t, linked))
	require.ErrorIs(t, claim(t, openFile(t, "real.json")), checkpoint.ErrLocked)

	require.NoError(t, os.Chmod("real.json", 0o640))
	require.NoError(t, claim(t, linked))
	info, err := os.Stat("real.json")
	require.NoError(t, err)
	require.Equal(t, fs.FileMode(0o640), info.Mode())
	_, err = os.Readlink("link.json")
	require.NoError(t, err)
}
