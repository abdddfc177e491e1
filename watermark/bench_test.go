package watermark_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/pulsarseek/pulsarseek/watermark"
)

// BenchmarkFinish fills a Watermark and times only the completions that empty it.
func BenchmarkFinish(b *testing.B) {
	for _, order := range []string{"in-order", "shuffled"} {
		for _, inFlight := range []int{1_000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/%d", order, inFlight), func(b *testing.B) {
				w := watermark.New[int, int](cmp.Compare)
				tickets, places := make([]watermark.Ticket, inFlight), rand.New(rand.NewPCG(1, 2)).Perm(inFlight)
				var p int
				var spent time.Duration
				for b.Loop() {
					for i, place := range places {
						if order == "in-order" {
							place = i
						}
						p++
						tickets[place], _ = w.Observe(p, p, time.Time{})
					}
					start := time.Now()
					for _, ticket := range tickets {
						w.Finish(ticket)
					}
					spent += time.Since(start)
				}
				if floor := w.State().Floor; floor != p {
					b.Fatalf("the floor is %d, not %d", floor, p)
				}
				b.ReportMetric(float64(spent)/float64(p), "ns/finish")
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}

// BenchmarkObserveAndFinish keeps 1,000 in flight, as a busy reader does.
func BenchmarkObserveAndFinish(b *testing.B) {
	w := watermark.New[int, string](cmp.Compare)
	var tickets [1000]watermark.Ticket
	commit := time.Now()
	b.ReportAllocs()
	for p := 0; b.Loop(); p++ {
		w.Finish(tickets[p%len(tickets)])
		tickets[p%len(tickets)], _ = w.Observe(p, "key", commit)
	}
}

// BenchmarkMemory reports the heap with a million in flight, and once all are finished.
func BenchmarkMemory(b *testing.B) {
	const inFlight = 1_000_000
	heap := func() float64 {
		runtime.GC()
		runtime.GC() // a sync.Pool empties in two
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for b.Loop() {
		empty := heap()
		w := watermark.New[int, int](cmp.Compare)
		for p := range inFlight {
			_, _ = w.Observe(p, p, time.Time{})
		}
		b.ReportMetric((heap()-empty)/inFlight, "B/in-flight")
		for p := range inFlight {
			w.FinishKey(p, p)
		}
		b.ReportMetric(heap()-empty, "B-left")
		runtime.KeepAlive(w)
	}
}
