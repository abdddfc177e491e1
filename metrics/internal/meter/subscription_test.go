package meter

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulsarseek/pulsarseek/subscription"
)

func TestASubscriptionsUnknownFiguresAreAbsent(t *testing.T) {
	got := map[string]float64{}
	collectSubscription(subscription.Status{Partitions: []subscription.PartitionStatus{
		{Partition: "idle", Backlog: subscription.Count{Precision: subscription.Exact}, Consumers: 2},
		{Partition: "unread", Backlog: subscription.Count{Precision: subscription.AtLeast, Entries: 7}},
		{Partition: "down", Consumers: -1},
	}}, errors.New("down"), func(metric *Metric, value float64, labels ...string) {
		got[strings.Join(append([]string{strings.TrimPrefix(metric.Name, "subscription.")}, labels...), " ")] = value
	})
	assert.Equal(t, map[string]float64{
		"backlog.messages idle exact": 0, "backlog.entries idle": 0, "backlog.age idle": 0, "consumers idle": 2,
		"backlog.messages unread at least": 0, "backlog.entries unread": 7, "consumers unread": 0, "up": 0,
	}, got)
}
