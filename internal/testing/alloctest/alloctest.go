// Package alloctest measures what a call allocates. The counts are the whole
// process's, so a test that uses it is not parallel.
package alloctest

import (
	"math"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
)

// A Cost is what one call allocates.
type Cost struct {
	Objects float64
	Bytes   uint64
}

// Of returns the least that call allocates in many tries, which leaves out what
// only the first call does, and what other goroutines do now and then.
func Of(call func()) Cost {
	least := Cost{Objects: math.Inf(1), Bytes: math.MaxUint64}
	var before, after runtime.MemStats
	for range 100 {
		least.Objects = min(least.Objects, testing.AllocsPerRun(1, call))
		runtime.ReadMemStats(&before)
		call()
		runtime.ReadMemStats(&after)
		least.Bytes = min(least.Bytes, after.TotalAlloc-before.TotalAlloc)
	}
	return least
}

// AssertFlat checks that a call on a far larger input costs at most twice as much.
func AssertFlat(t testing.TB, small, large Cost) {
	t.Helper()
	assert.LessOrEqual(t, large.Objects, 2*small.Objects, "objects a call")
	assert.LessOrEqual(t, large.Bytes, 2*small.Bytes, "bytes a call")
}
