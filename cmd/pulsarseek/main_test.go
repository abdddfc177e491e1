//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
)

// TestMain makes the test binary the command itself when it is run under that name.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "pulsarseek" {
		main()
	}
	testbroker.Main(m)
}

// install returns a directory that holds the command.
func install(t testing.TB) string {
	self, err := os.Executable()
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.Symlink(self, filepath.Join(dir, "pulsarseek")))
	return dir
}

// environment always names a broker, so that nothing falls back on localhost.
func environment(url string) []string {
	return []string{"PULSAR_URL=" + url, "TZ=UTC", "GORACE=atexit_sleep_ms=0 " + os.Getenv("GORACE")}
}

func pulsarseek(t testing.TB, url string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(testbroker.Context(t), filepath.Join(install(t), "pulsarseek"), args...)
	cmd.Env = environment(url)
	return cmd
}

// numbersIn reads whole lines of what testbroker.Messages sent.
func numbersIn(t testing.TB, output string) []int {
	var numbers []int
	for line := range strings.Lines(output) {
		if strings.HasSuffix(line, "\n") {
			n, err := strconv.Atoi(strings.TrimSpace(line))
			require.NoError(t, err)
			numbers = append(numbers, n)
		}
	}
	return numbers
}
