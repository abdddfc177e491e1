package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestProgressGoesByTimeAndAdmitsWhatItDoesNotKnow(t *testing.T) {
	p := progress{seen: 5000, elapsed: 2 * time.Second, first: 10_000, reached: []int64{15_000, 99_000}}
	rest := "  at " + time.UnixMilli(15_000).Format("2006-01-02 15:04:05 MST") + "  5000 messages  2500/s"
	require.Equal(t, "  ?%"+rest, p.String())
	p.end = 20_000
	require.Equal(t, " 75%"+rest, p.String())
	p.counted = 0.9
	require.Equal(t, " 90%"+rest, p.String())
}
