package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
)

// openTerminal returns the two ends of a new pseudo-terminal.
func openTerminal(t *testing.T) (screen *bufio.Reader, terminal *os.File) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = master.Close() })
	require.NoError(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	return bufio.NewReader(master), terminal
}

func TestMessagesCannotSteerATerminal(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := b.Topic(t)
	producer, err := b.Client(t).CreateProducer(pulsar.ProducerOptions{Topic: topic})
	require.NoError(t, err)
	_, err = producer.Send(t.Context(), &pulsar.ProducerMessage{Payload: []byte("a\x1b[2J\rb")})
	require.NoError(t, err)

	screen, terminal := openTerminal(t)
	cmd := pulsarseek(t, b.URL, "read", topic)
	cmd.Stdout = terminal
	require.NoError(t, cmd.Run())
	line, err := screen.ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, `a\x1b[2J\rb`+"\r\n", line)
	require.NoError(t, terminal.Close())
}

func TestBoundedReadShowsProgressOnATerminal(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic := b.Topic(t)
	b.Send(t, topic, backlog)
	testbroker.Instant()
	b.Send(t, topic, testbroker.Messages{First: backlog.Count, Count: 1})

	screen, terminal := openTerminal(t)
	cmd := pulsarseek(t, b.URL, "read", topic)
	cmd.Stderr = terminal
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	require.NoError(t, terminal.Close())
	awaitProgress(t, screen)
	output, err := io.ReadAll(stdout)
	require.NoError(t, err)
	require.NoError(t, cmd.Wait())
	require.Equal(t, testbroker.Numbers(0, backlog.Count+1), numbersIn(t, string(output)))
}

func TestCopyShowsProgressOnATerminal(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	from, to := b.Topic(t), b.Topic(t)
	b.Send(t, from, backlog)
	testbroker.Instant()
	b.Send(t, from, testbroker.Messages{First: backlog.Count, Count: 1})

	screen, terminal := openTerminal(t)
	var counts bytes.Buffer
	cmd := pulsarseek(t, b.URL, "copy", from, "--to", to, "--rate", "10")
	cmd.Stdout, cmd.Stderr = &counts, terminal
	require.NoError(t, cmd.Start())
	require.NoError(t, terminal.Close())
	awaitProgress(t, screen)
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.Error(t, cmd.Wait())
	require.Equal(t, 130, cmd.ProcessState.ExitCode())
	require.Contains(t, counts.String(), fmt.Sprintf("copied %d ", len(contents(t, b, to))))
}

func awaitProgress(t *testing.T, screen *bufio.Reader) {
	for shown := false; !shown; {
		line, err := screen.ReadString('\r')
		require.NoError(t, err)
		shown = progressLine.MatchString(line)
	}
	go func() { _, _ = io.Copy(io.Discard, screen) }()
}

var progressLine = regexp.MustCompile(`^ +\d+%  at 20\S+ \S+ UTC  \d+ messages  \d+/s`)

func TestATopicWithAControlCharacterIsReadAndItsNameStaysText(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	prefix := testbroker.TopicName()
	for number, suffix := range []string{"-a\x1b[2Jb", "-plain"} {
		b.CreateTopic(t, prefix+url.PathEscape(suffix), 0)
		b.Send(t, prefix+suffix, testbroker.Messages{First: number, Count: 1})
	}
	pattern, saved := prefix+"-.*", filepath.Join(t.TempDir(), "c.json")

	for _, step := range []struct {
		args  []string
		shows string
	}{
		{[]string{"head", "--pattern", pattern}, `-a\x1b[2Jb`},
		{[]string{"locate", "--pattern", pattern, "--at", "earliest"}, `-a\x1b[2Jb`},
		{[]string{"read", "--pattern", pattern, "--checkpoint", saved, "--format", "{{.Topic}} {{.Payload}}"}, `-a\x1b[2Jb 0`},
		{[]string{"checkpoint", "show", saved}, `-a\x1b[2Jb`},
		{[]string{"checkpoint", "lag", saved, "--format", "json"}, `-a\u001b[2Jb`},
		{[]string{"wait", saved, "--timeout", "0"}, `-a\x1b[2Jb`},
		{[]string{"checkpoint", "set", saved, "--to", "earliest"}, `-a\x1b[2Jb`},
		{[]string{"read", "--pattern", pattern, "--checkpoint", saved, "--format", "json"}, `-a\u001b[2Jb`},
	} {
		screen, terminal := openTerminal(t)
		cmd := pulsarseek(t, b.URL, step.args...)
		cmd.Stdout, cmd.Stderr = terminal, terminal
		err := cmd.Run()
		require.NoError(t, terminal.Close())
		shown, _ := io.ReadAll(screen) // a terminal that has been closed ends with an error
		require.NoError(t, err, "%q: %s", step.args, shown)
		require.Contains(t, string(shown), step.shows, step.args)
		require.NotContains(t, string(shown), "\x1b", step.args)
	}
}
