package checkpoint

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestADirectoryThatCannotBeSyncedDoesNotFailASave(t *testing.T) {
	dir, err := os.Open("/proc")
	require.NoError(t, err)
	defer dir.Close()
	require.ErrorIs(t, dir.Sync(), syscall.EINVAL, "as on some network file systems")
	require.NoError(t, syncEntry("/proc/checkpoint"))
}
