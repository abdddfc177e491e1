package integration

import (
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
)

// green is the cluster that takes over. Nothing listens there.
const green = "pulsar://127.0.0.1:1"

// migrating is a broker that looks for migrated namespaces each second.
var migrating = testbroker.Lazy(testbroker.Config{Settings: []string{"clusterMigrationCheckDurationSeconds=1", "clusterMigrationAutoResourceCreation=false"}})

func TestAMigratedTopicIsReadToItsEndAndThenSaysSo(t *testing.T) {
	scenario.RunReal(t, migrating, func(t *testing.T, s *scenario.Stage) {
		namespace := s.Real.Namespace(t)
		readAcrossMigration(t, s, s.Real.TopicIn(t, namespace, 0), func() {
			s.Real.REST(t, http.MethodPost, "clusters/standalone/migrate?migrated=false", map[string]string{"brokerServiceUrl": green}, nil)
			s.Real.REST(t, http.MethodPost, "namespaces/"+namespace+"/migration", true, nil)
		})
	})
	scenario.RunMemory(t, pulsartest.Options{}, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		readAcrossMigration(t, s, topic, func() { require.NoError(t, s.Memory.Migrate(topic, green)) })
	})
}

func readAcrossMigration(t *testing.T, s *scenario.Stage, topic string, migrate func()) {
	s.Send(t, topic, testbroker.Messages{Count: 3})
	r := openReplay(t, s, topic, reader.Options{})
	require.Len(t, r.drain(), 3)
	migrate()

	_, err := r.Next(r.ctx)
	if s.Path == reader.PathStock { // the client does not tell it from a terminated one
		require.ErrorIs(t, err, io.EOF)
		viewtest.Await(t, "the status says so", func() bool { return r.Status().Partitions[0].Terminated })
		return
	}
	require.ErrorIs(t, err, reader.ErrRejected)
	assert.ErrorContains(t, err, green)

	numbers, err := openReplay(t, s, topic, reader.Options{}).untilError()
	assert.Equal(t, []int{0, 1, 2}, numbers, "a new reader still gets what is there")
	assert.ErrorContains(t, err, green)
}
