//go:build unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/produce"
	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// These are frames, by their numbers in the protocol.
const (
	commandConnected testbroker.Command = 3
	commandSend      testbroker.Command = 6
	commandReceipt   testbroker.Command = 7
)

func succeed(t testing.TB, url string, args ...string) (stdout, stderr string) {
	t.Helper()
	var errs bytes.Buffer
	cmd := pulsarseek(t, url, args...)
	cmd.Stderr = &errs
	out, err := cmd.Output()
	require.NoError(t, err, "%s%s", out, &errs)
	return string(out), errs.String()
}

// contents are a topic's messages, in order within each partition.
func contents(t testing.TB, b *testbroker.Real, topic string) (all []reader.Message) {
	client, err := direct.NewClient(b.ClientOptions())
	require.NoError(t, err)
	defer client.Close()
	r, err := reader.Open(t.Context(), client, reader.Options{Topics: []string{topic}, Until: seek.Latest()})
	require.NoError(t, err)
	defer r.Close()
	for m, err := range r.All(testbroker.Context(t)) {
		require.NoError(t, err)
		all = append(all, m)
	}
	return all
}

func numbersOf(messages []reader.Message) (numbers []int) {
	for _, m := range messages {
		numbers = append(numbers, testbroker.Number(m))
	}
	return numbers
}

func sendAll(t *testing.T, b *testbroker.Real, opts pulsar.ProducerOptions, messages ...*pulsar.ProducerMessage) {
	producer, err := b.Client(t).CreateProducer(opts)
	require.NoError(t, err)
	defer producer.Close()
	for _, m := range messages {
		_, err := producer.Send(testbroker.Context(t), m)
		require.NoError(t, err)
	}
}

// setPolicy returns once a topic has the policy.
func setPolicy[T comparable](t *testing.T, b *testbroker.Real, topic, name string, value T) {
	b.REST(t, "POST", topic+"/"+name, value, nil)
	require.Eventually(t, func() bool {
		var got T
		b.REST(t, "GET", topic+"/"+name, nil, &got)
		return got == value
	}, testbroker.Patience, 20*time.Millisecond)
}

func deduplicating(t testing.TB, b *testbroker.Real, partitions int) string {
	namespace := b.Namespace(t)
	b.REST(t, "POST", "namespaces/"+namespace+"/deduplication", true, nil)
	return b.TopicIn(t, namespace, partitions)
}

func padded(n, size int) []byte { return fmt.Appendf(nil, "%-*d", size, n) }

func large(n int) *pulsar.ProducerMessage {
	return &pulsar.ProducerMessage{Payload: append(padded(n, 1), bytes.Repeat([]byte{' '}, 6<<20)...)}
}

func TestCopyArrivesWhole(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	from, to := b.Topic(t), b.Topic(t)
	messages := []*pulsar.ProducerMessage{
		{Payload: []byte("\x00\xff"), Key: "\xff\x00k", OrderingKey: "\xfe", Properties: map[string]string{"a": "1", "\xff": ""}, EventTime: time.UnixMilli(1234)},
		{Key: "tombstone"},
		{Payload: []byte{}},
	}
	sendAll(t, b, pulsar.ProducerOptions{Topic: from, CompressionType: pulsar.ZSTD}, messages...)
	sendAll(t, b, pulsar.ProducerOptions{Topic: from, DisableBatching: true, EnableChunking: true}, slices.Concat(messages, []*pulsar.ProducerMessage{large(1)}, messages)...)
	out, _ := succeed(t, b.URL, "copy", from, "--to", to)
	require.Regexp(t, `^copied 10 \(6291463 bytes\), already there 0, left out 0, in \S+\n$`, out)

	originals, copies := contents(t, b, from), contents(t, b, to)
	require.Len(t, copies, 10)
	for i, original := range originals {
		want := original.Properties()
		want[produce.SourceTopic], want[produce.SourceID] = from, original.Position().String()
		got := copies[i]
		assert.Equal(t, want, got.Properties())
		assert.True(t, bytes.Equal(original.Payload(), got.Payload()), i)
		assert.Equal(t, fmt.Sprint(original.Key(), original.OrderingKey(), original.EventTime(), original.IsNullValue()),
			fmt.Sprint(got.Key(), got.OrderingKey(), got.EventTime(), got.IsNullValue()))
	}
}

func TestCopyKeepsEachMessageWithItsSchemaVersion(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	from, to := b.Topic(t), b.Topic(t)
	second := strings.Replace(orderSchema, `"fields":[`, `"fields":[{"name":"paid","type":"boolean","default":false},`, 1)
	versions := []pulsar.Schema{pulsar.NewAvroSchema(orderSchema, nil), pulsar.NewAvroSchema(second, nil)}
	var messages []*pulsar.ProducerMessage
	for i := range 4 {
		messages = append(messages, &pulsar.ProducerMessage{Schema: versions[i%2], Value: map[string]any{"id": int64(i), "item": "tea", "paid": true}})
	}
	sendAll(t, b, pulsar.ProducerOptions{Topic: from, Schema: versions[0]}, messages...)
	sendAll(t, b, pulsar.ProducerOptions{Topic: from, Schema: versions[1], DisableBatching: true}, messages[1])
	succeed(t, b.URL, "copy", from, "--to", to)

	for _, topic := range []string{from, to} {
		out, _ := succeed(t, b.URL, "read", topic, "--decode")
		require.Equal(t, `{"id":0,"item":"tea"}
{"id":1,"item":"tea","paid":true}
{"id":2,"item":"tea"}
{"id":3,"item":"tea","paid":true}
{"id":1,"item":"tea","paid":true}
`, out)
		require.Empty(t, contents(t, b, topic)[4].SchemaVersion(), "no version is made up")
	}

	namespace := b.Namespace(t)
	b.REST(t, "POST", "namespaces/"+namespace+"/schemaValidationEnforced", true, nil)
	strict := b.TopicIn(t, namespace, 0)
	succeed(t, b.URL, "copy", from, "--to", strict, "--last", "1")
	require.NotEmpty(t, contents(t, b, strict)[0].SchemaVersion(), "unless the broker insists on one")
}

func TestCopyKeepsAKeyInOnePartitionAndInOrder(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	from, same, other, direct := b.PartitionedTopic(t, 2), b.PartitionedTopic(t, 2), b.PartitionedTopic(t, 3), b.PartitionedTopic(t, 3)
	key := func(n int) string { return fmt.Sprint("a long enough key, ", n%10) }
	b.Send(t, from, testbroker.Messages{Count: 2000, Batch: 50, Key: key})
	home := map[string]int32{}
	for n := range 10 {
		sendAll(t, b, pulsar.ProducerOptions{Topic: direct}, &pulsar.ProducerMessage{Key: key(n)})
	}
	for _, m := range contents(t, b, direct) {
		home[m.Key()] = indexOf(m.Topic())
	}
	for to, partitionOf := range map[string]func(n int) int32{
		same:  func(n int) int32 { return int32(n % 2) },
		other: func(n int) int32 { return home[key(n)] },
	} {
		succeed(t, b.URL, "copy", from, "--to", to)
		next := testbroker.Numbers(0, 10)
		for _, m := range contents(t, b, to) {
			n := testbroker.Number(m)
			require.Equal(t, next[n%10], n)
			require.Equal(t, partitionOf(n), indexOf(m.Topic()))
			next[n%10] += 10
		}
		require.Equal(t, testbroker.Numbers(2000, 2010), next)
	}
}

func TestCopyInTimeOrderArrivesInThatOrder(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	from := b.PartitionedTopic(t, 3)
	for first := 0; first < 60; first += 6 {
		b.Send(t, from, testbroker.Messages{First: first, Count: 6})
	}
	merged, _ := succeed(t, b.URL, "read", from, "--time-order")
	for _, more := range [][]string{nil, {"--checkpoint", filepath.Join(t.TempDir(), "c.json")}} {
		to := b.Topic(t)
		succeed(t, b.URL, append([]string{"copy", from, "--to", to, "--time-order"}, more...)...)
		require.Equal(t, numbersIn(t, merged), numbersOf(contents(t, b, to)))
	}
}

func TestCopyFitsTheDestinationsLimitOnSize(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	from, limited, proxy := b.Topic(t), deduplicating(t, b, 0), b.Proxy(t)
	setPolicy(t, b, limited, "maxMessageSize", 80_000)
	proxy.Filter(func(f testbroker.Frame) bool { // a broker whose own limit is 64 KiB, and not 5 MiB
		if f.Command == commandConnected {
			copy(f.Bytes, bytes.Replace(f.Bytes, []byte("\x18\x80\x80\xc0\x02"), []byte("\x18\x80\x80\x84\x00"), 1))
		}
		return true
	})
	b.Send(t, from, testbroker.Messages{Count: 300, Batch: 100, Size: 1000})
	b.Send(t, from, testbroker.Messages{First: 300, Count: 2, Size: 200_000})
	b.Send(t, from, testbroker.Messages{First: 302, Count: 100, Batch: 100})
	for to, url := range map[string]string{limited: b.URL, deduplicating(t, b, 0): proxy.URL} {
		succeed(t, b.URL, "copy", from, "--to", to, "--to-url", url)
		copies := contents(t, b, to)
		require.Equal(t, testbroker.Numbers(0, 402), numbersOf(copies))
		require.Contains(t, copies[300].Position().String(), ";", "it is chunked")
	}
}

func TestCopyWarnsThatChunksLoseTheirSchemaVersion(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	from, to, text := b.Topic(t), b.Topic(t), string(padded(0, 100_000))
	setPolicy(t, b, to, "maxMessageSize", 80_000)
	sendAll(t, b, pulsar.ProducerOptions{Topic: from, Schema: pulsar.NewStringSchema(nil)},
		&pulsar.ProducerMessage{Value: text}, &pulsar.ProducerMessage{Value: text}, &pulsar.ProducerMessage{Value: "small"})
	_, warnings := succeed(t, b.URL, "copy", from, "--to", to)
	require.Regexp(t, "message "+contents(t, b, from)[0].Position().String()+", and any like it: .*no schema version on chunks", warnings)
	require.Equal(t, 1, strings.Count(warnings, "no schema version"))

	copies := contents(t, b, to)
	require.Len(t, copies, 3)
	require.True(t, text == string(copies[0].Payload()))
	require.Empty(t, copies[0].SchemaVersion())
	require.NotEmpty(t, copies[2].SchemaVersion())
}

func TestRateBoundsMessagesASecond(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	from, to := b.Topic(t), b.Topic(t)
	b.Send(t, from, testbroker.Messages{Count: 21, Batch: 21})
	began := time.Now()
	succeed(t, b.URL, "copy", from, "--to", to, "--rate", "20")
	for i, m := range contents(t, b, to) {
		require.GreaterOrEqual(t, m.PublishTime().UnixMilli()-began.UnixMilli(), int64(50*i))
	}
}

// checkRedrive wants the three dead letters of a topic of three partitions to go back to their own.
func checkRedrive(t *testing.T, b *testbroker.Real, dead, home string) {
	require.True(t, slices.ContainsFunc(contents(t, b, dead), func(m reader.Message) bool { return m.Properties()["RECONSUMETIMES"] != "" }))
	out, warnings := succeed(t, b.URL, "copy", dead, "--to-origin")
	require.Contains(t, out, "copied 3 ")
	require.Contains(t, warnings, "every subscription")
	var back []int
	for _, m := range contents(t, b, home) {
		if m.Properties()[produce.SourceTopic] == dead {
			back = append(back, testbroker.Number(m))
			require.EqualValues(t, testbroker.Number(m), indexOf(m.Topic()))
			require.Equal(t, "same", m.Key())
			require.NotContains(t, m.Properties(), "RECONSUMETIMES")
			require.NotContains(t, m.Properties(), "DELAY_TIME")
		}
	}
	require.ElementsMatch(t, []int{0, 1, 2}, back)
}

func TestGoDeadLettersGoHome(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	home, retry, dead := b.PartitionedTopic(t, 3), b.Topic(t), b.Topic(t)
	b.Send(t, home, testbroker.Messages{Count: 3, Key: func(int) string { return "same" }})
	consumer, err := b.Client(t).Subscribe(pulsar.ConsumerOptions{
		Topic: home, SubscriptionName: "billing", Type: pulsar.Shared, SubscriptionInitialPosition: pulsar.SubscriptionPositionEarliest,
		NackRedeliveryDelay: 10 * time.Millisecond, RetryEnable: true,
		DLQ: &pulsar.DLQPolicy{MaxDeliveries: 1, RetryLetterTopic: retry, DeadLetterTopic: dead},
	})
	require.NoError(t, err)
	defer consumer.Close()
	for patience := testbroker.Context(t); len(contents(t, b, dead)) < 3; require.NoError(t, patience.Err()) {
		ctx, cancel := context.WithTimeout(patience, 100*time.Millisecond)
		if m, err := consumer.Receive(ctx); err == nil && testbroker.Number(m) == 1 {
			consumer.Nack(m)
		} else if err == nil {
			consumer.ReconsumeLater(m, time.Millisecond)
		}
		cancel()
	}
	checkRedrive(t, b, dead, home)
}

func TestFarApartIDsCostNoScan(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	topic, proxy := b.Topic(t), b.Proxy(t)
	ids := b.Send(t, topic, testbroker.Messages{Count: 6000, Batch: 2, Size: 4000})
	var entries atomic.Int64
	proxy.Filter(func(f testbroker.Frame) bool {
		if f.Command == testbroker.CommandMessage {
			entries.Add(1)
		}
		return true
	})
	cmd := pulsarseek(t, proxy.URL, "read", topic, "--ids", "-")
	cmd.Stdin = strings.NewReader(fmt.Sprintf("%s\n%s\n%s\n", position.Of(ids[5999]), position.Of(ids[1]), position.Of(ids[3000])))
	out, err := cmd.Output()
	require.NoError(t, err)
	require.Equal(t, []int{1, 3000, 5999}, numbersIn(t, string(out)))
	require.Less(t, entries.Load(), int64(500), "of 3,000")
}
