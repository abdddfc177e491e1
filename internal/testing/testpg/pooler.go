package testpg

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/testport"
)

// supervisePooler runs PgBouncer for as long as its standard input is open.
const supervisePooler = `
trap '' INT HUP PIPE
"$1" "$2/pgbouncer.ini" >"$2/log" 2>&1 </dev/null &
read -r _
kill -KILL $!; wait $!
rm -rf "$2"
`

// poolerConfig hands out the server's connections in turn, so that a client seldom meets the same one twice.
const poolerConfig = `
[databases]
%s = host=%s port=%s user=%s password='%s'
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
`

// Pooled starts PgBouncer in transaction mode in front of a database, and returns the
// URL that leads through it. It keeps no prepared statements, as none did before 1.21.
func Pooled(t testing.TB, database string) string {
	t.Helper()
	binary, err := exec.LookPath("pgbouncer")
	if err != nil {
		binary, err = exec.LookPath("/usr/sbin/pgbouncer")
	}
	if err != nil || runtime.GOOS == "windows" {
		need(t, errNoPooler)
	}
	target, err := url.Parse(database)
	require.NoError(t, err)
	reserved, err := testport.Reserve(1)
	require.NoError(t, err)
	t.Cleanup(reserved.Release)

	dir, err := os.MkdirTemp("", "testpg")
	require.NoError(t, err)
	configFile := filepath.Join(dir, "pgbouncer.ini")
	require.NoError(t, os.WriteFile(configFile, []byte(configure(t, binary, target, reserved.Ports[0])), 0o600))
	supervisor := exec.Command("sh", "-c", supervisePooler, "sh", binary, dir)
	supervisor.Dir = "/"
	supervisor.SysProcAttr, err = unprivileged(dir, configFile)
	require.NoError(t, err)
	lifeline, err := supervisor.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, supervisor.Start())
	t.Cleanup(func() {
		_ = lifeline.Close()
		_ = supervisor.Wait()
	})

	pooled := *target
	pooled.Host, pooled.RawQuery = "127.0.0.1:"+strconv.Itoa(reserved.Ports[0]), "sslmode=disable"
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	require.NoError(t, (&Server{admin: &pooled}).await(ctx))
	return pooled.String()
}

func configure(t testing.TB, binary string, target *url.URL, port int) string {
	password, _ := target.User.Password()
	serverPort := target.Port()
	if serverPort == "" {
		serverPort = "5432"
	}
	config := fmt.Sprintf(poolerConfig, strings.TrimPrefix(target.Path, "/"), target.Hostname(), serverPort,
		target.User.Username(), strings.ReplaceAll(password, "'", "''"), port)

	output, err := exec.CommandContext(t.Context(), binary, "--version").Output()
	require.NoError(t, err)
	var major, minor int
	_, err = fmt.Sscanf(string(output), "PgBouncer %d.%d", &major, &minor)
	require.NoError(t, err)
	if major > 1 || minor >= 21 { // an older one refuses the setting
		config += "max_prepared_statements = 0\n"
	}
	return config
}
