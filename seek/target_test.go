package seek_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/seek"
)

func TestATargetGivesBackWhatItWasMadeOfAndNothingElse(t *testing.T) {
	id, err := position.Parse("12:34")
	require.NoError(t, err)
	set, err := position.SetOf("orders", id.MessageID())
	require.NoError(t, err)
	noon := time.UnixMilli(1772625600000)
	each := map[string]seek.Target{"orders": seek.At(id)}

	for _, made := range []struct {
		target seek.Target
		of     []any
	}{
		{seek.Target{}, nil},
		{seek.Latest(), nil},
		{seek.Last(3), nil},
		{seek.At(id), []any{id}},
		{seek.After(id), []any{id}},
		{seek.Time(noon), []any{noon}},
		{seek.Resume(set), []any{set}},
		{seek.PerPartition(each, seek.Latest()), []any{each, seek.Latest()}},
		{seek.PerPartition(each, seek.Target{}), []any{each, seek.Target{}}},
	} {
		var parts []any
		if p, ok := made.target.Position(); ok {
			parts = append(parts, p)
		}
		if at, ok := made.target.Time(); ok {
			parts = append(parts, at)
		}
		if s, ok := made.target.Set(); ok {
			parts = append(parts, s)
		}
		if targets, others, ok := made.target.PerPartition(); ok {
			parts = append(parts, targets, others)
		}
		assert.Equal(t, made.of, parts, made.target)
	}
}
