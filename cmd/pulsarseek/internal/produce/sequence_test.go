package produce

import (
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/pulsarseek/pulsarseek/internal/testing/seeded"
	"github.com/pulsarseek/pulsarseek/position"
)

func TestSequenceIDsKeepTheOrderOfAnyTwoPositionsOfOneSeries(t *testing.T) {
	number := rapid.Custom(func(t *rapid.T) int64 { // around the places where a number is split
		return rapid.SampledFrom([]int64{1, 1 << 18, 1 << 20, 1 << 26, 1 << 30}).Draw(t, "near") + rapid.Int64Range(-1, 1).Draw(t, "by")
	})
	ids := rapid.Custom(func(t *rapid.T) position.Position {
		return position.Of(pulsar.NewMessageID(number.Draw(t, "ledger")<<rapid.SampledFrom([]int{0, 32}).Draw(t, "shift"), number.Draw(t, "entry"), int32(number.Draw(t, "slot")), 0))
	})
	rapid.Check(t, func(t *rapid.T) {
		drawn := rapid.SliceOfN(ids, 20, 20).Draw(t, "ids")
		for _, sequence := range []func(rank) (series, int64){sequenceOf, chunkedSequenceOf} {
			for _, a := range drawn {
				for _, b := range drawn {
					seriesA, x := sequence(rankOf(a))
					if seriesB, y := sequence(rankOf(b)); seriesA == seriesB {
						require.Equal(t, a.Compare(b) < 0, x < y)
					}
					require.GreaterOrEqual(t, x, int64(0))
				}
			}
		}
	})
}
