package layout

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAPatternMatchesWholeTopicNames(t *testing.T) {
	for _, text := range []string{"orders-[a-z]+", "^orders-[a-z]+$", "public/default/orders-[a-z]+", "persistent://public/default/orders-[a-z]+"} {
		p, err := parsePattern(text)
		require.NoError(t, err)
		for name, want := range map[string]bool{
			"public/default/orders-eu":             true,
			"public/default/orders-eu-partition-3": true,
			"public/default/old-orders-eu":         false,
			"public/default/orders-eu2":            false,
			"public/other/orders-eu":               false,
		} {
			assert.Equal(t, want, p.matches(Of("persistent://"+name)), "%s against %s", text, name)
		}
	}
	all, err := parsePattern(".*")
	require.NoError(t, err)
	assert.False(t, all.matches(Of("persistent://public/default/__change_events")))
}

func TestASelectionTellsNamedPartitionsFromMatchedOnes(t *testing.T) {
	s, err := Select([]string{"orders", "refunds-partition-1"}, "audit-.*")
	require.NoError(t, err)
	for name, want := range map[string]struct{ named, covered bool }{
		"orders":               {true, true},
		"orders-partition-7":   {true, true},
		"refunds-partition-1":  {true, true},
		"refunds-partition-2":  {false, false},
		"audit-eu-partition-0": {false, true},
	} {
		assert.Equal(t, want.named, s.Names(Of("persistent://public/default/"+name)), name)
		assert.Equal(t, want.covered, s.Covers(Of("persistent://public/default/"+name)), name)
	}
}
