// Package readiness answers a readiness probe.
package readiness

import (
	"encoding/json"
	"net/http"
)

// Serve writes status, with 200 if ready, and otherwise 503.
func Serve(w http.ResponseWriter, ready bool, status json.Marshaler) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	if !ready {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(status) // it fails only if the caller has gone
}
