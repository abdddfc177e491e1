package sink

import (
	"io/fs"
	"os"

	"golang.org/x/sys/windows"
)

// writeOffset is the end: a shell here either empties a file or appends to it.
func writeOffset(_ *os.File, info fs.FileInfo) int64 { return info.Size() }

// pathOf is empty if the file has no path.
func pathOf(file *os.File, _ fs.FileInfo) string {
	path := make([]uint16, windows.MAX_LONG_PATH)
	if _, err := windows.GetFinalPathNameByHandle(windows.Handle(file.Fd()), &path[0], uint32(len(path)), 0); err != nil {
		return ""
	}
	return windows.UTF16ToString(path)
}
