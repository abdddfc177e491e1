package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// BenchmarkRead compares read to /dev/null, from the start of its process to the
// end, with a loop over the library. The two take turns on one topic. It also
// gives the command's peak memory on that topic, and on one a tenth as long.
func BenchmarkRead(b *testing.B) {
	const small, large = 200_000, 2_000_000
	broker := testbroker.Shared(b)
	topics := map[int]string{small: broker.Topic(b), large: broker.Topic(b)}
	for count, topic := range topics {
		for first := 0; first < count; first += small {
			broker.Send(b, topic, testbroker.Messages{First: first, Count: small, Batch: 100, Size: 100})
		}
	}
	readWithLibrary(b, broker, topics[large], large) // warms the broker up

	for _, format := range []string{"raw", "json"} {
		b.Run(format, func(b *testing.B) {
			var library, command time.Duration
			peak := map[int]float64{}
			for b.Loop() {
				library += readWithLibrary(b, broker, topics[large], large)
				for count, topic := range topics {
					took, megabytes := readWithCommand(b, broker.URL, topic, format)
					if peak[count] = max(peak[count], megabytes); count == large {
						command += took
					}
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(b.N*large)/library.Seconds(), "library-msg/s")
			b.ReportMetric(float64(b.N*large)/command.Seconds(), "command-msg/s")
			b.ReportMetric(100*library.Seconds()/command.Seconds(), "%-of-library")
			b.ReportMetric(peak[small], "MiB@200k")
			b.ReportMetric(peak[large], "MiB@2M")
		})
	}
}

// BenchmarkRefusal times the command from its start to an error that names the cause.
func BenchmarkRefusal(b *testing.B) {
	broker := testbroker.Private(b, testbroker.Config{Secure: true})
	topic := broker.Topic(b)
	for _, c := range []struct{ name, url, token, cause string }{
		{"wrong token", broker.URL, broker.Token + "x", "Failed to authenticate"},
		{"closed port", "pulsar://" + closedAddress(b), broker.Token, "connection refused"},
		{"untrusted certificate", broker.Security.URL, broker.Token, "unknown authority"},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				output, err := pulsarseek(b, c.url, "read", topic, "--token", c.token).CombinedOutput()
				require.Error(b, err)
				require.Contains(b, string(output), c.cause)
			}
		})
	}
}

func readWithLibrary(b *testing.B, broker *testbroker.Real, topic string, want int) time.Duration {
	began := time.Now()
	client, err := direct.NewClient(broker.ClientOptions())
	require.NoError(b, err)
	defer client.Close()
	r, err := reader.Open(b.Context(), client, reader.Options{Topics: []string{topic}, Until: seek.Latest()})
	require.NoError(b, err)
	defer r.Close()
	count := 0
	for _, err := range r.All(b.Context()) {
		if err != nil {
			b.Fatal(err)
		}
		count++
	}
	require.Equal(b, want, count)
	return time.Since(began)
}

// readWithCommand samples the peak from /proc, because a child's rusage starts from its parent's.
func readWithCommand(b *testing.B, url, topic, format string) (took time.Duration, peakMiB float64) {
	cmd := pulsarseek(b, url, "read", topic, "--format", format)
	cmd.Stderr = os.Stderr
	began := time.Now()
	require.NoError(b, cmd.Start())
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case err := <-done:
			require.NoError(b, err)
			return time.Since(began), peakMiB
		case <-time.After(10 * time.Millisecond):
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		if _, rest, ok := strings.Cut(string(status), "VmHWM:"); ok {
			kilobytes, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
			require.NoError(b, err)
			peakMiB = kilobytes / 1024
		}
	}
}
