package integration

import (
	"os"
	"os/exec"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/reader"
)

// noRaceReports is set for a child process in which the stock reader runs: it has
// data races of its own, which would fail these tests at random.
const noRaceReports = "report_bugs=0"

// inChild runs tests of this binary in another process, on the same broker.
func inChild(t *testing.T, b *testbroker.Real, tests string, env ...string) (output string, err error) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=8m", "-test.run="+tests)
	cmd.Env = append(os.Environ(), "GORACE="+noRaceReports, "PULSAR_URL="+b.URL, "PULSAR_ADMIN_URL="+b.AdminURL)
	cmd.Env = append(cmd.Env, env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// A trial does something with one kind of reader, and says whether it behaved.
type trial func(t *testing.T, s *scenario.Stage, open opener) (right bool)

// Each row is one of the README's table. The same code runs on the stock reader,
// which must go wrong, and on ours through Compat, which must not.
func TestBesideTheStockReader(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	if os.Getenv("GORACE") != noRaceReports {
		output, err := inChild(t, b, "^"+t.Name()+"$")
		t.Log(output)
		require.NoError(t, err)
		require.Contains(t, output, "--- PASS: "+t.Name())
		return
	}
	for name, row := range map[string]struct {
		trial      trial
		directOnly bool
	}{
		"dropped connection loses nothing":               {trial: tryDroppedConnections},
		"latest survives a reconnect":                    {trial: tryLatestOverAnOutage},
		"inclusive start is not repeated":                {trial: tryInclusiveStartOverAnUnload},
		"HasNext is false after a seek past the last ID": {trial: tryHasNextAfterASeekToTheLastID},
		"seek back to earliest works":                    {trial: trySeekBackToEarliest},
		"HasNext is false after a time seek to the end":  {trial: tryHasNextAfterATimeSeekToTheEnd},
		"HasNext is true for sends after latest":         {trial: tryHasNextFromLatest},
		"HasNext is false after a chunked message":       {trial: tryHasNextAfterChunks},
		"HasNext is not false on a lost reply":           {trial: tryHasNextWithALostReply},
		"time seek survives an unload":                   {trial: tryTimeSeekOverAnUnload},
		"partitioned topic seeks to earliest":            {trial: trySeekOnPartitions},
		"position beyond the end is refused":             {trial: tryStartBeyondTheEnd},
		"start that retention removed is reported":       {trial: tryTrimmedStart},
		"empty message is delivered":                     {trial: tryEmptyMessage, directOnly: true},
		"mistyped topic is not created":                  {trial: tryMissingTopic, directOnly: true},
	} {
		t.Run(name, func(t *testing.T) {
			scenario.RunReal(t, testbroker.Shared, func(t *testing.T, s *scenario.Stage) {
				if s.Path == reader.PathStock {
					t.Run("stock reader", func(t *testing.T) {
						require.False(t, row.trial(t, s, s.Client.CreateReader), "the stock reader got this right")
					})
				}
				if s.Path == reader.PathDirect || !row.directOnly {
					require.True(t, row.trial(t, s, func(opts pulsar.ReaderOptions) (pulsar.Reader, error) {
						return reader.Compat(s.Client, opts)
					}))
				}
			})
		})
	}
}

func TestStockReaderPanicsOnAnEncryptedMessageWhereOursReportsIt(t *testing.T) {
	const topicVariable = "TEST_ENCRYPTED_TOPIC"
	opts := pulsar.ReaderOptions{Topic: os.Getenv(topicVariable), StartMessageID: pulsar.EarliestMessageID()}
	if opts.Topic != "" {
		stock, err := testbroker.Shared(t).Client(t).CreateReader(opts)
		require.NoError(t, err)
		takeFrom(t, stock, 1)
		return
	}
	test := "^" + t.Name() + "$"
	scenario.RunReal(t, testbroker.Shared, func(t *testing.T, s *scenario.Stage) {
		opts := opts
		opts.Topic = s.Topic(t)
		sendSealed(t, s.Broker, opts.Topic)
		output, err := inChild(t, s.Real, test, topicVariable+"="+opts.Topic)
		require.Error(t, err)
		require.Contains(t, output, "nil pointer dereference")
		require.Contains(t, output, "putNackEntry")

		_, err = compat(t, s.Client, opts).Next(testbroker.Context(t))
		var unreadable *reader.UnreadableError
		require.ErrorAs(t, err, &unreadable)
	})
}
