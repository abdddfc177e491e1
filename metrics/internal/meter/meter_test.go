package meter

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/table"
)

func TestOnlyATerminatedPartitionHasThatMetric(t *testing.T) {
	got := map[string]float64{}
	status := projection.Status{Partitions: []projection.PartitionStatus{{Partition: "live"}, {Partition: "ended", Terminated: true}}}
	collectProjection(status, func(metric *Metric, value float64, labels ...string) {
		if metric == terminated {
			got[labels[0]] = value
		}
	})
	assert.Equal(t, map[string]float64{"ended": 1}, got)
}

// tableOf has one partition.
type tableOf string

func (t tableOf) Status() projection.Status {
	return projection.Status{Partitions: []projection.PartitionStatus{{Partition: string(t)}}}
}

func (tableOf) Undecodable() []*table.DecodeError { return nil }

func TestTheCountersOfADeletedTopicAreShownForAWhileAndThenForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Meter
		var watched Table = tableOf("kept")
		m.Table.Store(&watched)
		m.ReaderHooks().Delivered("kept", 1)
		m.ReaderHooks().Delivered("deleted", 1)
		counted := func() (partitions []string) {
			m.Collect(func(metric *Metric, _ float64, labels ...string) {
				if metric == messages {
					partitions = append(partitions, labels[0])
				}
			})
			return partitions
		}
		for range 3 {
			assert.ElementsMatch(t, []string{"kept", "deleted"}, counted())
			time.Sleep(keepGone / 2)
		}
		assert.Equal(t, []string{"kept"}, counted())
	})
}
