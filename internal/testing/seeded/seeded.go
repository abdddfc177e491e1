// Package seeded makes the property tests of a package that imports it try the
// same cases on every run. -rapid.seed=0 picks a seed at random.
package seeded

import (
	"flag"

	_ "pgregory.net/rapid" // defines the flag
)

func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}
