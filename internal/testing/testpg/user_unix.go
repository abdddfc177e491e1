//go:build unix

package testpg

import (
	"errors"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// unprivileged returns how to run PostgreSQL, which refuses to be root, and
// gives paths to the user that it will run as.
func unprivileged(paths ...string) (*syscall.SysProcAttr, error) {
	// A group of its own lets the supervisor outlive a kill of the tests' group, and clean up.
	attributes := &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() != 0 {
		return attributes, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	err = errors.Join(uidErr, gidErr)
	for _, path := range paths {
		err = errors.Join(err, os.Chown(path, uid, gid))
	}
	attributes.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return attributes, err
}
