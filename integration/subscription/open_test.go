package subscription_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/subtest"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/subscription"
)

func TestOpenNamesWhatIsMissing(t *testing.T) {
	withFixture(t, 2, func(t *testing.T, f *fixture) {
		open := func(name, topic string, admin pulsaradmin.Client) error {
			_, err := subscription.Open(testbroker.Context(t), f.Client, subscription.Options{Name: name, Topics: []string{topic}, Admin: admin})
			return err
		}
		f.consume(pulsar.ConsumerOptions{SubscriptionName: "audit"})
		f.consume(pulsar.ConsumerOptions{SubscriptionName: "passing", SubscriptionMode: pulsar.NonDurable})
		for _, name := range []string{"biling", "passing"} {
			err := open(name, f.topic, f.Real.Admin)
			assert.ErrorIs(t, err, subscription.ErrNotFound)
			assert.ErrorContains(t, err, `none named "`+name+`": the durable ones are ["audit" "billing"]`)
		}

		for range 2 { // the first has not created it
			for _, topic := range []string{f.topic + "-typo", testbroker.Partition(f.topic, 2), "persistent://public/nowhere/orders"} {
				err := open(subtest.Name, topic, f.Real.Admin)
				assert.ErrorIs(t, err, reader.ErrNotFound)
				assert.ErrorContains(t, err, topic)
			}
		}

		front := newFront(t, f.Real)
		front.intercept(func(*http.Request) int { return http.StatusUnauthorized })
		err := open(subtest.Name, f.topic, front.admin)
		assert.ErrorIs(t, err, reader.ErrDenied)
		assert.ErrorContains(t, err, "consume permission")
	})
}

func TestOpenRefusesAnAdminThatDoesNotFit(t *testing.T) {
	f := onDirectPath(t, 0)
	ctx := testbroker.Context(t)
	opts := subscription.Options{Name: subtest.Name, Topics: []string{f.topic}, Admin: f.Real.Admin, BatchIndexAck: true}
	_, err := subscription.Open(ctx, f.Client, opts)
	assert.ErrorContains(t, err, "subscription.NewAdmin")

	other := scenario.InMemory(pulsartest.New(t, pulsartest.Options{}))
	other.CreateTopic(t, f.topic, 0)
	other.Send(t, f.topic, testbroker.Messages{Count: 1})
	client, err := direct.NewClient(other.ClientOptions())
	require.NoError(t, err)
	defer client.Close()
	opts.BatchIndexAck = false
	_, err = subscription.Open(ctx, client, opts)
	assert.ErrorContains(t, err, "the client's cluster")
}

func TestAnyNameWorksAndMeansNoOther(t *testing.T) {
	f := onDirectPath(t, 0)
	names := []string{"a+b", "a b", "a%2Bb", "a%20b", "team/billing", "100%", "../x+y", "é*~?#;", ".", ".."}
	ids := f.send(0, len(names), 0)
	for _, name := range names {
		f.consume(pulsar.ConsumerOptions{SubscriptionName: name}).Close()
	}
	for shift, admin := range []pulsaradmin.Client{f.Real.Admin, newAdmin(t, f.Real.AdminURL)} {
		var subs []*subscription.Subscription
		for i, name := range names {
			subs = append(subs, f.open(subscription.Options{Name: name, Admin: admin}))
			require.NoError(t, subs[i].Seek(testbroker.Context(t), scenario.At(ids[(i+shift)%len(ids)])), name)
		}
		for i, sub := range subs {
			assert.Equal(t, testbroker.Numbers((i+shift)%len(ids), len(ids)), subtest.Backlog(t, sub), names[i])
		}
	}
}

func TestATopicWithAPlusNeedsNewAdmin(t *testing.T) {
	f := onDirectPath(t, 0)
	f.topic += "+eu"
	f.CreateTopic(t, f.topic, 0)
	f.CreateTopic(t, strings.Replace(f.topic, "+", " ", 1), 0)
	f.consume(pulsar.ConsumerOptions{}).Close()
	ids := f.send(0, 3, 0)
	_, err := subscription.Open(testbroker.Context(t), f.Client, subscription.Options{Name: subtest.Name, Topics: []string{f.topic}, Admin: f.Real.Admin})
	assert.ErrorContains(t, err, "subscription.NewAdmin")

	f.sub = f.open(subscription.Options{Admin: newAdmin(t, f.Real.AdminURL)})
	f.seek(scenario.At(ids[1]))
	assert.Equal(t, []int{1, 2}, f.backlog())
}

func TestOpenRefusesAnotherClusterWhoseFirstPartitionIsEmpty(t *testing.T) {
	f := onDirectPath(t, 2)
	other := scenario.InMemory(pulsartest.New(t, pulsartest.Options{}))
	other.CreateTopic(t, f.topic, 2)
	other.Send(t, f.topic, testbroker.Messages{First: 1, Count: 1})
	client, err := direct.NewClient(other.ClientOptions())
	require.NoError(t, err)
	defer client.Close()
	_, err = subscription.Open(testbroker.Context(t), client, subscription.Options{Name: subtest.Name, Topics: []string{f.topic}, Admin: f.Real.Admin})
	assert.ErrorContains(t, err, "the client's cluster")
}

func TestListGivesEachDurableSubscriptionWithItsPartitions(t *testing.T) {
	f := onDirectPath(t, 2)
	first, second := testbroker.Partition(f.topic, 0), testbroker.Partition(f.topic, 1)
	subtest.Consume(t, f.Broker, pulsar.ConsumerOptions{Topic: second, SubscriptionName: "audit"})
	f.consume(pulsar.ConsumerOptions{SubscriptionName: "passing", SubscriptionMode: pulsar.NonDurable})

	found, err := subscription.List(testbroker.Context(t), f.Real.Admin, second, f.topic)
	require.NoError(t, err)
	assert.Equal(t, map[string][]string{subtest.Name: {first, second}, "audit": {second}}, found)

	_, err = subscription.List(testbroker.Context(t), f.Real.Admin, f.topic+"-typo")
	assert.ErrorIs(t, err, reader.ErrNotFound)
}
