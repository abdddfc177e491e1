// Package gauge tells whether a process that runs for long keeps its size. It needs Linux or macOS.
package gauge

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
)

// gauges are what must stay flat. Slack is the growth put down to chance, such as
// a connection that is just closing.
var gauges = [...]struct {
	name  string
	slack int
}{{"goroutines", 10}, {"KiB of heap", 1024}, {"file descriptors", 3}}

// A Sample has a reading of each gauge, for the whole process.
type Sample [len(gauges)]int

// Take reads the gauges, and writes a heap profile if a file is named.
func Take(profile string) (Sample, error) {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	files, err := os.ReadDir("/dev/fd")
	if profile != "" {
		var heap bytes.Buffer
		err = errors.Join(err, pprof.WriteHeapProfile(&heap), os.WriteFile(profile, heap.Bytes(), 0o600))
	}
	return Sample{runtime.NumGoroutine(), int(memory.HeapAlloc >> 10), len(files)}, err
}

func (s Sample) String() (text string) {
	for i, gauge := range gauges {
		text += fmt.Sprintf("%7d %s", s[i], gauge.name)
	}
	return text
}

// RequireFlat compares the medians of the first and the last quarter of the samples.
func RequireFlat(samples []Sample) (err error) {
	quarter := len(samples) / 4
	if quarter == 0 {
		return errors.New("too few samples to judge growth: run for longer")
	}
	for i, gauge := range gauges {
		first, last := median(samples[:quarter], i), median(samples[len(samples)-quarter:], i)
		fmt.Printf("%s: %d in the first quarter, %d in the last\n", gauge.name, first, last)
		if last > first+gauge.slack {
			err = errors.Join(err, fmt.Errorf("%s grew from %d to %d", gauge.name, first, last))
		}
	}
	return err
}

func median(samples []Sample, gauge int) int {
	sorted := slices.SortedFunc(slices.Values(samples), func(a, b Sample) int { return a[gauge] - b[gauge] })
	return sorted[len(sorted)/2][gauge]
}
