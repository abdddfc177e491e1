package entries

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/pulsarseek/pulsarseek/internal/testing/seeded"
)

// universe is small, so that ends and neighbours meet often.
var universe = func() (ids []ID) {
	for _, ledger := range []int64{0, 3, 4} {
		for entry := range int64(5) {
			ids = append(ids, ID{ledger, entry})
		}
	}
	return ids
}()

var anyID = rapid.Custom(func(t *rapid.T) ID {
	return ID{rapid.Int64Range(-1, 5).Draw(t, "ledger"), rapid.Int64Range(-1, 5).Draw(t, "entry")}
})

func drawIDs(t *rapid.T) []ID {
	return where(universe, func(ID) bool { return rapid.Bool().Draw(t, "in") })
}

func where(ids []ID, keep func(ID) bool) (kept []ID) {
	for _, id := range ids {
		if keep(id) {
			kept = append(kept, id)
		}
	}
	return kept
}

func setOf(ids ...ID) (s Set) {
	for _, id := range ids {
		if len(s) > 0 && s.Last().Plus(1) == id {
			s[len(s)-1].last++
		} else {
			s = append(s, span{id.Ledger, id.Entry, id.Entry})
		}
	}
	return s
}

func idsOf(s Set) (ids []ID) {
	for id, found := s.Next(Start); found; id, found = s.Next(id.Plus(1)) {
		ids = append(ids, id)
	}
	return ids
}

func TestASetAgreesWithAListOfItsEntries(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ids, others, from, through := drawIDs(t), drawIDs(t), anyID.Draw(t, "from"), anyID.Draw(t, "through")
		s := setOf(ids...)
		require.Equal(t, ids, idsOf(s))
		require.Equal(t, slices.Contains(ids, from), s.Has(from))
		require.Equal(t, setOf(where(ids, func(id ID) bool { return !slices.Contains(others, id) })...), s.Minus(setOf(others...)))

		within := where(ids, func(id ID) bool { return !id.Before(from) && !through.Before(id) })
		require.Equal(t, setOf(within...), s.Within(from, through))
		require.EqualValues(t, len(within), s.Count(from, through))

		n, back := rapid.IntRange(1, 9).Draw(t, "n"), from
		if before := where(ids, func(id ID) bool { return id.Before(from) }); len(before) > 0 {
			back = before[max(len(before)-n, 0)]
		}
		require.Equal(t, back, s.Back(from, int64(n)))
	})
}
