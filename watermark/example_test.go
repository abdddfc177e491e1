package watermark_test

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"time"

	"github.com/pulsarseek/pulsarseek/watermark"
)

func Example() {
	w := watermark.New[uint64, string](cmp.Compare) // revisions, by key
	noon := time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)
	first, _ := w.Observe(10, "alice", noon)
	second, _ := w.Observe(25, "bob", noon.Add(time.Second))

	w.Finish(second)
	s := w.State()
	fmt.Println("held back by", s.Oldest.Position, s.Oldest.Key)

	w.Finish(first)
	s = w.State()
	fmt.Println("done through", s.Floor, "as of", s.Time.Format(time.TimeOnly))
	// Output:
	// held back by 10 alice
	// done through 25 as of 12:00:01
}

func ExampleWatermark_FinishKey() {
	w := watermark.New[int, string](cmp.Compare)
	for revision, key := range []string{"alice", "alice", "bob", "alice"} {
		if _, err := w.Observe(revision, key, time.Time{}); err != nil {
			log.Fatal(err)
		}
	}
	w.FinishKey("alice", 3) // only her last update was applied
	fmt.Println(w.State().Floor, w.State().Unfinished)
	// Output: 1 1
}

func ExampleWatermark_Wait() {
	w := watermark.New[int, struct{}](cmp.Compare)
	work, _ := w.Observe(10, struct{}{}, time.Time{})
	w.Advance(50, time.Time{}) // the stream holds nothing else up to 50
	go w.Finish(work)

	fmt.Println(w.Wait(context.Background(), 50), w.State().Floor)
	// Output: <nil> 50
}
