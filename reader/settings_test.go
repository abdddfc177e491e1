package reader

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBadOptionsNameTheirRemedy(t *testing.T) {
	orders := []string{"orders"}
	for want, opts := range map[string]Options{
		"set Topics or Pattern":    {},
		"the topic name is empty":  {Topics: []string{""}},
		"is not a topic name":      {Topics: []string{"public/orders"}},
		"stray spaces":             {Topics: []string{"orders "}},
		"use a persistent topic":   {Topics: []string{"non-persistent://public/default/orders"}},
		"PrefetchBytes is -1":      {Topics: orders, PrefetchBytes: -1},
		"ClockSkew is -1s":         {Topics: orders, ClockSkew: -time.Second},
		"PollInterval is -1s":      {Topics: orders, PollInterval: -time.Second},
		"a regular expression":     {Pattern: "*orders"},
		"one persistent namespace": {Pattern: "persistent://shop/.*/orders"},
	} {
		_, err := newSettings(opts)
		assert.ErrorContains(t, err, want)
	}
}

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
			assert.Equal(t, want, p.matches("persistent://"+name), "%s against %s", text, name)
		}
	}
	all, err := parsePattern(".*")
	require.NoError(t, err)
	assert.False(t, all.matches("persistent://public/default/__change_events"))
}
