package main

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
)

func TestMain(m *testing.M) { testbroker.Main(m) }

func TestTheViewIsWholeAfterARestart(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		ctx, topic := testbroker.Context(t), s.Topic(t)
		s.Send(t, topic, testbroker.Messages{Count: 30, Batch: 10, Key: func(n int) string { return strconv.Itoa(n % 10) }})
		producer, err := s.Broker.Client(t).CreateProducer(pulsar.ProducerOptions{Topic: topic})
		require.NoError(t, err)
		_, err = producer.Send(ctx, &pulsar.ProducerMessage{Key: "9"})
		require.NoError(t, err)

		for range 2 {
			view, routes, err := newView(s.Client, topic)
			require.NoError(t, err)
			get := func(path string) *httptest.ResponseRecorder {
				answer := httptest.NewRecorder()
				routes.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
				return answer
			}
			assert.Equal(t, http.StatusServiceUnavailable, get("/ready").Code)
			assert.Equal(t, http.StatusServiceUnavailable, get("/keys/0").Code)

			running := viewtest.Go(t, view.Run)
			viewtest.Await(t, "it is ready", func() bool { return get("/ready").Code == http.StatusOK })
			for key := range 9 {
				assert.Equal(t, strconv.Itoa(20+key), get("/keys/"+strconv.Itoa(key)).Body.String())
			}
			assert.Equal(t, http.StatusNotFound, get("/keys/9").Code)
			running.Stop(t)
		}
	})
}
