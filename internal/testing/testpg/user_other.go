//go:build !unix

package testpg

import "syscall"

func unprivileged(...string) (*syscall.SysProcAttr, error) { return nil, errUnavailable }
