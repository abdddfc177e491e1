package testbroker_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
)

// childRole makes the test binary play the owner of a broker, for a test to watch.
const childRole = "TESTBROKER_CHILD"

func child(t *testing.T, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(append(os.Environ(), childRole+"=1"), env...)
	return cmd
}

// One broker serves all of this, as each start is costly.
func TestPrivateBrokerObeysItsConfigAndEndsWithAKilledOwner(t *testing.T) {
	t.Parallel()
	if os.Getenv(childRole) != "" {
		before := goleak.IgnoreCurrent()
		b := testbroker.Private(t, testbroker.Config{Secure: true, EntryIndex: true})
		require.NoError(t, testbroker.Leaks(before), "a running broker is no leak")
		checkSecurityAndIndex(t, b)
		assert.Equal(t, b.ReservedBookie(), b.Bookie(t), "a port that the bookie picks can be taken before it listens")
		require.False(t, t.Failed())
		fmt.Println("serving", b.URL)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	owner := child(t)
	_, err := owner.StdinPipe()
	require.NoError(t, err)
	stdout, err := owner.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, owner.Start())
	var output, address string
	for lines := bufio.NewScanner(stdout); address == "" && lines.Scan(); {
		output += lines.Text() + "\n"
		_, address, _ = strings.Cut(lines.Text(), "serving pulsar://")
	}
	serving := func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}
	served := address != "" && serving()
	_ = owner.Process.Kill()
	_ = owner.Wait()
	if strings.Contains(output, "--- SKIP") {
		t.Skip(testbroker.ErrUnavailable)
	}
	require.True(t, served, output)
	require.Eventually(t, func() bool { return !serving() }, testbroker.Patience, 50*time.Millisecond)
}

func checkSecurityAndIndex(t *testing.T, b *testbroker.Real) {
	topic := b.Topic(t)
	b.Send(t, topic, testbroker.Messages{Count: 1})
	b.Grant(t, "public/default", "guest", "consume")
	for _, auth := range []pulsar.Authentication{
		pulsar.NewAuthenticationToken(b.Security.Token(t, "guest")),
		pulsar.NewAuthenticationTLS(b.Security.Certificate(t, "guest")),
	} {
		client := testbroker.Client(t, b.Security.ClientOptions(auth))
		m, err := stockReader(t, client, topic, false).Next(testbroker.Context(t))
		require.NoError(t, err)
		assert.NotNil(t, m.Index())
		_, err = client.CreateProducer(pulsar.ProducerOptions{Topic: topic})
		assert.ErrorContains(t, err, "Authorization")
	}
}

func TestNoBrokerSkipsWithAdviceExceptInCI(t *testing.T) {
	t.Parallel()
	if os.Getenv(childRole) != "" {
		testbroker.Shared(t)
		return
	}
	for ci, verdict := range map[string]string{"": "--- SKIP", "true": "--- FAIL"} {
		output, _ := child(t, "CI="+ci, "PATH="+t.TempDir(), "PULSAR_URL=", "PULSAR_ADMIN_URL=").CombinedOutput()
		assert.Contains(t, string(output), verdict)
		assert.Contains(t, string(output), "install Docker, or Java 17 and Maven")
	}
}

func TestJavaProgramsSeePulsarsJars(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "Version.java")
	require.NoError(t, os.WriteFile(file, []byte(`class Version {
		public static void main(String[] args) { System.out.print(args[0] + org.apache.pulsar.PulsarVersion.getVersion()); }
	}`), 0o600))
	assert.Equal(t, "v"+testbroker.Version, testbroker.Java(t, file, "v"))
}
