package scenario

import (
	"net/http"
	"testing"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/pulsartest"
)

// RunWithoutAutoCreation is Run where a deleted topic stays deleted, though a stock
// client asks for it. That holds for the full topic names that begin with prefix.
func RunWithoutAutoCreation(t *testing.T, run func(t *testing.T, s *Stage, prefix string)) {
	t.Helper()
	RunReal(t, testbroker.Shared, func(t *testing.T, s *Stage) {
		namespace := s.Real.Namespace(t)
		s.Real.REST(t, http.MethodPost, "namespaces/"+namespace+"/autoTopicCreation", map[string]bool{"allowAutoTopicCreation": false}, nil)
		s.Real.REST(t, http.MethodPost, "namespaces/"+namespace+"/retention", map[string]int{"retentionTimeInMinutes": -1, "retentionSizeInMB": -1}, nil)
		run(t, s, "persistent://"+namespace+"/test-")
	})
	RunMemory(t, pulsartest.Options{NoAutoCreate: true}, func(t *testing.T, s *Stage) {
		run(t, s, "persistent://public/default/test-")
	})
}
