package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/produce"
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
					took, megabytes := timeCommand(b, broker.URL, "read", topic, "--format", format)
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

// BenchmarkCopy compares copy with a checkpoint, from the start of its process to the end, with a
// stock producer that has its messages in memory. The two take turns. That
// producer's messages have the two properties of a copy, and then, for comparison, none.
func BenchmarkCopy(b *testing.B) {
	broker := testbroker.Shared(b)
	for _, c := range []struct{ size, batch, count int }{{100, 100, 500_000}, {10_000, 10, 20_000}} {
		b.Run(fmt.Sprint(c.size, "B"), func(b *testing.B) {
			from := broker.Topic(b)
			for first := 0; first < c.count; first += c.count / 10 {
				broker.Send(b, from, testbroker.Messages{First: first, Count: c.count / 10, Batch: c.batch, Size: c.size})
			}
			copyAll := func(args ...string) (time.Duration, float64) {
				to := broker.Topic(b)
				defer broker.Delete(b, to)
				return timeCommand(b, broker.URL, append(args, from, "-q", "--to", to, "--checkpoint", filepath.Join(b.TempDir(), "c.json"))...)
			}
			_, fifth := copyAll("copy", "-n", strconv.Itoa(c.count/5)) // warms the broker up too
			var (
				same, plain, reading, command time.Duration
				peak                          float64
			)
			for b.Loop() {
				same += sendWithStock(b, broker, c.count, c.size, map[string]string{produce.SourceTopic: from, produce.SourceID: "1234:5678:0:90"})
				took, megabytes := copyAll("copy")
				command, peak = command+took, max(peak, megabytes)
				reading += readWithLibrary(b, broker, from, c.count)
				plain += sendWithStock(b, broker, c.count, c.size, nil)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(b.N*c.count)/same.Seconds(), "stock-msg/s")
			b.ReportMetric(float64(b.N*c.count)/command.Seconds(), "command-msg/s")
			b.ReportMetric(100*same.Seconds()/command.Seconds(), "%-of-stock")
			b.ReportMetric(100*plain.Seconds()/command.Seconds(), "%-of-stock-without-properties")
			b.ReportMetric(float64(b.N*c.count)/reading.Seconds(), "read-alone-msg/s")
			b.ReportMetric(fifth, "MiB@fifth")
			b.ReportMetric(peak, "MiB@all")
		})
	}
}

func sendWithStock(b *testing.B, broker *testbroker.Real, count, size int, properties map[string]string) time.Duration {
	topic, payload := broker.Topic(b), padded(0, size)
	defer broker.Delete(b, topic)
	began := time.Now()
	client, err := pulsar.NewClient(broker.ClientOptions())
	require.NoError(b, err)
	defer client.Close()
	producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: topic, MaxPendingMessages: 10_000}) // or small batches wait for its timer
	require.NoError(b, err)
	var stored atomic.Int64
	receipt := func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
		if err == nil {
			stored.Add(1)
		}
	}
	for range count {
		producer.SendAsync(b.Context(), &pulsar.ProducerMessage{Payload: payload, Properties: properties}, receipt)
	}
	require.NoError(b, producer.FlushWithCtx(b.Context()))
	require.EqualValues(b, count, stored.Load())
	return time.Since(began)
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

// timeCommand samples the peak from /proc, because a child's rusage starts from its parent's.
func timeCommand(b *testing.B, url string, args ...string) (took time.Duration, peakMiB float64) {
	cmd := pulsarseek(b, url, args...)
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
