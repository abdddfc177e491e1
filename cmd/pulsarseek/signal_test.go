//go:build unix

package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/position"
)

// backlog is far more than a pipe holds, so a read of it cannot end while nobody takes its output.
var backlog = testbroker.Messages{Count: 3000, Batch: 100, Size: 1000}

// A piped is a read of the backlog with a checkpoint, whose output the test takes.
type piped struct {
	*exec.Cmd
	stdout, stderr *bufio.Reader
}

// backlogReads returns a function that starts one more read on the same checkpoint.
// It returns once the read has filled its pipe: until then, a signal would end it at once.
func backlogReads(t *testing.T) (start func() piped, saved func() position.Set) {
	b := testbroker.Shared(t)
	topic, path := b.Topic(t), filepath.Join(t.TempDir(), "c.json")
	b.Send(t, topic, backlog)
	start = func() piped {
		cmd := pulsarseek(t, b.URL, "read", topic, "--checkpoint", path)
		stdout, writeEnd, err := os.Pipe()
		require.NoError(t, err)
		t.Cleanup(func() { _ = stdout.Close() })
		defer writeEnd.Close()
		cmd.Stdout = writeEnd
		stderr, err := cmd.StderrPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		require.Eventually(t, func() bool {
			writable, err := unix.Poll([]unix.PollFd{{Fd: int32(writeEnd.Fd()), Events: unix.POLLOUT}}, 0)
			return err == nil && writable == 0
		}, testbroker.Patience, 10*time.Millisecond, "the pipe never filled")
		return piped{cmd, bufio.NewReader(stdout), bufio.NewReader(stderr)}
	}
	return start, func() position.Set {
		record, err := checkpoint.NewFile(path).Load(t.Context(), defaultName)
		require.NoError(t, err)
		return record.Set
	}
}

func (p piped) line(t *testing.T) string {
	line, err := p.stdout.ReadString('\n')
	require.NoError(t, err)
	return line
}

// rest reads to the end, and wants an exit code.
func (p piped) rest(t *testing.T, code int) string {
	output, err := io.ReadAll(p.stdout)
	require.NoError(t, err)
	_ = p.Wait()
	require.Equal(t, code, p.ProcessState.ExitCode())
	return string(output)
}

// interrupt returns once the read, stuck on its output, has taken the signal in.
func (p piped) interrupt(t *testing.T, signal os.Signal) {
	require.NoError(t, p.Process.Signal(signal))
	note, err := p.stderr.ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, note, "press Ctrl-C again")
}

func TestFirstSignalStopsWithNoLossAndNoRepeat(t *testing.T) {
	t.Parallel()
	start, _ := backlogReads(t)
	var output string
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		read := start()
		read.interrupt(t, signal)
		output += read.rest(t, 128+int(signal))
	}
	require.Less(t, len(numbersIn(t, output)), backlog.Count)
	output += start().rest(t, 0)
	require.Equal(t, testbroker.Numbers(0, backlog.Count), numbersIn(t, output))
}

func TestSecondCtrlCStopsAtOnce(t *testing.T) {
	t.Parallel()
	start, _ := backlogReads(t)
	read := start()
	read.interrupt(t, syscall.SIGINT)
	require.NoError(t, read.Process.Signal(syscall.SIGINT))
	_ = read.Wait() // its output is still stuck
	require.Equal(t, 130, read.ProcessState.ExitCode())
	require.Equal(t, testbroker.Numbers(0, backlog.Count), numbersIn(t, start().rest(t, 0)))
}

func TestKillLosesNothingThatWasNotTaken(t *testing.T) {
	t.Parallel()
	start, saved := backlogReads(t)
	next := 0 // the first message that no run has handed over
	for round := range 3 {
		read := start()
		output := read.line(t)
		// Read slowly until a save has come in mid-flow. What is still in the pipe is then dropped.
		for before := saved(); before.Covers(saved()); time.Sleep(10 * time.Millisecond) {
			output += read.line(t)
		}
		require.NoError(t, read.Process.Kill())
		buffered, _ := read.stdout.Peek(read.stdout.Buffered())
		numbers := numbersIn(t, output+string(buffered))
		require.Error(t, read.Wait())

		require.LessOrEqual(t, numbers[0], next, "messages were lost")
		require.Equal(t, round > 0, numbers[0] > 0, "a run resumes from the last one's save")
		require.Equal(t, testbroker.Numbers(numbers[0], numbers[0]+len(numbers)), numbers)
		next = numbers[0] + len(numbers)
	}
	output := start().rest(t, 0)
	require.True(t, strings.HasSuffix(output, "\n"))
	numbers := numbersIn(t, output)
	require.LessOrEqual(t, numbers[0], next)
	require.Equal(t, testbroker.Numbers(numbers[0], backlog.Count), numbers)
}
