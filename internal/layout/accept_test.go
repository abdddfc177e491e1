package layout

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnyFullNameThatABrokerAllowsIsAcceptedAndMatched(t *testing.T) {
	all, err := Select(nil, "shop/live/.*")
	require.NoError(t, err)
	for _, local := range []string{"orders", "a\x1b[31mb", "a\nb", "a\x00b", "ab ", " ", "a\tb-partition-2"} {
		full := "persistent://shop/live/" + local
		name, err := Accept(full)
		require.NoError(t, err)
		assert.Equal(t, Of(full), name)
		assert.True(t, all.Covers(name), "%q", local)
	}
}

func TestWhatNoBrokerGivesOutIsNotAccepted(t *testing.T) {
	for _, text := range []string{"", "orders ", "a\nb", "shop/live/a\tb", "persistent://shop/a\tb", "persistent://sh\top/live/a", "persistent://shop/live/\xff"} {
		_, err := Accept(text)
		assert.Error(t, err, "%q", text)
	}
}
