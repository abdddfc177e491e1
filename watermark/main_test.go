package watermark_test

import (
	"flag"
	"os"
	"testing"
)

// TestMain seeds the property tests. -rapid.seed=0 picks a seed at random.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}
