package testpg

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// supervise runs a server for as long as its standard input is open, so that
// the server and its files go with the tests however those end. A line of input
// asks for a crash and a new start. SIGQUIT is PostgreSQL's immediate shutdown.
// fsync is off because the operating system, which outlives the crash, keeps the writes.
const supervise = `
trap '' INT TERM HUP PIPE
bin=$1 dir=$2 port=$3
while :; do
	"$bin/postgres" -D "$dir/data" -p "$port" -c listen_addresses=127.0.0.1 -c unix_socket_directories= \
		-c fsync=off -c shared_buffers=32MB -c max_connections=200 >>"$dir/log" 2>&1 </dev/null &
	server=$!
	read -r _; ended=$?
	kill -QUIT $server; wait $server
	[ $ended = 0 ] || break
	echo
done
rm -rf "$dir"
`

type local struct {
	supervisor *exec.Cmd
	requests   io.WriteCloser
	replies    io.Reader
}

func startLocal(ctx context.Context, port, password string) (_ process, err error) {
	bin := findBinaries()
	if bin == "" || runtime.GOOS == "windows" {
		return nil, errUnavailable
	}
	dir, err := os.MkdirTemp("", "testpg")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(dir)
		}
	}()
	passwordFile := filepath.Join(dir, "password")
	if err := os.WriteFile(passwordFile, []byte(password), 0o600); err != nil {
		return nil, err
	}
	attributes, err := unprivileged(dir, passwordFile)
	if err != nil {
		return nil, err
	}
	initdb := exec.CommandContext(ctx, filepath.Join(bin, "initdb"), "-D", filepath.Join(dir, "data"), "-U", "postgres",
		"-A", "password", "--pwfile", passwordFile, "-E", "UTF8", "--no-locale", "--no-sync")
	initdb.Dir, initdb.SysProcAttr = dir, attributes
	if output, err := initdb.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, output)
	}
	l := &local{supervisor: exec.Command("sh", "-c", supervise, "sh", bin, dir, port)}
	l.supervisor.Dir, l.supervisor.SysProcAttr = "/", attributes
	if l.requests, err = l.supervisor.StdinPipe(); err != nil {
		return nil, err
	}
	if l.replies, err = l.supervisor.StdoutPipe(); err != nil {
		return nil, err
	}
	return l, l.supervisor.Start()
}

func findBinaries() string {
	if path, err := exec.LookPath("initdb"); err == nil {
		if path, err = filepath.EvalSymlinks(path); err == nil {
			return filepath.Dir(path)
		}
	}
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1])
	}
	return ""
}

func (l *local) restart(context.Context) error {
	if _, err := io.WriteString(l.requests, "\n"); err != nil {
		return err
	}
	_, err := l.replies.Read(make([]byte, 1))
	return err
}

func (l *local) stop() {
	_ = l.requests.Close()
	_ = l.supervisor.Wait()
}
