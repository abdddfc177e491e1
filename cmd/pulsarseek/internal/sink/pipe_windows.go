package sink

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

func isBrokenPipe(err error) bool {
	return errors.Is(err, windows.ERROR_BROKEN_PIPE) || errors.Is(err, windows.ERROR_NO_DATA)
}

// hasNoReader cannot tell here; the next write does.
func hasNoReader(*os.File) bool { return false }
