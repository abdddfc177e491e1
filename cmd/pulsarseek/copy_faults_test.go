//go:build unix

package main

import (
	"bytes"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/position"
)

// nth picks the nth frame of a kind.
func nth(command testbroker.Command, n int64) func(testbroker.Frame) bool {
	var seen atomic.Int64
	return func(f testbroker.Frame) bool { return f.Command == command && seen.Add(1) >= n }
}

// onceSent picks the first frame of a kind after so many bytes of messages. Unlike
// a count of frames, that is as far into a copy on a slow broker as on a quick one.
func onceSent(command testbroker.Command, size int64) func(testbroker.Frame) bool {
	var sent atomic.Int64
	return func(f testbroker.Frame) bool {
		picked := f.Command == command && sent.Load() >= size
		if f.Command == commandSend {
			sent.Add(int64(len(f.Bytes)))
		}
		return picked
	}
}

// killAt runs a copy through a proxy, and kills it at the first frame that is picked. All such frames are lost.
func killAt(t *testing.T, proxy *testbroker.Proxy, pick func(testbroker.Frame) bool, args []string) (stderr string) {
	var errs bytes.Buffer
	reached := make(chan struct{})
	reach := sync.OnceFunc(func() { close(reached) })
	proxy.Filter(func(f testbroker.Frame) bool {
		picked := pick(f)
		if picked {
			reach()
		}
		return !picked
	})
	defer proxy.Filter(nil)
	cmd := pulsarseek(t, proxy.URL, args...)
	cmd.Stderr = &errs
	require.NoError(t, cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case <-reached:
		require.NoError(t, cmd.Process.Kill())
		require.Error(t, <-ended)
	case err := <-ended:
		require.Failf(t, "the copy ended before it could be killed", "%v: %s", err, &errs)
	}
	proxy.Drop()
	return errs.String()
}

func TestKilledCopyLosesNothingAndWithDeduplicationRepeatsNothing(t *testing.T) {
	t.Parallel()
	const count = 12_000
	b := testbroker.Shared(t)
	from := b.PartitionedTopic(t, 2)
	b.Send(t, from, testbroker.Messages{Count: count, Batch: 70, Size: 100, Key: func(n int) string { return strconv.Itoa(n % 10) }})
	for state, to := range map[string]string{"on": deduplicating(t, b, 3), "off": b.PartitionedTopic(t, 3)} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			proxy, path := b.Proxy(t), filepath.Join(t.TempDir(), "c.json")
			args := []string{"copy", from, "--to", to, "--checkpoint", path}
			random, notes := rand.New(rand.NewPCG(1, 2)), ""
			for round := range 4 { // the rate makes each run's batches differ
				command := []testbroker.Command{commandReceipt, commandSend}[round%2]
				notes += killAt(t, proxy, onceSent(command, 50_000+random.Int64N(200_000)), append(args, "--rate", strconv.Itoa(1500+700*round)))
				if round == 1 {
					b.Unload(t, to)
				}
			}
			out, more := succeed(t, proxy.URL, args...)
			require.Contains(t, notes+more, to+" has deduplication "+state)

			next, repeats := testbroker.Numbers(0, 10), 0
			for _, n := range numbersOf(contents(t, b, to)) {
				require.LessOrEqual(t, n, next[n%10], "a message was lost or overtaken")
				if n == next[n%10] {
					next[n%10] += 10
				} else {
					repeats++
				}
			}
			require.Equal(t, testbroker.Numbers(count, count+10), next)
			require.Equal(t, state == "off", repeats > 0, "%d repeats", repeats)
			require.Equal(t, state == "off", strings.Contains(out, "already there 0,"), out)
		})
	}
}

func TestMirrorKilledAtItsPatternsFirstMessageStoresItOnce(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	from, to, path := testbroker.TopicName(), deduplicating(t, b, 0), filepath.Join(t.TempDir(), "c.json")
	args := []string{"copy", "--pattern", from, "--to", to, "--checkpoint", path}
	cmd := pulsarseek(t, b.URL, append(args, "--follow")...)
	require.NoError(t, cmd.Start())
	var beforeAnySave []byte
	require.Eventually(t, func() bool {
		beforeAnySave, _ = os.ReadFile(path)
		return bytes.Contains(beforeAnySave, []byte(jobMark))
	}, testbroker.Patience, 20*time.Millisecond)
	require.NoError(t, cmd.Process.Kill())
	require.Error(t, cmd.Wait())

	b.CreateTopic(t, from, 0)
	b.Send(t, from, testbroker.Messages{Count: 1})
	for range 2 { // as if the first were killed before it saved
		require.NoError(t, os.WriteFile(path, beforeAnySave, 0o600))
		succeed(t, b.URL, args...)
	}
	require.Equal(t, []int{0}, numbersOf(contents(t, b, to)))

	succeed(t, b.URL, "checkpoint", "set", path, "--to", "earliest")
	succeed(t, b.URL, args...)
	require.Equal(t, []int{0, 0}, numbersOf(contents(t, b, to)), "setting it back asks for the message again")
}

func TestCopyKilledInAChunkedMessageStoresItOnce(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	from, to, proxy := b.Topic(t), deduplicating(t, b, 0), b.Proxy(t)
	sendAll(t, b, pulsar.ProducerOptions{Topic: from, DisableBatching: true, EnableChunking: true}, large(0), &pulsar.ProducerMessage{Payload: padded(1, 1)})
	args := []string{"copy", from, "--to", to, "--checkpoint", filepath.Join(t.TempDir(), "c.json")}
	killAt(t, proxy, nth(commandSend, 4), args)
	b.Unload(t, to) // the broker now takes the three chunks for the whole message
	killAt(t, proxy, nth(commandReceipt, 7), args)
	out, _ := succeed(t, proxy.URL, args...)
	require.Contains(t, out, "already there 1,")
	require.Equal(t, []int{0, 1}, numbersOf(contents(t, b, to)))

	stock, err := b.Client(t).CreateReader(pulsar.ReaderOptions{Topic: to, StartMessageID: pulsar.EarliestMessageID()})
	require.NoError(t, err)
	defer stock.Close()
	first, err := stock.Next(testbroker.Context(t))
	require.NoError(t, err)
	require.Equal(t, 0, testbroker.Number(first), "the stock consumer gets past the abandoned chunks")
}

// A mirror is a copy with --follow and a checkpoint.
type mirror struct {
	t      *testing.T
	path   string
	cmd    *exec.Cmd
	stderr string // a file
}

func startMirror(t *testing.T, url, from, to string) mirror {
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	require.NoError(t, err)
	defer stderr.Close()
	m := mirror{t: t, path: filepath.Join(t.TempDir(), "c.json"), stderr: stderr.Name()}
	m.cmd = pulsarseek(t, url, "copy", from, "--to", to, "--follow", "--checkpoint", m.path)
	m.cmd.Stderr = stderr
	require.NoError(t, m.cmd.Start())
	return m
}

func (m mirror) notes() string {
	text, _ := os.ReadFile(m.stderr)
	return string(text)
}

func (m mirror) wait(signal syscall.Signal) (code int, stderr string) {
	_ = m.cmd.Process.Signal(signal)
	_ = m.cmd.Wait()
	return m.cmd.ProcessState.ExitCode(), m.notes()
}

func (m mirror) saved(partition string) position.Position {
	record, _ := checkpoint.NewFile(m.path).Load(m.t.Context(), defaultName)
	saved, _ := record.Set.Get(partition)
	return saved
}

func (m mirror) reach(partition string, ids []pulsar.MessageID) {
	last := position.Of(ids[len(ids)-1])
	require.Eventually(m.t, func() bool { return m.saved(partition).Compare(last) >= 0 }, testbroker.Patience, 20*time.Millisecond)
}

func TestMirrorOutlastsLostReceiptsAndUnloads(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	from, to, proxy := b.Topic(t), deduplicating(t, b, 0), b.Proxy(t)
	var receipts atomic.Int64
	proxy.Filter(func(f testbroker.Frame) bool {
		lose := f.Command == commandReceipt && receipts.Add(1)%4 == 0
		if lose {
			proxy.Drop()
		}
		return !lose
	})
	m := startMirror(t, proxy.URL, from, to)
	var ids []pulsar.MessageID
	for round := range 4 {
		ids = b.Send(t, from, testbroker.Messages{First: 3000 * round, Count: 3000, Batch: 100})
		b.Unload(t, to)
	}
	m.reach(from, ids)
	code, stderr := m.wait(syscall.SIGINT)
	require.Zero(t, code, stderr)
	require.Contains(t, stderr, "reconnecting to")
	require.Equal(t, testbroker.Numbers(0, 12_000), numbersOf(contents(t, b, to)))
}

func TestLateReceiptIsNotTakenForAnotherPartitionsRefusal(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	from, to, proxy := b.PartitionedTopic(t, 2), deduplicating(t, b, 0), b.Proxy(t)
	setPolicy(t, b, to, "maxMessageSize", 80_000)
	var receipts atomic.Int64
	proxy.Filter(func(f testbroker.Frame) bool { return f.Command != commandReceipt || receipts.Add(1) > 1 })
	m := startMirror(t, proxy.URL, from, to)
	ids := b.Send(t, testbroker.Partition(from, 0), testbroker.Messages{Count: 1, Size: 100})
	require.Eventually(t, func() bool { return receipts.Load() > 0 }, testbroker.Patience, 20*time.Millisecond)
	chunked := b.Send(t, testbroker.Partition(from, 1), testbroker.Messages{First: 1, Count: 1, Size: 200_000})
	m.reach(testbroker.Partition(from, 0), ids)
	m.reach(testbroker.Partition(from, 1), chunked)
	code, stderr := m.wait(syscall.SIGINT)
	require.Zero(t, code, stderr)
	require.Equal(t, []int{0, 1}, numbersOf(contents(t, b, to)))
}

func TestMirrorEndsWithATrueCheckpointWhenItsDestinationDoes(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	for cause, end := range map[string]func(testing.TB, string){"is terminated": b.Terminate, "topic not found": b.Delete} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			from, to := b.Topic(t), b.Topic(t)
			m := startMirror(t, b.URL, from, to)
			ids := b.Send(t, from, testbroker.Messages{Count: 3})
			m.reach(from, ids)
			// The producer that finds this out would create a deleted topic again.
			require.Eventually(t, func() bool { return strings.Contains(m.notes(), "has deduplication off") }, testbroker.Patience, 20*time.Millisecond)
			end(t, to)
			refused := b.Send(t, from, testbroker.Messages{First: 3, Count: 3})
			code, stderr := m.wait(0)
			require.Equal(t, exitFailed, code, stderr)
			require.Regexp(t, "message "+position.Of(refused[0]).String()+" was not copied: .*"+cause, stderr)
			require.Zero(t, m.saved(from).Compare(position.Of(ids[2])))
		})
	}
}

func TestCopyStopsAtAFullQuotaAndResumesAfterIt(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	namespace := b.Namespace(t)
	from, to := b.Topic(t), b.TopicIn(t, namespace, 0)
	b.REST(t, "PUT", to+"/subscription/slow", nil, nil)
	b.Send(t, from, testbroker.Messages{Count: 20, Size: 1000})
	args := []string{"copy", from, "--to", to, "--checkpoint", filepath.Join(t.TempDir(), "c.json")}
	succeed(t, b.URL, append(args, "-n", "10")...)
	for _, policy := range []string{"producer_exception", "producer_request_hold"} {
		b.REST(t, "POST", "namespaces/"+namespace+"/backlogQuota", map[string]any{"limitSize": 1000, "policy": policy}, nil)
		b.Unload(t, to)
		out, err := pulsarseek(t, b.URL, args...).CombinedOutput()
		require.Error(t, err)
		require.Regexp(t, "was not copied: .*backlog quota is full.*raise the quota", string(out))
	}
	b.REST(t, "DELETE", to+"/subscription/slow", nil, nil)
	succeed(t, b.URL, args...)
	require.Equal(t, testbroker.Numbers(0, 20), numbersOf(contents(t, b, to)))
}
