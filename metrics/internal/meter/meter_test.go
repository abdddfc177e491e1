package meter

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulsarseek/pulsarseek/projection"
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
