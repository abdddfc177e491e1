// Sparse uses the watermark alone, with no Pulsar, over a feed whose revisions
// have holes, as those of a filtered change log do. Work finishes out of order,
// and the floor is always a safe place to resume from.
//
//	go run ./examples/sparse
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"time"

	"github.com/pulsarseek/pulsarseek/watermark"
)

func main() {
	mark := watermark.New[int, string](cmp.Compare)
	tickets := map[string]watermark.Ticket{}
	for _, change := range []struct {
		revision int
		key      string
	}{{3, "tea"}, {17, "milk"}, {40, "rice"}} {
		ticket, err := mark.Observe(change.revision, change.key, time.Now())
		if err != nil {
			log.Fatal(err)
		}
		tickets[change.key] = ticket
	}
	// The feed is at revision 95, and nothing after 40 was for us.
	mark.Advance(95, time.Now())

	for _, key := range []string{"tea", "rice", "milk"} {
		mark.Finish(tickets[key])
		state := mark.State()
		fmt.Printf("%s is done: processed through %d", key, state.Floor)
		if state.Unfinished > 0 {
			fmt.Printf(", held back by %s at %d", state.Oldest.Key, state.Oldest.Position)
		}
		fmt.Println()
	}

	// No change has revision 60, yet a wait for it ends.
	if err := mark.Wait(context.Background(), 60); err != nil {
		log.Fatal(err)
	}
	fmt.Println("revision 60 is covered")
}
