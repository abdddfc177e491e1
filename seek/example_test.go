package seek_test

import (
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/seek"
)

func ExampleParse() {
	now := time.Date(2026, 3, 4, 15, 0, 0, 0, time.UTC)
	for _, text := range []string{"today 14:00", "2d ago", "after (12,345,0,7)", "Last 10", "14:00"} {
		target, err := seek.Parse(text, now)
		if err != nil {
			fmt.Println(err)
			continue
		}
		fmt.Println(target)
	}
	// Output:
	// 2026-03-04T14:00:00Z
	// 2026-03-02T15:00:00Z
	// after 12:345:0:7
	// last 10
	// target "14:00": 14:00 is both a time of day and a message ID: write "today 14:00" for the time, or "id:14:00" for the ID
}

func ExamplePerPartition() {
	poison, err := position.Parse("12:345:1:7")
	if err != nil {
		log.Fatal(err)
	}
	from := seek.PerPartition(map[string]seek.Target{
		"orders-partition-1": seek.After(poison),
		"refunds":            seek.Last(100),
	}, seek.Latest())
	fmt.Println(from)
	// Output:
	// each {"orders-partition-1":"after 12:345:1:7","refunds":"last 100"} else latest
}

// A Target works as a flag.
func ExampleTarget_UnmarshalText() {
	var from seek.Target
	flags := flag.NewFlagSet("replay", flag.ExitOnError)
	flags.TextVar(&from, "from", seek.Earliest(), "where to start")
	if err := flags.Parse([]string{"-from", "2026-03-04 14:00 -05:00"}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(from)
	// Output: 2026-03-04T19:00:00Z
}
