package main

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/table"
)

func TestMain(m *testing.M) { testbroker.Main(m) }

func TestItServesTheNewestValues(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		s.Put(t, topic, "tea/green=3", "jam=4", "tea/green=5", "jam")
		values, err := table.Open(testbroker.Context(t), s.Client, table.Options[[]byte]{Topics: []string{topic}})
		require.NoError(t, err)
		defer values.Close()
		get := func(path string) *httptest.ResponseRecorder {
			answer := httptest.NewRecorder()
			routes(values).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
			return answer
		}
		assert.Equal(t, http.StatusOK, get("/ready").Code)
		assert.Equal(t, "5", get("/keys/tea/green").Body.String())
		assert.Equal(t, http.StatusNotFound, get("/keys/jam").Code)
	})
}
