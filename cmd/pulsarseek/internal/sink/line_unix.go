//go:build unix

package sink

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// writeOffset is where the next write goes.
func writeOffset(file *os.File, info fs.FileInfo) int64 {
	if flags, err := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0); err == nil && flags&unix.O_APPEND == 0 {
		if offset, err := file.Seek(0, io.SeekCurrent); err == nil {
			return min(offset, info.Size())
		}
	}
	return info.Size()
}

func pathOf(file *os.File, info fs.FileInfo) string {
	// On macOS, /dev/fd gives no more access than the descriptor has.
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && runtime.GOOS == "darwin" {
		return fmt.Sprintf("/.vol/%d/%d", stat.Dev, stat.Ino)
	}
	return fmt.Sprint("/dev/fd/", file.Fd())
}
