package reader

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	_ "github.com/pulsarseek/pulsarseek/internal/testing/seeded"
)

func TestTheSearchFindsTheEndOfDenseHolesInFewProbes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ledgers := []int64{7, 300, 301, 90_000}[:rapid.IntRange(1, 4).Draw(t, "ledgers")]
		size := rapid.Int64Range(1, 50_000).Draw(t, "entries of each")
		total := size * int64(len(ledgers))
		holes := rapid.Int64Range(0, total).Draw(t, "entries that compaction has removed")
		at := func(n int64) mark.ID { return mark.NewID(ledgers[n/size], n%size, mark.Whole, 0) }

		probes := 0
		got, err := lastHole(at(0).LedgerStart(), at(total-1), func(from mark.ID) (mark.ID, error) {
			probes++
			var first int64
			for _, ledger := range ledgers {
				if ledger < from.Ledger() {
					first += size
				} else if ledger == from.Ledger() {
					first += min(from.Entry(), size)
				}
			}
			if first >= holes {
				return mark.ID{}, nil
			}
			return at(min(first+holeWindow, holes) - 1), nil
		})
		require.NoError(t, err)
		if require.Less(t, probes, 100); holes == 0 {
			require.True(t, got.IsZero())
		} else {
			require.Equal(t, at(holes-1), got)
		}
	})
}
