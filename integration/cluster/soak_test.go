package cluster

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/internal/testing/gauge"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/subscription"
	"github.com/pulsarseek/pulsarseek/table"
)

var (
	soakFor  = flag.Duration("soak", 0, "how long BenchmarkSoak goes on; it is skipped without this")
	soakHeap = flag.String("soak-heap", "", "write a heap profile to this `file` after each round of BenchmarkSoak")
)

// perRound is how many messages each topic gets in a round.
const perRound = 200

// A subject is one long-lived user of the cluster. A round feeds it, stages a fault, and checks it.
type subject struct {
	topic string
	feed  func(round int)
	check func(ctx context.Context, round int)
}

// BenchmarkSoak fails if a promise breaks under faults, or if the process grows.
func BenchmarkSoak(b *testing.B) {
	if *soakFor == 0 {
		b.Skip("set -soak")
	}
	c := testbroker.NewCluster(b, 2, testbroker.Config{Settings: []string{
		"brokerDeduplicationEnabled=true", fmt.Sprint("metadataStoreSessionTimeoutMillis=", session.Milliseconds()),
		testbroker.StoreEachCompaction,
	}})
	client, err := direct.NewClient(c.ClientOptions())
	require.NoError(b, err)
	b.Cleanup(client.Close)
	subjects := []subject{patternView(b, c, client), compactedTable(b, c, client), polledSubscription(b, c, client), followingCopy(b, c, client)}

	var samples []gauge.Sample
	faults := map[string]int{}
	for round, began := 0, time.Now(); time.Since(began) < *soakFor; round++ {
		ctx, cancel := context.WithTimeout(b.Context(), 5*time.Minute)
		for _, s := range subjects {
			s.feed(round)
		}
		fault := upset(ctx, b, c, round, subjects[rand.N(len(subjects))].topic)
		for _, s := range subjects {
			s.check(ctx, round)
		}
		cancel()
		sample, err := gauge.Take(*soakHeap)
		require.NoError(b, err)
		faults[fault], samples = faults[fault]+1, append(samples, sample)
		fmt.Printf("%7s  after %-8s %s\n", time.Since(began).Round(time.Second), fault, sample)
	}
	fmt.Println(len(samples), "rounds, with these faults:", faults)
	require.NoError(b, gauge.RequireFlat(samples))
}

// upset stages a fault where topic is served, and leaves the cluster whole.
func upset(ctx context.Context, b *testing.B, c *testbroker.Cluster, round int, topic string) string {
	owner, err := c.Owner(ctx, topic)
	require.NoError(b, err)
	outage := func(begin func() error, end func(context.Context) error) {
		require.NoError(b, begin())
		_, err := c.Owner(ctx, topic)
		require.NoError(b, err)
		require.NoError(b, end(ctx))
		require.NoError(b, c.AwaitWhole(ctx))
	}
	switch round % 6 {
	case 1:
		outage(owner.Kill, owner.Start)
		return "kill"
	case 3:
		outage(owner.Stop, owner.Start)
		return "restart"
	case 5:
		outage(owner.Freeze, owner.Thaw)
		return "freeze"
	}
	require.NoError(b, c.MoveBundle(ctx, topic, false))
	return "move"
}

// insist repeats an admin request, which a broker that has just come back may leave
// unanswered. already is the answer to a repeat of one that took effect.
func insist(b *testing.B, already string, request func() error) {
	err := request()
	for tries := 1; err != nil && tries < 4; tries++ {
		fmt.Println(time.Now().Format(time.TimeOnly), "asking again:", err)
		if err = request(); err != nil && strings.Contains(err.Error(), already) {
			return
		}
	}
	require.NoError(b, err)
}

func sendRound(b *testing.B, c *testbroker.Cluster, topic string, round int) {
	c.Send(b, topic, testbroker.Messages{First: round * perRound, Count: perRound, Batch: 10})
}

// patternView gets a new topic in each round, and loses the one before last.
func patternView(b *testing.B, c *testbroker.Cluster, client pulsar.Client) subject {
	prefix := c.Topic(b)
	var next atomic.Int64
	view, err := projection.New(client, projection.Options{
		Name: "tenants", Pattern: prefix + ".*", Store: checkpoint.NewMemory(), Hold: true,
		Handle: func(_ context.Context, m reader.Message) error {
			assert.EqualValues(b, next.Add(1)-1, testbroker.Number(m))
			return nil
		},
	})
	require.NoError(b, err)
	stopped := make(chan error, 1)
	go func() { stopped <- view.Run(b.Context()) }()
	b.Cleanup(func() { assert.NoError(b, <-stopped) })
	tenant := func(round int) string { return fmt.Sprint(prefix, "-tenant", round) }
	return subject{prefix, func(round int) {
		if round >= 2 {
			insist(b, "404 Not Found", func() error { return c.Controls.Delete(b.Context(), tenant(round-2)) })
		}
		insist(b, "409 Conflict", func() error { return c.Controls.CreateTopic(b.Context(), tenant(round), 0) })
		sendRound(b, c, tenant(round), round)
	}, func(ctx context.Context, round int) {
		require.NoError(b, view.WaitForHead(ctx))
		require.EqualValues(b, (round+1)*perRound, next.Load())
	}}
}

func compactedTable(b *testing.B, c *testbroker.Cluster, client pulsar.Client) subject {
	topic, want := c.Topic(b), map[string]string{}
	got, err := table.Open(b.Context(), client, table.Options[string]{Topics: []string{topic}})
	require.NoError(b, err)
	b.Cleanup(func() { assert.NoError(b, got.Close()) })
	return subject{topic, func(round int) {
		var pairs []string
		for range perRound / 4 {
			if key := fmt.Sprint("k", rand.N(100)); rand.N(3) == 0 {
				delete(want, key)
				pairs = append(pairs, key)
			} else {
				want[key] = fmt.Sprint(round)
				pairs = append(pairs, key+"="+want[key])
			}
		}
		c.Put(b, topic, pairs...)
		c.Compact(b, topic)
	}, func(ctx context.Context, _ int) {
		require.NoError(b, got.WaitForHead(ctx))
		require.Equal(b, want, maps.Collect(got.All()))
	}}
}

// polledSubscription has its Status asked for each second, and is consumed at the end of a round.
func polledSubscription(b *testing.B, c *testbroker.Cluster, client pulsar.Client) subject {
	topic, consumers := c.Topic(b), c.Client(b)
	subscribe := func() pulsar.Consumer {
		consumer, err := consumers.Subscribe(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "billing", AckWithResponse: true})
		require.NoError(b, err)
		return consumer
	}
	subscribe().Close()
	sub, err := subscription.Open(b.Context(), client, subscription.Options{Name: "billing", Topics: []string{topic}, Admin: c.Admin})
	require.NoError(b, err)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for ; b.Context().Err() == nil; time.Sleep(time.Second) {
			_, _ = sub.Status(b.Context()) // it fails during an outage
		}
	}()
	b.Cleanup(func() { <-stopped; assert.NoError(b, sub.Close()) })
	return subject{topic, func(round int) { sendRound(b, c, topic, round) }, func(ctx context.Context, round int) {
		// A crash may have undone acknowledgements, so the backlog is held to what a consumer then gets.
		var backlog []int
		for m, err := range sub.Backlog(ctx) {
			require.NoError(b, err)
			backlog = append(backlog, testbroker.Number(m))
		}
		require.Subset(b, backlog, testbroker.Numbers(round*perRound, (round+1)*perRound))
		consumer := subscribe()
		defer consumer.Close()
		for _, number := range backlog {
			m, err := consumer.Receive(ctx)
			require.NoError(b, err)
			require.Equal(b, number, testbroker.Number(m))
			require.NoError(b, consumer.Ack(m))
		}
		require.NoError(b, sub.WaitForHead(ctx))
	}}
}

// followingCopy is the command, as a process of its own. The cluster deduplicates, so nothing may repeat.
func followingCopy(b *testing.B, c *testbroker.Cluster, client pulsar.Client) subject {
	from, to, dir := c.Topic(b), c.Topic(b), b.TempDir()
	out, err := exec.CommandContext(b.Context(), "go", "build", "-o", dir, "../../cmd/pulsarseek").CombinedOutput()
	require.NoError(b, err, "%s", out)
	command := exec.CommandContext(b.Context(), filepath.Join(dir, "pulsarseek"),
		"copy", from, "--to", to, "--follow", "--url", c.URL, "--checkpoint", filepath.Join(dir, "copy.json"))
	command.Stderr = os.Stderr
	require.NoError(b, command.Start())
	b.Cleanup(func() { _ = command.Wait() })
	mirror, err := reader.Open(b.Context(), client, reader.Options{Topics: []string{to}})
	require.NoError(b, err)
	b.Cleanup(func() { assert.NoError(b, mirror.Close()) })
	return subject{to, func(round int) { sendRound(b, c, from, round) }, func(ctx context.Context, round int) {
		for _, number := range testbroker.Numbers(round*perRound, (round+1)*perRound) {
			m, err := mirror.Next(ctx)
			require.NoError(b, err)
			require.Equal(b, number, testbroker.Number(m))
		}
	}}
}
