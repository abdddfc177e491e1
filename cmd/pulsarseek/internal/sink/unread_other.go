//go:build !linux

package sink

import "os"

// unread is 0 where a pipe's writing end cannot ask.
func unread(*os.File) int64 { return 0 }
