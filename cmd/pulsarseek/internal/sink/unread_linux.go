package sink

import (
	"os"

	"golang.org/x/sys/unix"
)

// unread counts the bytes that wait in a pipe.
func unread(pipe *os.File) int64 {
	n, _ := unix.IoctlGetUint32(int(pipe.Fd()), unix.TIOCINQ)
	return int64(n)
}
